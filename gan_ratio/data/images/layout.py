"""Whether an array holds pictures, and if so which axis and range its pixels use."""

from typing import Any

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.data.images.form import Axis, Form, Range
from gan_ratio.data.options import ReadOptions, parse_size
from gan_ratio.data.storage import chunks

CHANNELS = (1, 3, 4)
RANGES = {"unit": (0, 1), "signed": (-1, 1), "byte": (0, 255)}
FEW = 16  # fewer images than this may well all be bright, or all dark


def form_of(like: Any) -> Form | None:
    """The form that images must match, if any."""
    if like is not None and like.kind != "image":
        expected = "a table" if like.kind == "table" else f"rows of shape {like.item_shape}"
        raise InputError(
            f"these are images, but the first data is {expected}; give data of the same kind "
            "(--kind image reads an array as pictures)"
        )
    return None if like is None else like.form


def readings(values: np.ndarray, axis: Axis | None = None) -> dict[Axis | None, np.ndarray]:
    """Each way to view the array as (N, H, W, C), by where it has its channels."""
    if values.ndim == 3:
        return {None: np.expand_dims(values, 3)}
    if values.ndim != 4:
        return {}
    views: dict[Axis, np.ndarray] = {"last": values, "first": values.transpose(0, 2, 3, 1)}
    return {a: view for a, view in views.items() if view.shape[3] in CHANNELS and axis in (a, None)}


def _picture_shaped(values: np.ndarray) -> bool:
    # Three axes may as well be (N, channels, time), which is short and long.
    if values.ndim == 3:
        return min(values.shape[1:]) >= max(8, max(values.shape[1:]) / 4)
    return any(min(view.shape[1:3]) >= 5 for view in readings(values).values())


def extremes(values: np.ndarray) -> tuple[float, float]:
    ends = np.array([(values[p].min(), values[p].max()) for p in chunks(values)], float)
    return ends.min(), ends.max()


def _eight_bit(values: np.ndarray, black: int, white: int) -> bool:
    """Whether a spread of the rows lies on the 256 levels of an 8-bit image."""
    levels = (values[:: -(-len(values) // 32)].astype(float) - black) * 255 / (white - black)
    return bool(np.abs(levels - levels.round()).max() < 0.07)  # float16 is this coarse


def is_pictures(values: np.ndarray, options: ReadOptions) -> bool:
    """Pictures are clipped and rounded, so in doubt an array is plain numbers."""
    if options.kind != "auto":
        return options.kind == "image"
    if values.ndim > 2 and (
        options.value_range or options.channel_axis or parse_size(options.size)
    ):
        return True
    if not _picture_shaped(values):
        return False
    if values.dtype == np.uint8:
        return True
    low, high = extremes(values)
    surely = values.ndim == 4 or values.shape[1] == values.shape[2] >= 16
    if values.dtype.kind == "f" and low > -1.001 and high < 1.001:
        black = 0 if low > -0.001 else -1
        return high - low >= (1 - black) / 4 and (surely or _eight_bit(values, black, 1))
    return surely and low >= 0 and 128 <= high <= 255 and _eight_bit(values, 0, 255)


def could_be_pictures(values: np.ndarray) -> bool:
    """Whether the array has the axes of pictures, however small, and a range of theirs."""
    if not any(min(view.shape[1:3]) >= 2 for view in readings(values).values()):
        return False
    low, high = extremes(values)
    return values.dtype == np.uint8 or (values.dtype.kind == "f" and low >= -1 and high <= 1)


def doubts(values: np.ndarray, options: ReadOptions) -> tuple[str, ...]:
    """The note for an array that has the shape of pictures but was read as numbers."""
    if options.kind != "auto" or not _picture_shaped(values):
        return ()
    low, high = extremes(values)
    return (
        f"Read as plain numbers (from {low:.3g} to {high:.3g}); if they are pictures, "
        "set --kind image.",
    )


def refuse_mixed(values: np.ndarray, options: ReadOptions, first: np.dtype) -> None:
    """8-bit pictures against floats of unknown range would measure the scaling alone."""
    mixed = values.dtype == np.uint8 and first.kind == "f"
    if mixed and options.kind == "auto" and _picture_shaped(values):
        raise InputError(
            "these are 8-bit pictures, but the first data was read as plain numbers because its "
            "value range is ambiguous; set --value-range, or --kind array to take both as they are"
        )


def pixel_range(values: np.ndarray, options: ReadOptions, like: Form | None) -> Range:
    """The values that stand for black and white, allowing for a generator's overshoot."""
    if values.dtype == np.uint8:
        return 0, 255
    if options.value_range:
        return RANGES[options.value_range]
    low, high = extremes(values)
    if values.dtype.name == "uint16" and high > 255:
        return 0, 65535

    def fits(black: int, white: int) -> bool:
        slack = max(0.5, (white - black) / 4)
        return black - slack <= low and high <= white + slack

    known = like.value_range if like and like.dtype.startswith("float") else None
    known = known if known and fits(*known) and (known[1] == 1 or high > 1.5) else None
    if known and len(values) < FEW:
        return known
    if fits(-1, 1) and low < -0.5:
        return -1, 1
    # Dull pictures in [-1, 1] fit [0, 1] too, so only a close fit overrules the first data.
    if known and not (fits(0, 1) and abs(low) < 0.1 and high > 0.9):
        return known
    if fits(0, 1) and (-0.001 < low < 0.5 or (-0.3 < low < 0 and high > 0.9)):
        return 0, 1
    if fits(0, 255) and high > 32:
        return 0, 255
    if like is None and low > -1.001 and high < 1.001:
        return (-1, 1) if low < 0 else (0, 1)
    raise InputError(
        f"the value range is ambiguous: pixels run from {low:.3g} to {high:.3g}; rescale them, or "
        "set --value-range to unit (0 to 1), signed (-1 to 1) or byte (0 to 255)"
    )
