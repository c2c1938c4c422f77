"""Arrays of numbers to and from the networks' space, column by column, in float64.

u = (x - centre) / width, then asinh(u) where the tails are very heavy
network = (u - mean) / sd
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Draw, Encoding
from gan_ratio.data.storage import allocate, chunks, write_npy

JITTER = 0.49  # spreads a whole number over nearly all that rounds to it
QUANTILE_VALUES = 2_000_000


def flatten(values: np.ndarray) -> np.ndarray:
    """A new (N, D) float64 array."""
    return np.array(values, np.float64).reshape(len(values), math.prod(values.shape[1:]))


@dataclass(frozen=True, eq=False)
class ArrayEncoding(Encoding):
    kind = "array"

    item_shape: tuple[int, ...]
    low: np.ndarray  # each column's extremes, in the data's own type
    high: np.ndarray
    centre: np.ndarray
    width: np.ndarray
    heavy: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, rows: np.ndarray) -> Self:
        rows = np.arange(len(values))[rows]
        parts = [rows[part] for part in chunks(values, len(rows))]
        low = high = values[rows[0]].reshape(-1)
        for part in parts:
            block = values[part].reshape(len(part), -1)
            low, high = np.minimum(low, block.min(0)), np.maximum(high, block.max(0))
        span = high.astype(float) - low.astype(float)

        count = max(200, QUANTILE_VALUES // len(low))
        some = flatten(values[np.random.default_rng(0).permutation(rows)[:count]])
        q01, q25, median, q75, q99 = np.quantile(some, [0.01, 0.25, 0.5, 0.75, 0.99], axis=0)
        # Tails keep widening. A far mode of a mixture passes one of these tests at most.
        heavy = (q75 > q25) & (q99 - q01 > 5 * (q75 - q25)) & (span > 10 * (q99 - q01))
        width = np.where(heavy, q75 - q25, np.where(span > 0, span, 1))

        zeros = np.zeros(len(low))
        draft = cls(values.shape[1:], low, high, median, width, heavy, zeros, zeros + 1)
        total, squares, rng = zeros.copy(), zeros.copy(), np.random.default_rng(0)
        for part in parts:
            u = draft._standardise(values[part], rng)
            total += u.sum(0)
            squares += np.square(u).sum(0)
        mean = total / len(rows)
        sd = np.sqrt(np.maximum(squares / len(rows) - mean**2, 0))
        return replace(draft, mean=mean, sd=np.where(sd > 0, sd, 1))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.low),)

    @property
    def dtype(self) -> np.dtype:
        return self.low.dtype

    @property
    def whole(self) -> bool:
        return self.dtype.kind != "f"

    def _standardise(self, values: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        u = flatten(values) - self.centre
        if self.whole and rng:
            # A generator is continuous: on a lattice the discriminator would always win.
            u += rng.uniform(-JITTER, JITTER, u.shape) * (self.low < self.high)
        u /= self.width
        u[:, self.heavy] = np.arcsinh(u[:, self.heavy])
        return (u - self.mean) / self.sd

    def encode(self, values: np.ndarray, jitter: bool = True) -> Tensor:
        out, rng = allocate((len(values), *self.shape), np.float32), np.random.default_rng(0)
        for part in chunks(values):
            out[part] = self._standardise(values[part], rng if jitter else None)
        return torch.from_numpy(out)

    def features(self, values: np.ndarray) -> np.ndarray:
        return flatten(values)

    @property
    def feature_names(self) -> list[str]:
        return ["x" + "_".join(map(str, index)) for index in np.ndindex(self.item_shape)]

    def input_layer(self) -> nn.Module:
        return FromUnits(self)

    def output_layer(self, draw: Draw | None = None) -> nn.Module:
        return ToUnits(self)

    def write(self, batches: Iterable[np.ndarray], n: int, out: Path) -> None:
        if out.suffix.lower() == ".npy":
            write_npy(batches, n, out)
        elif out.suffix.lower() == ".csv":
            with out.open("w") as file:
                file.write(",".join(self.feature_names) + "\n")
                for batch in batches:
                    # numpy's own text for a number is the shortest that reads back the same.
                    np.savetxt(file, batch.reshape(len(batch), -1), fmt="%s", delimiter=",")
        else:
            raise InputError(
                f"arrays cannot be saved as {out.suffix or 'a folder'}; end --out in .npy or .csv"
            )

    def state(self) -> dict[str, Any]:
        columns = {
            field.name: torch.tensor(getattr(self, field.name)) for field in fields(self)[1:]
        }
        return {"item_shape": list(self.item_shape), **columns}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        columns = {field.name: state[field.name].numpy(force=True) for field in fields(cls)[1:]}
        return cls(tuple(state["item_shape"]), **columns)


class FromUnits(nn.Module):
    """(N, ...) values to (N, D) network space."""

    centre: Tensor
    width: Tensor
    heavy: Tensor
    mean: Tensor
    sd: Tensor

    def __init__(self, encoding: ArrayEncoding) -> None:
        super().__init__()
        for name in ("centre", "width", "heavy", "mean", "sd"):
            self.register_buffer(name, torch.tensor(getattr(encoding, name)))

    def forward(self, x: Tensor) -> Tensor:
        u = (x.double().reshape(-1, len(self.centre)) - self.centre) / self.width
        asinh = (u.abs() + (u * u + 1).sqrt()).log() * u.sign()  # ONNX has none in float64
        return ((torch.where(self.heavy, asinh, u) - self.mean) / self.sd).float()


class ToUnits(nn.Module):
    """(N, D) network output to the data's units, type and shape."""

    centre: Tensor
    width: Tensor
    heavy: Tensor
    mean: Tensor
    sd: Tensor
    floor: Tensor
    ceiling: Tensor
    constant: Tensor
    first: Tensor

    def __init__(self, encoding: ArrayEncoding) -> None:
        super().__init__()
        self.item_shape, self.whole = encoding.item_shape, encoding.whole
        low, high, self.any_heavy = encoding.low, encoding.high, bool(encoding.heavy.any())
        if self.whole:
            floor, ceiling = low.astype(float), high.astype(float)
            # Past 2^53 the nearest float may lie outside the range, and even outside the type.
            floor = np.where(abs(floor) > 2**53, np.nextafter(floor, np.inf), floor)
            ceiling = np.where(abs(ceiling) > 2**53, np.nextafter(ceiling, -np.inf), ceiling)
        else:
            ceiling = np.full(len(low), np.finfo(low.dtype).max, float)
            floor = -ceiling
        buffers = {"floor": floor, "ceiling": ceiling, "constant": low == high, "first": low}
        for name in ("centre", "width", "heavy", "mean", "sd"):
            buffers[name] = getattr(encoding, name)
        for name, array in buffers.items():
            self.register_buffer(name, torch.tensor(array))

    def forward(self, x: Tensor) -> Tensor:
        u = x.flatten(1).double() * self.sd + self.mean
        if self.any_heavy:
            u = torch.where(self.heavy, (u.exp() - (-u).exp()) / 2, u)  # ONNX has no float64 sinh
        x = u * self.width + self.centre
        x = (x.round() if self.whole else x).clamp(self.floor, self.ceiling)
        x = torch.where(self.constant, self.first, x.to(self.first.dtype))
        return x.reshape(-1, *self.item_shape)
