"""One image file, however it was saved, to upright 8-bit grey, RGB or RGBA."""

from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from gan_ratio.core.errors import InputError
from gan_ratio.data.images.form import Size

MAX_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses
GREY_MODES = ("1", "L", "I", "F", "I;16", "I;16B", "I;16L", "I;16N")
# Named, so that a misnamed file never reaches a plug-in that runs a program (EPS does).
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF", "HEIF")
SAMPLE_MARK = b"sampled by gan_ratio"  # in the EXIF, or in the comment of a GIF


class Header(NamedTuple):
    size: Size
    channels: int  # at most; the pixels may turn out to be grey or opaque
    animated: bool
    sampled: bool  # by one of our own generators


def enable_heic(example: str) -> None:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise InputError(
            f"{example} is a HEIC image, which needs the heic extra: pip install pillow-heif"
        ) from None
    register_heif_opener()


def formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def read_header(file: IO[bytes], formats: list[str]) -> Header:
    too_large = f"more than the limit of {MAX_PIXELS:,} pixels"
    try:
        image = Image.open(file, formats=formats)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise ValueError(too_large)
    # Asking a PNG for EXIF that it lacks decodes it, and a TIFF's size is upright already.
    turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    size = (width, height) if turned and image.format != "TIFF" else (height, width)
    # A phone's JPEG often has a second frame, which is only a preview or a depth map.
    animated = image.format != "MPO" and getattr(image, "is_animated", False)
    count = 4 if image.has_transparency_data else 1 if image.mode in GREY_MODES else 3
    notes = (image.info.get(key) for key in ("exif", "comment"))
    sampled = any(isinstance(note, bytes) and SAMPLE_MARK in note for note in notes)
    return Header(size, count, animated, sampled)


def sample_mark() -> bytes:
    """EXIF that keeps a sample, saved among the data, from being taken for data."""
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SAMPLE_MARK.decode()
    return exif.tobytes()


def decode(file: IO[bytes], formats: list[str], size: Size | None) -> Image.Image:
    image = Image.open(file, formats=formats)
    # A JPEG decodes faster at a fraction of its size; this leaves enough for that not to show.
    if size:
        image.draft(None, (8 * max(size), 8 * max(size)))
    ImageOps.exif_transpose(image, in_place=True)
    return eight_bit(image)


def eight_bit(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        return _from_deep_grey(image)
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in GREY_MODES else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _from_deep_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    if not 0 <= low <= high <= (255 if image.mode == "F" else 65535):
        raise ValueError(f"its values, {low:.3g} to {high:.3g}, have no known black and white")
    # The high byte is what Pillow keeps of 16-bit colour.
    levels = (values * (255 if high <= 1 else 1)).round() if image.mode == "F" else values >> 8
    grey = Image.fromarray(levels.astype(np.uint8))
    if "transparency" not in image.info:
        return grey
    alpha = Image.fromarray(values != image.info["transparency"]).convert("L")
    return Image.merge("RGBA", (grey, grey, grey, alpha))
