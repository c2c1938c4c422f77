"""A conditional run's classes, and where the labels of further data come from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.data.array_files import IDX_NAME
from gan_ratio.data.base import Data
from gan_ratio.data.labels import choose_labels

MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Classes:
    """The labels as the user knows them, and how many training rows have each."""

    names: list[Any]
    counts: list[int]

    @classmethod
    def of(cls, labels: np.ndarray, training: np.ndarray, held_out: np.ndarray) -> Self:
        """`training` are rows of `labels`, and `held_out` are further labels."""
        names = np.unique(np.append(labels, held_out))
        if len(names) > min(MOST_CLASSES, max(len(labels) // 2, 2)):
            raise InputError(
                f"the label has {len(names):,} distinct values; give a column of classes"
            )
        codes = np.searchsorted(names, labels[training].astype(names.dtype))
        return cls(names.tolist(), np.bincount(codes, minlength=len(names)).tolist())

    def codes(self, labels: Any) -> Tensor:
        """Labels are matched as text, since that is how a flag or a file gives them."""
        places = {str(name): code for code, name in enumerate(self.names)}
        distinct, where = np.unique(np.asarray(labels).astype(str).ravel(), return_inverse=True)
        for label in distinct.tolist():
            if label not in places:
                raise unknown("label", label, self.names)
        return torch.tensor([places[label] for label in distinct], dtype=torch.long)[where]

    def draw(self, n: int) -> Tensor:
        return torch.multinomial(torch.tensor(self.counts, dtype=torch.float), n, replacement=True)


def is_file_of_labels(label: Any) -> bool:
    """Such labels belong to one data set. A column, a key or `folder` finds any data's own."""
    if not isinstance(label, str):
        return False
    return label.lower().endswith(".npy") or bool(IDX_NAME.search(Path(label).name))


def labelled(data: Data, labels: Any) -> Data:
    """With one class for each item, from an array."""
    return replace(data, labels=choose_labels("auto", np.asarray(labels), len(data)))
