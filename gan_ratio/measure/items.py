"""Real items with their conditions, and the samples that go with them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.data.arrays import ArrayData, as_numpy
from gan_ratio.data.base import Data

Given = Data | Tensor | None  # a tensor holds class codes


def as_data(given: Given) -> Data | None:
    """Class codes become one column of whole numbers."""
    return (
        ArrayData(values=given.numpy(force=True)[:, None]) if isinstance(given, Tensor) else given
    )


def take(given: Any, rows: np.ndarray) -> Any:
    """These rows of a `Data`, tensor or array, or None of None."""
    if given is None:
        return None
    return given.subset(rows) if isinstance(given, Data) else given[rows]


def grouped(data: Data, ids: Any) -> Data:
    """The data with the user's groups, if there are any. Ids may be numbers or text."""
    if ids is None:
        return data
    ids = as_numpy(ids) if isinstance(ids, Tensor) else np.asarray(ids)
    if ids.shape != (len(data),):
        raise InputError(
            f"groups has shape {ids.shape} for {len(data):,} items; give one id for each item"
        )
    return replace(data, groups=ids.astype(str) if ids.dtype == object else ids)


@dataclass(frozen=True, eq=False)
class Items:
    """Some `rows` of a data set, or all. `given` has one condition for each item of `data`."""

    data: Data
    given: Given = None
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.data if self.rows is None else self.rows)

    @property
    def numbers(self) -> np.ndarray:
        """The items' rows in `data`."""
        return np.arange(len(self.data)) if self.rows is None else self.rows

    def some(self, most: int) -> Self:
        """The same random choice every time, in file order, which shows related neighbours."""
        if most >= len(self):
            return self
        return replace(
            self, rows=np.sort(np.random.default_rng(0).permutation(self.numbers)[:most])
        )

    def gathered(self) -> tuple[Data, Given]:
        """The items and their conditions."""
        if self.rows is None:
            return self.data, self.given
        return self.data.subset(self.rows), take(self.given, self.rows)

    def partners(self, n: int) -> np.ndarray:
        """The row in `data` whose condition each of n samples has: the items, round and round."""
        return np.resize(self.numbers, n)
