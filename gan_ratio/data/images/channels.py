"""Moving (..., C) uint8 pixels between grey, RGB and RGBA."""

import numpy as np

from gan_ratio.data.storage import allocate, chunks

NAMES = {1: "grey", 3: "RGB", 4: "RGBA"}
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def has_transparency(values: np.ndarray) -> bool:
    return values.shape[-1] == 4 and any(values[p, ..., 3].min() < 255 for p in chunks(values))


def has_colour(values: np.ndarray) -> bool:
    return values.shape[-1] > 1 and any(
        (values[p, ..., 0] != values[p, ..., c]).any() for p in chunks(values) for c in (1, 2)
    )


def needed(values: np.ndarray) -> int:
    """The fewest channels that lose nothing."""
    return 4 if has_transparency(values) else 3 if has_colour(values) else 1


def premultiply(rgba: np.ndarray) -> np.ndarray:
    """Colour weighted by opacity, so that it counts as much as it shows."""
    out = np.array(rgba)
    out[..., :3] = (rgba[..., :3].astype(np.uint16) * rgba[..., 3:] + 127) // 255
    return out


def convert(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Pixels with this many channels. Transparency is laid on white, or its hidden colour wiped."""
    if pixels.shape[-1] == 4:
        alpha = pixels[..., 3:]
        if channels == 4:
            return pixels * (alpha > 0)
        pixels = premultiply(pixels)[..., :3] + (255 - alpha)
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 1:
        return (pixels @ LUMA).round().astype(np.uint8)[..., None]
    out = np.full((*pixels.shape[:-1], channels), 255, np.uint8)
    out[..., :3] = pixels
    return out


def convert_all(values: np.ndarray, channels: int) -> np.ndarray:
    if values.shape[-1] == channels:
        return values
    out = allocate((*values.shape[:-1], channels), np.uint8)
    for part in chunks(values):
        out[part] = convert(values[part], channels)
    return out


def loss_notes(have: int, channels: int) -> list[str]:
    if have <= channels:
        return []
    how = ", laid on white," if have == 4 else ""
    return [f"Converted {NAMES[have]} images{how} to {NAMES[channels]} to match the first data."]
