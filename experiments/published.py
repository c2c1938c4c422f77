"""Each published network learns Fashion-MNIST at a small width, with its paper's recipe.

The papers' learning rates are for days of training. So that a minute shows something, the images
are halved to 14 pixels and all rates are 0.002.

python experiments/published.py [dcgan sngan stylegan2 r3gan] [--seed 0]
"""

import argparse
import time

import numpy as np
from common import RESULTS, fresh, header, row
from judges import fashion, fashion_distance
from PIL import Image

from gan_ratio import train

# A width, and the steps that take about a minute of one core.
SIZES = {"dcgan": (16, 2000), "sngan": (16, 400), "stylegan2": (16, 900), "r3gan": (16, 600)}
FIXED = {"lr_g": 2e-3, "lr_d": 2e-3, "monitor": False, "quiet": True}


def resized(images, side):
    return np.stack([Image.fromarray(each).resize((side, side)) for each in images])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("networks", nargs="*", default=list(SIZES))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    images = resized(fashion()[0], 14)
    header("network", "width", "steps", "CPU seconds", "Frechet distance")
    row("real images at 14 pixels", "", "", "", fashion_distance(resized(images[:2000], 28)))
    for name in args.networks:
        width, budget = SIZES[name]
        for steps in (1, budget):
            start, chosen = time.process_time(), {"network": name, "width": width, "steps": steps}
            run = train(images, fresh(name), seed=args.seed, **chosen, **FIXED)
            seconds, made = time.process_time() - start, resized(run.sample(2000, seed=0), 28)
            row(name, width, steps, round(seconds), fashion_distance(made))
        Image.fromarray(np.hstack(made[:30])).save(RESULTS / f"{name}.png")


if __name__ == "__main__":
    main()
