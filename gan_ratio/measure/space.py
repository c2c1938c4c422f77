"""What critics see of an item x and of its condition c.

Real and generated items share their conditions, so the ratio of p(x, c) to q(x, c) is that of
p(x|c) to q(x|c). A critic of [c, x] therefore reads the conditional ratio.
"""

from dataclasses import dataclass

import numpy as np
import torch

from gan_ratio.core.randomness import CPU
from gan_ratio.data.base import Data, Encoding, Values
from gan_ratio.measure import pixels
from gan_ratio.measure.encoders import COARSE, Encoder, in_batches
from gan_ratio.measure.own_features import OwnFeatures
from gan_ratio.measure.profiles import profile_of
from gan_ratio.ratio.critics.ridge import Blocks, View

_PIXELS = ("texture", "thumbnail", "layout")
_CONTENT = ("encoder", "thumbnail", "data")
_GIVEN = ("given", "given encoder", "given thumbnail")
QUICK_VIEWS: list[View] = [
    ("linear", ["encoder"]),
    ("linear", _PIXELS),
    ("linear", ["layout"]),
    ("linear", ["agreement"]),
    ("quadratic", ["data"]),
    ("link", [*_GIVEN, *_CONTENT]),
    ("link", [*_GIVEN, "thumbnail", "layout"]),
]
THOROUGH_VIEWS: list[View] = [
    *QUICK_VIEWS,
    ("quadratic", ["layout"]),
    ("kernel", ["encoder"]),
    ("kernel", ["texture"]),
    ("kernel", ["thumbnail", "layout", "data"]),
]


def shows_pictures(data: Data | Encoding | None) -> bool:
    """Whether there is such data, and it holds images."""
    return data is not None and profile_of(data.kind).pictures


def holds_codes(given: Data) -> bool:
    """Whether a condition is one column of whole numbers, as classes are."""
    return given.values.dtype.kind in "iu" and given.values[0].size == 1


def count_classes(given: Data | None, most: int) -> int:
    """How many classes a condition names, if it is one column of codes under `most`; else 0."""
    if given is None or not holds_codes(given):
        return 0
    low, high = int(given.values.min()), int(given.values.max())
    return high + 1 if low >= 0 and 2 <= high < most else 0


@dataclass(frozen=True)
class Space:
    """Turns values and their conditions into named blocks of features."""

    encoding: Encoding
    encoder: Encoder | None = None  # of the images on either side; without it, they stay pixels
    side: int = COARSE
    device: torch.device = CPU
    own: OwnFeatures | None = None
    # Fitted on other rows. A table's residuals lay bare the thin relations that critics miss.
    fitted: Encoding | None = None
    classes: int = 0  # a condition that names one of so many gets a column for each

    @property
    def name(self) -> str:
        """As a result's `space` gives it."""
        return "data" if self.own is None else f"features of {self.own.name}"

    def column_names(self, width: int) -> list[str]:
        """The table's column behind each of the `width` features; the rest are the condition's."""
        names = self.encoding.feature_names + getattr(self.fitted, "coordinate_names", [])
        return ["(given)"] * (width - len(names)) + names

    def plain(self, values: Values) -> np.ndarray:
        """The items alone, with no encoder but the user's own: float64 rows, or uint8 images."""
        if self.own is not None:
            return self.own(values, self.encoding)
        if self.fitted is not None:
            return np.c_[self.encoding.features(values), self.fitted.encode(values, jitter=False)]
        return self.encoding.features(values)

    def blocks(self, values: Values, given: Data | None = None, keep: bool = False) -> Blocks:
        """The condition's blocks and then the items'. `keep` has the encoder remember the items."""
        x = self.plain(values)
        if x.ndim == 4 and self.encoder:
            own = self.encoder(x, self.side, self.device, keep)
        else:
            own = {"data": x}
        if given is None:
            return own
        c = given.shared_encoding(given).features(given.values)
        if c.ndim == 2:
            return {"given": 1.0 * (c == np.arange(self.classes)) if self.classes else c} | own
        assert self.encoder is not None
        seen = self.encoder(c, self.side, self.device, keep=True)
        own = {f"given {name}": seen[name] for name in _CONTENT if name in seen} | own
        if x.ndim == 4:
            own |= in_batches(
                lambda *two: {"agreement": pixels.agreement(*two)}, [x, c], self.device
            )
        return own

    def rows(self, blocks: Blocks) -> np.ndarray:
        """The blocks side by side."""
        if len(blocks) == 1:
            return next(iter(blocks.values()))
        return np.hstack(list(blocks.values()), dtype=np.float32 if self.encoder else float)

    def of(self, values: Values, given: Data | None = None) -> np.ndarray:
        """One row for each item, as the estimator takes them."""
        return self.rows(self.blocks(values, given))
