"""Arrays of plain numbers: vectors, time series and anything else that is not a picture."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from gan_ratio.core.errors import InputError
from gan_ratio.data.array_encoding import ArrayEncoding, flatten
from gan_ratio.data.base import Data
from gan_ratio.data.storage import chunks, hash_rows

MAX_ROW_VALUES = 1_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayData(Data):
    kind = "array"

    @property
    def item_shape(self) -> tuple[int, ...]:
        return self.values.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def describe(self) -> str:
        shape = " x ".join(map(str, self.item_shape)) or "1"
        numbers = "number" if shape == "1" else "numbers"
        return f"{len(self):,} rows of {shape} {numbers} ({self.dtype.name})"

    def take(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.values[rows])

    def row_hashes(self) -> np.ndarray:
        # Adding zero turns -0.0 into 0.0, which it equals.
        return hash_rows(flatten(self.values[part]) + 0.0 for part in chunks(self.values))

    def fit_encoding(self, rows: np.ndarray) -> ArrayEncoding:
        return ArrayEncoding.fit(self.values, rows)

    def shared_encoding(self, other: Self) -> ArrayEncoding:
        # Features are the raw numbers, so nothing fitted here reaches a critic.
        return self.fit_encoding(np.arange(min(len(self), 1000)))


def as_numpy(source: Any) -> np.ndarray:
    """A tensor, array or nested list as an array of real numbers, not copied if it is one."""
    if isinstance(source, torch.Tensor):
        tensor = source.detach().to_dense()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    if np.ma.is_masked(source):
        raise InputError("the array has masked values; drop those rows or fill them in")
    if isinstance(source, list | tuple) and source and isinstance(source[0], torch.Tensor):
        source = [as_numpy(row) for row in source]
    try:
        return np.asarray(source)
    except ValueError:
        raise InputError("the rows have different lengths; give them all one shape") from None


def check_numbers(values: np.ndarray) -> None:
    """Refuse anything but a non-empty array of finite real numbers."""
    if values.dtype.kind == "c":
        raise InputError("the data is complex; give the real and imaginary parts as two columns")
    if values.dtype.kind not in "biuf":
        held = {"O": "Python objects", "U": "text", "S": "text"}.get(values.dtype.kind)
        raise InputError(
            f"the array holds {held or values.dtype}, not numbers; "
            "convert it to floats, or give mixed columns as a DataFrame"
        )
    if values.size == 0:
        raise InputError(f"the data is empty (shape {values.shape}); give at least one row")
    if values.dtype.kind != "f":
        return
    rows = np.atleast_1d(values)
    for part in chunks(rows):
        block = rows[part]
        if not np.isfinite(block).all():
            where = tuple(np.argwhere(~np.isfinite(block))[0])
            raise InputError(
                f"the data holds {'NaN' if np.isnan(block[where]) else 'infinity'}, first in row "
                f"{part.start + where[0]}; drop such rows or fill them in"
            )


def as_rows(values: np.ndarray, item_shape: tuple[int, ...] | None) -> np.ndarray:
    """One row for each item, each of `item_shape` if there is one to match."""
    if item_shape is None:
        if values.ndim == 0:
            raise InputError("the data is a single number; give an array with one row per sample")
    elif math.prod(item_shape) == 1 and math.prod(values.shape[1:]) == 1:
        values = values.reshape(-1, *item_shape)
    elif values.shape == item_shape:
        values = values[None]
    elif values.shape[1:] != item_shape:
        raise InputError(
            f"the shapes do not match: these rows have shape {values.shape[1:]} and the first "
            f"data's have {item_shape}; give both the same shape"
        )
    if values[0].size > MAX_ROW_VALUES:
        raise InputError(
            f"each row has {values[0].size:,} numbers, past the limit of {MAX_ROW_VALUES:,}; "
            "check that samples run along the first axis"
        )
    # torch takes neither the other byte order nor extended precision.
    return values.astype(float if values.itemsize > 8 else values.dtype.name, copy=False)
