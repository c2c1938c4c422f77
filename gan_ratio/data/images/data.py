"""A set of images that has been read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from gan_ratio.data.base import Data
from gan_ratio.data.images import decoding, sizes
from gan_ratio.data.images.channels import NAMES, convert, convert_all
from gan_ratio.data.images.encoding import ImageEncoding
from gan_ratio.data.images.form import Form, show
from gan_ratio.data.images.listing import list_images
from gan_ratio.data.storage import chunks, hash_rows


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageData(Data):
    """`values` is (N, H, W, C) uint8, and black wherever it is fully transparent."""

    kind = "image"
    form: Form
    had_channels: int = 0  # before any were dropped to match other data
    path: Path | None = None  # the folder, zip or file that `names` are in

    def originals(self) -> Iterator[np.ndarray]:
        """Each image as (H, W, C) uint8 at its own size, read again if it is a resized file."""
        if self.path is None or self.names is None or self.form.source_size == self.form.size:
            yield from self.values
            return
        formats = decoding.formats()
        with list_images(self.path) as listing:
            for name in self.names:
                with listing.open(name) as file:
                    image = decoding.decode(file, formats, None)
                    yield convert(sizes.fit(image, image.size[::-1]), self.form.channels)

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
