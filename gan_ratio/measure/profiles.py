"""All that differs between arrays, images and tables, above the layer that reads them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from gan_ratio.data.base import Data, Kind, Values


@dataclass(frozen=True)
class Profile:
    """How one kind of data is measured and shown."""

    rows: tuple[int, int, int]  # real items to read: quickly, and at least and most thoroughly
    trained_per_row: int  # samples that a run must have trained on, to afford reading one more
    scorer: Literal["network", "forest", "ridge"]  # what a run saves for `score` and `refine`
    show: Callable[[Values], dict[str, Any]]  # a few items, as a report holds them
    shown: int  # items in each of a report's lists
    sample_file: tuple[int, str]  # how many samples to suggest, and the file's suffix
    pictures: bool = False
    columns: bool = False  # they are named, and hold the labels too
    private: bool = False  # real rows are shown only when asked for

    def quick_rows(self, data: Data) -> int:
        """The real items in a quick reading."""
        return int(self.rows[0] * self._share(data))

    def thorough_rows(self, data: Data, budget: int | None) -> int:
        """The real items in a thorough reading, after training on `budget` samples."""
        _, least, most = self.rows
        if budget is None:
            return most
        return int(np.clip(budget // self.trained_per_row, least * self._share(data), most))

    def _share(self, data: Data) -> float:
        """Fewer of the larger images, which cost more to draw."""
        if not self.pictures:
            return 1.0
        return float(np.clip(48 / np.sqrt(np.prod(data.values.shape[1:3])), 0.4, 1))


def text(cell: Any) -> str:
    """A cell as a report prints it."""
    return f"{cell:.6g}" if isinstance(cell, float) else str(cell)


def _pixels(values: np.ndarray) -> dict[str, Any]:
    step = 1 + values.shape[1] // 257
    return {"pixels": torch.tensor(values[:, ::step, ::step])}


def _cells(frame: Any) -> dict[str, Any]:
    cells = [[text(cell) for cell in row] for row in frame.astype(object).to_numpy()]
    return {"header": [str(name) for name in frame], "cells": cells}


def _numbers(values: np.ndarray) -> dict[str, Any]:
    flat = values.reshape(len(values), -1)[:, :10]
    cells = [[text(cell) for cell in row] for row in flat.tolist()]
    return {"header": [f"x{j}" for j in range(flat.shape[1])], "cells": cells}


_PROFILES = {
    "array": Profile((10_000, 5000, 50_000), 50, "network", _numbers, 8, (1000, "npy")),
    "image": Profile((500, 500, 10_000), 400, "ridge", _pixels, 16, (64, "png"), pictures=True),
    # A network fixes on one arithmetic relation between columns, and refining by it harms the rest.
    "table": Profile(
        (3000, 5000, 50_000), 50, "forest", _cells, 8, (1000, "csv"), columns=True, private=True
    ),
}


def profile_of(kind: Kind) -> Profile:
    """The profile of a `Data`'s or an `Encoding`'s kind."""
    return _PROFILES[kind]
