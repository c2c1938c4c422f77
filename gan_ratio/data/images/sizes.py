"""Choosing one size for a set of images, and bringing each to it without squashing."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from gan_ratio.data.images.form import Size, show
from gan_ratio.data.options import MAX_SIDE, MIN_SIDE

# A source up to the first side (as a square's) keeps its size; a larger one goes to the second.
DEFAULT_SIDES = (64, 32)


def default_size(sizes: Sequence[Size], own: bool = False) -> Size:
    """A size with the typical shape of these: their own, or one that any machine can train."""
    largest, modest = (MAX_SIDE, MAX_SIDE) if own else DEFAULT_SIDES
    heights, widths = np.array(sizes, float).T
    side = float(np.median(np.sqrt(heights * widths)))
    if side <= largest and common(sizes):
        height, width = sizes[0]
    else:
        side, stretch = min(side, modest), math.sqrt(np.median(heights / widths))
        height, width = 4 * round(side * stretch / 4), 4 * round(side / stretch / 4)
    return min(max(height, MIN_SIDE), MAX_SIDE), min(max(width, MIN_SIDE), MAX_SIDE)


def common(sizes: Sequence[Size]) -> Size | None:
    return sizes[0] if len(set(sizes)) == 1 else None


def fit(image: Image.Image, size: Size) -> np.ndarray:
    """The largest centred part of an L, RGB or RGBA image with this shape, as (H, W, C)."""
    height, width = size
    if image.size != (width, height):
        scale = min(image.width / width, image.height / height)
        left = max(0, image.width - scale * width) / 2
        top = max(0, image.height - scale * height) / 2
        box = (left, top, image.width - left, image.height - top)
        # Pillow weights colour by alpha as it resizes, so hidden colour does not bleed in.
        image = image.resize((width, height), Image.Resampling.BICUBIC, box, reducing_gap=4)
    return np.asarray(image).reshape(height, width, -1)


def resize_notes(sizes: Sequence[Size], size: Size, chosen: bool) -> list[str]:
    """What resizing did. `chosen` says that the size was ours, not the user's."""
    heights, widths = np.array(sizes).T
    resized = np.sum((heights != size[0]) | (widths != size[1]))
    if not resized:
        return []
    cropped = np.sum(np.abs(np.log(heights * size[1] / (widths * size[0]))) > 0.005)
    enlarged = np.sum((heights < size[0]) | (widths < size[1]))
    source = show(sizes[0]) if common(sizes) else "mixed sizes"
    note = f"Resized {resized:,} images from {source} to {show(size)} (height x width)"
    note += f"; {cropped:,} cropped at the centre to that shape" if cropped else ""
    note += f"; {enlarged:,} enlarged" if enlarged else ""
    return [note + (". --size chooses another size." if chosen else ".")]
