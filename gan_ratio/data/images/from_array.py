"""Arrays of pictures, in any layout and range, to (N, H, W, C) uint8."""

import numpy as np
from PIL import Image

from gan_ratio.core.errors import InputError
from gan_ratio.data.images import channels, layout, sizes
from gan_ratio.data.images.data import ImageData
from gan_ratio.data.images.form import Axis, Form, Range, Size, show
from gan_ratio.data.options import MAX_SIDE, ReadOptions, parse_size
from gan_ratio.data.storage import allocate, chunks


def read_pixels(values: np.ndarray, options: ReadOptions, like: Form | None) -> ImageData:
    axis, view = _match(values, options, like) if like else _view(values, options)
    source_size, source_channels = (view.shape[1], view.shape[2]), view.shape[3]
    size = like.size if like else parse_size(options.size) or source_size
    if max(size) > MAX_SIDE:
        raise InputError(
            f"the images are {show(size)}, past the limit of {MAX_SIDE} a side; set --size"
        )
    black, white = layout.pixel_range(view, options, like)
    pixels = _to_bytes(view, (black, white), size)
    have = 3 if source_channels == 4 and not channels.has_transparency(pixels) else source_channels
    count = like.channels if like else have

    notes = sizes.resize_notes([source_size] * len(view), size, chosen=False)
    if have > count:
        notes += channels.loss_notes(channels.needed(pixels), count)
    if view.dtype != np.uint8:
        other = "" if like else "; --kind array reads them as plain numbers"
        notes.append(f"Read as pictures, {black} black and {white} white, in 8 bits{other}.")
    form = Form(
        size=size,
        channels=count,
        source_size=source_size,
        source_channels=source_channels,
        channel_axis=axis,
        dtype=view.dtype.name,
        value_range=(black, white),
    )
    values = channels.convert_all(pixels, count)
    return ImageData(values=values, form=form, had_channels=have, notes=tuple(notes))


def _view(values: np.ndarray, options: ReadOptions) -> tuple[Axis | None, np.ndarray]:
    views = layout.readings(values, options.channel_axis)
    if not views:
        raise InputError(
            f"shape {values.shape} is not a set of images; give (N, H, W), (N, H, W, C) or "
            "(N, C, H, W), with 1, 3 or 4 channels"
        )
    views = {axis: v for axis, v in views.items() if v.shape[1] == v.shape[2]} or views
    if len(views) > 1:
        raise InputError(f"shape {values.shape} is ambiguous; set --channel-axis to first or last")
    return next(iter(views.items()))


def _match(values: np.ndarray, options: ReadOptions, like: Form) -> tuple[Axis | None, np.ndarray]:
    """The reading, as a set or as one image, that has the shape of the first data."""

    def resizable(view: np.ndarray) -> bool:
        return options.size is not None and min(view.shape[1:3]) >= 8

    found = [
        (axis, view)
        for batch in (values, values[None])
        for axis, view in layout.readings(batch).items()
        if (view.shape[1:3] in (like.size, like.source_size) or resizable(view))
        and (like.source_channels is None or (view.shape[3] == 1) == (like.channels == 1))
    ]
    if not found:
        raise InputError(
            f"the shapes do not match: this array has shape {values.shape} and the first data's "
            f"images have {(*like.size, like.channels)}; give both one size (--size) and the "
            "same channels"
        )
    # Three grey images and one RGB image look alike: prefer what the first data had.
    return max(
        found,
        key=lambda pair: (
            pair[1].shape[1:3] in (like.size, like.source_size),
            pair[1].shape[3] == like.channels,
            pair[0] == (options.channel_axis or like.channel_axis),
        ),
    )


def _to_bytes(view: np.ndarray, value_range: Range, size: Size) -> np.ndarray:
    count, resize = view.shape[3], view.shape[1:3] != size
    if view.dtype == np.uint8 and view.flags.c_contiguous and count != 4 and not resize:
        return view
    black, white = value_range
    out = allocate((len(view), *size, count), np.uint8)
    for part in chunks(view):
        block = view[part]
        if block.dtype != np.uint8:
            levels = (block.astype(np.float32) - black) * np.float32(255 / (white - black))
            block = levels.round().clip(0, 255).astype(np.uint8)
        if resize:
            pictures = map(Image.fromarray, block[..., 0] if count == 1 else block)
            block = np.stack([sizes.fit(picture, size) for picture in pictures])
        out[part] = channels.convert(block, count)
    return out
