"""Many images laid out as one."""

import math

import numpy as np

GAP = 2


def grid(values: np.ndarray, columns: int | None = None) -> np.ndarray:
    """(N, H, W, C) uint8 images, row by row as one image: a near square, unless told."""
    n, height, width, channels = values.shape
    columns = columns or math.ceil(math.sqrt(n))
    rows = math.ceil(n / columns)
    shape = (rows * (height + GAP) + GAP, columns * (width + GAP) + GAP, channels)
    # Mid-grey shows the edges of dark and light images alike; transparent ones need no frame.
    sheet = np.full(shape, 0 if channels == 4 else 128, np.uint8)
    for i, image in enumerate(values):
        top, left = GAP + i // columns * (height + GAP), GAP + i % columns * (width + GAP)
        sheet[top : top + height, left : left + width] = image
    return sheet
