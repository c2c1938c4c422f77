"""A set of images that has been read."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gan_ratio.data.base import Data
from gan_ratio.data.images.channels import NAMES, convert_all
from gan_ratio.data.images.encoding import ImageEncoding
from gan_ratio.data.images.form import Form, show
from gan_ratio.data.storage import chunks, hash_rows


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageData(Data):
    """`values` is (N, H, W, C) uint8, and black wherever it is fully transparent."""

    kind = "image"
    form: Form
    had_channels: int = 0  # before any were dropped to match other data

    def widened_for(self, other: Self) -> Self:
        if other.had_channels <= self.form.channels:
            return self
        form = replace(self.form, channels=other.had_channels)
        return replace(self, values=convert_all(self.values, form.channels), form=form)

    def describe(self) -> str:
        images = "image" if len(self) == 1 else "images"
        return f"{len(self):,} {NAMES[self.form.channels]} {images} of {show(self.form.size)}"

    def take(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.values[rows])

    def row_hashes(self) -> np.ndarray:
        return hash_rows(self.values[part] for part in chunks(self.values))

    def fit_encoding(self, rows: np.ndarray) -> ImageEncoding:
        return ImageEncoding(self.form)

    def shared_encoding(self, other: Self) -> ImageEncoding:
        return ImageEncoding(self.form)
