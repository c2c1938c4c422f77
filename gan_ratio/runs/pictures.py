"""Samples as files: in the data's own form, as sheets, and as animations."""

import io
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gan_ratio.core import files
from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Encoding, Values
from gan_ratio.data.images.decoding import SAMPLE_MARK, sample_mark
from gan_ratio.data.images.grid import grid
from gan_ratio.measure.profiles import profile_of


def has_pictures(encoding: Encoding) -> bool:
    return profile_of(encoding.kind).pictures


def is_animated(out: Path) -> bool:
    return out.suffix.lower() in (".gif", ".webp")


def _is_sheet(encoding: Encoding, out: Path) -> bool:
    return has_pictures(encoding) and out.suffix.lower() == ".png"


def write_samples(
    encoding: Encoding, batches: Iterable[Values], n: int, out: Path, names: Sequence[str] = ()
) -> None:
    """In a folder, images take any `names` of their conditions, so that the two can be paired."""
    profile = profile_of(encoding.kind)
    with files.replacing(out) as draft:
        if out.suffix.lower() == ".png" and not (profile.pictures or profile.columns):
            from gan_ratio.measure.plots import samples_alone  # plotting is slow to import

            samples_alone(np.concatenate(list(batches)).reshape(n, -1)).savefig(draft)
        elif names and profile.pictures and not out.suffix:
            encoding.write(batches, n, numbered := draft.with_name(f"{draft.name}-numbered"))
            paths = [Path(name).with_suffix(".png") for name in names]
            if len(set(paths)) < n or any(p.is_absolute() or ".." in p.parts for p in paths):
                raise InputError("the conditions' names cannot name their samples; save to .npy")
            for image, path in zip(sorted(numbered.iterdir()), paths, strict=True):
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                image.rename(draft / path)
        else:
            encoding.write(batches, n, draft)


def write_walks(encoding: Encoding, values: Values, frames: int, out: Path) -> None:
    """`values` holds one walk's frames, then the next's. An animation goes there and back."""
    if has_pictures(encoding) and is_animated(out):
        walks = len(values) // frames
        there = [grid(values[i::frames], walks if walks <= 8 else None) for i in range(frames)]
        write_animation(there + there[-2:0:-1], out, seconds=0.06)
    elif _is_sheet(encoding, out):
        _write_sheet(values, frames, out)
    else:
        write_samples(encoding, [values], len(values), out)


def write_beside(encoding: Encoding, items: Values, samples: Values, out: Path) -> None:
    if not _is_sheet(encoding, out):
        return write_samples(encoding, [samples], len(samples), out)
    pairs = np.stack([items, samples], 1).reshape(-1, *samples.shape[1:])
    _write_sheet(pairs, 2 * math.ceil(math.sqrt(len(items) / 2)), out)


def _write_sheet(values: np.ndarray, columns: int, out: Path) -> None:
    with files.replacing(out) as draft:
        _image(grid(values, columns)).save(draft, exif=sample_mark())


def _image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def write_animation(frames: list[np.ndarray], out: Path, seconds: float) -> None:
    """Each frame is shown for `seconds`, over white, since a GIF has no partial transparency."""
    if not is_animated(out):
        raise InputError(f"an animation cannot be saved as {out.name}; end it in .gif or .webp")
    images = [_image(frame).convert("RGBA") for frame in frames]
    images = [
        Image.alpha_composite(Image.new("RGBA", each.size, "white"), each).convert("RGB")
        for each in images
    ]
    first, *rest = _in_one_palette(images) if out.suffix.lower() == ".gif" else images
    with files.replacing(out) as draft:
        timing: dict[str, Any] = {"duration": max(round(1000 * seconds), 20), "loop": 0}
        marks: dict[str, Any] = {"exif": sample_mark(), "comment": SAMPLE_MARK}  # GIF has no EXIF
        first.save(draft, save_all=True, append_images=rest, quality=95, **timing, **marks)


def _in_one_palette(images: list[Image.Image]) -> list[Image.Image]:
    """Choosing 256 colours for each frame is slow, and makes still parts flicker."""
    some = [np.asarray(each.resize((32, 32), Image.Resampling.NEAREST)) for each in images]
    palette = Image.fromarray(np.vstack(some)).quantize(method=Image.Quantize.MEDIANCUT)
    return [each.quantize(palette=palette, dither=Image.Dither.NONE) for each in images]


def logged_samples(run: Path) -> list[np.ndarray]:
    """The picture that each reading left in TensorBoard."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run), {"images": 0}).Reload()
    tag = next((tag for tag in events.Tags()["images"] if tag.endswith("samples")), None)
    if tag is None:
        raise InputError(f"{run} has no readings or snapshots to show; train with --snapshot-every")
    return [np.asarray(Image.open(io.BytesIO(e.encoded_image_string))) for e in events.Images(tag)]
