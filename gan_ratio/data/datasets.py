"""torch Datasets, read once from end to end."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset, TensorDataset
from tqdm import tqdm

from gan_ratio.core.errors import InputError
from gan_ratio.data.arrays import as_numpy
from gan_ratio.data.storage import allocate


@contextmanager
def own_randomness() -> Iterator[None]:
    """Random transforms draw the same on every read, and the caller's state is put back."""
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)


class Items:
    """The x of each item of a Dataset. Iterating, which works once, gathers the y beside it."""

    def __init__(self, dataset: Any, progress: bool) -> None:
        if not hasattr(dataset, "__len__"):
            raise InputError("the Dataset has no length; give it a __len__, or pass an array")
        self.dataset, self.n, self.progress = dataset, len(dataset), progress
        iterable = isinstance(dataset, IterableDataset)
        items = islice(dataset, self.n) if iterable else (dataset[i] for i in range(self.n))
        self._head = list(islice(items, 1))
        if not self._head:
            raise InputError("the Dataset is empty; give at least one item")
        self._rest = items
        self._labels: list[Any] = []
        self.first = _split(self._head[0])[0]

    def __iter__(self) -> Iterator[Any]:
        items, count = chain(self._head, self._rest), 0
        for item in tqdm(items, "Reading", self.n, leave=False, disable=not self.progress):
            x, y = _split(item)
            self._labels.append(y.item() if isinstance(y, torch.Tensor) and y.numel() == 1 else y)
            count += 1
            yield x
        if count < self.n:
            raise InputError(f"the Dataset ended after {count} of {self.n} items; fix its __len__")

    def labels(self) -> np.ndarray | None:
        if isinstance(self.dataset, TensorDataset):
            return as_numpy(self.dataset.tensors[1]) if len(self.dataset.tensors) > 1 else None
        return None if self._labels[0] is None else as_numpy(self._labels)

    def sizes(self) -> list[tuple[int, int]]:
        """(height, width) of a spread of the pictures; asking for all would decode them twice."""
        if isinstance(self.dataset, IterableDataset):
            return [self.first.size[::-1]]
        spread = range(0, self.n, -(-self.n // 32))
        return [_split(self.dataset[i])[0].size[::-1] for i in spread]

    def stack(self) -> np.ndarray:
        if isinstance(self.dataset, TensorDataset):
            return as_numpy(self.dataset.tensors[0])
        first = as_numpy(self.first)
        if first.dtype.kind not in "biufc":
            raise InputError(
                f"the Dataset's items are of type {type(self.first).__name__}; "
                "return x or (x, y), where x is a tensor, an array or a PIL image"
            )
        values = allocate((self.n, *first.shape), first.dtype)
        for i, x in enumerate(map(as_numpy, self)):
            if x.shape != first.shape or not np.can_cast(x.dtype, first.dtype, "same_kind"):
                raise InputError(
                    f"item {i} of the Dataset is {x.dtype} {x.shape} but item 0 is "
                    f"{first.dtype} {first.shape}; give them all one shape and type"
                )
            values[i] = x
        return values


def _split(item: Any) -> tuple[Any, Any]:
    # A list of plain numbers is one row, not an (x, y) pair.
    pair = isinstance(item, tuple | list) and item and not isinstance(item[0], int | float)
    return (item[0], item[1] if len(item) > 1 else None) if pair else (item, None)


def holds_pictures(source: Any) -> bool:
    return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], Image.Image)
