"""Writes the inputs for commands.py: each kind of data at one size and at ten times that.

python experiments/inputs.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_images


def orders(n, rng):
    """A shop's orders: dates, categories, counts, prices that depend on them, and gaps."""
    product = rng.zipf(1.5, n) % 200
    quantity = 1 + rng.poisson(1 + product % 3)
    price = np.round(np.exp(1 + product % 7 / 2 + rng.normal(0, 0.1, n)), 2)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=n), "D"),
            "product": pd.Series(product).map("item {}".format),
            "region": rng.choice(["north", "south", "east", "west"], n),
            "quantity": quantity,
            "price": price,
            "total": np.round(price * quantity * rng.uniform(0.8, 1, n), 2),
            "gift": rng.random(n) < 0.1,
            "rating": np.where(rng.random(n) < 0.3, np.nan, rng.integers(1, 6, n)),
        }
    )


def crops(n, rng, side=32):
    """Pieces of scikit-learn's two photographs."""
    photos = np.stack(load_sample_images().images)
    corners = rng.integers([2, 427 - side, 640 - side], size=(n, 3))
    return [photos[i, y : y + side, x : x + side] for i, y, x in corners]


def main(home):
    rng = np.random.default_rng(0)
    for size, scale in (("small", 1), ("large", 10)):
        for side in "pq":
            x = rng.gamma(3 if side == "p" else 3.2, size=(10_000 * scale, 12))
            np.save(home / f"array-{size}-{side}.npy", x.cumsum(1).astype(np.float32))
            orders(10_000 * scale, rng).to_csv(home / f"table-{size}-{side}.csv", index=False)
            (folder := home / f"images-{size}-{side}").mkdir()
            for i, pixels in enumerate(crops(1000 * scale, rng)):
                Image.fromarray(pixels).save(folder / f"{i}.png", compress_level=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
