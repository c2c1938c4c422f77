"""What every kind of data offers to the layers above.

user's source --read--> Data.values --encode--> stored --to_network--> network space
user's form <--present-- values <--decode-- network space
values --features--> what a critic sees
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

Kind = Literal["array", "image", "table"]
Values = Any  # by kind: an (N, ...) array, an (N, H, W, C) uint8 array, a DataFrame
Draw = Callable[[int], Tensor]  # n samples in network space


class Encoding(ABC):
    """A fitted, reversible map between one data set's values and the networks' space."""

    kind: ClassVar[Kind]

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """One sample in network space: (C, H, W) for images, otherwise (D,) or its own shape."""

    @abstractmethod
    def encode(self, values: Values, jitter: bool = True) -> Tensor:
        """All rows as one compact tensor, to be indexed by batch. The same on every call.

        `jitter` spreads tied values over all that decodes to them. Without it, ties stay.
        """

    def to_network(self, stored: Tensor) -> Tensor:
        """A batch of `encode`'s rows as float32 of about unit scale, on any device."""
        return stored

    def input_layer(self) -> nn.Module:
        """A tensor of values to network space, with no jitter, for an exported condition."""
        raise NotImplementedError(f"a {self.kind} cannot be a condition")

    @abstractmethod
    def output_layer(self, draw: Draw | None = None) -> nn.Module:
        """As much of `decode` as tensor operations can do, which is what `torch.export` saves.

        Given a generator's draws, it may also bring those closer to what is known of p.
        """

    def from_output(self, output: Tensor) -> Values:
        """The rest of `decode`."""
        return output.numpy(force=True)

    def decode(self, x: Tensor) -> Values:
        """Network output as values, clipped and rounded as they will be saved."""
        return self.from_output(self.output_layer()(x.detach().cpu().float()))

    def with_labels(self, values: Values, labels: np.ndarray) -> Values:
        """Decoded values with their classes put back, where the data held them."""
        return values

    def present(self, values: Values) -> Any:
        """Values in the form that the user gave: layout, type and range."""
        return values

    @abstractmethod
    def features(self, values: Values) -> np.ndarray:
        """What a critic sees: (N, H, W, C) uint8 for images, otherwise finite (N, F) float64."""

    @property
    @abstractmethod
    def feature_names(self) -> list[str]:
        """The column behind each of the F features; empty for images."""

    @abstractmethod
    def write(self, batches: Iterable[Values], n: int, out: Path) -> None:
        """Stream n samples to `out`, in the format that its suffix names."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Primitives and tensors only, so that it loads with `weights_only=True`."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Data(ABC):
    """A data set that has been read and checked."""

    kind: ClassVar[Kind]
    values: Values
    names: list[str] | None = None  # file names, where items have them
    labels: np.ndarray | None = None  # one class per item (text or numbers), if asked for
    # One int64 per item, equal for the rows of one person or other entity, in any data set.
    groups: np.ndarray | None = None
    notes: tuple[str, ...] = ()  # what the reader chose or left out, to be shown to the user

    def __len__(self) -> int:
        return len(self.values)

    def subset(self, rows: np.ndarray) -> Self:
        names = self.names and [self.names[row] for row in rows]
        labels = None if self.labels is None else self.labels[rows]
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.take(rows), names=names, labels=labels, groups=groups)

    def masked(self) -> Self:
        """This data without its personal values, for whatever is shown or saved."""
        return self

    def widened_for(self, other: Self) -> Self:
        """This data in a form that loses nothing of `other`, which was read to match it."""
        return self

    def holding(self, values: Values) -> Self:
        """Other values of the same form, such as a generator's."""
        return replace(self, values=values, names=None, labels=None, groups=None)

    @abstractmethod
    def describe(self) -> str:
        """What was understood: how many items, their shape, the column types."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Values:
        """The values of these rows, in memory."""

    @abstractmethod
    def row_hashes(self) -> np.ndarray:
        """One uint64 per row, equal for equal rows and the same in every process."""

    @abstractmethod
    def fit_encoding(self, rows: np.ndarray) -> Encoding:
        """The encoding for training, fitted on these rows alone."""

    @abstractmethod
    def shared_encoding(self, other: Self) -> Encoding:
        """An encoding whose `features` treat this set and `other` alike, for comparing them."""


def joined(batches: list[Any]) -> Any:
    """Batches of tensors, arrays or DataFrames as one."""
    if len(batches) == 1:
        return batches[0]
    if isinstance(batches[0], Tensor):
        return torch.cat([batch.detach().cpu() for batch in batches])
    if hasattr(batches[0], "columns"):
        import pandas as pd

        return pd.concat(batches, ignore_index=True)
    return np.concatenate(batches)
