"""Folders, zips and Datasets of pictures, decoded once into one array."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ImageOps, UnidentifiedImageError
from tqdm import tqdm

from gan_ratio.core.errors import InputError
from gan_ratio.data.datasets import Items
from gan_ratio.data.images import channels, decoding, sizes
from gan_ratio.data.images.data import ImageData
from gan_ratio.data.images.form import Form, Size
from gan_ratio.data.images.listing import HEIC_SUFFIXES, Listing, folder_labels, list_images
from gan_ratio.data.labels import OWN_LABELS, choose_labels
from gan_ratio.data.options import OWN_SIZE, ReadOptions, parse_size
from gan_ratio.data.storage import allocate, chunks

WORKERS = min(8, os.cpu_count() or 1)
FILES_PER_TASK = 128

Failures = dict[str, str]  # file name to reason
Headers = dict[str, decoding.Header]


def read_files(path: Path, options: ReadOptions, like: Form | None, progress: bool) -> ImageData:
    failed: Failures = {}
    with list_images(path) as listing, warnings.catch_warnings():
        # Pillow warns of odd metadata, and of sizes that are checked here.
        warnings.filterwarnings("ignore", module="PIL")
        asked = _asked_size(options, like)
        headers = _read_headers(listing, failed, progress)
        if like is None:
            listing, headers = _without_samples(listing, headers)
        own = folder_labels(listing.names) if options.label in OWN_LABELS else None
        labels = choose_labels(options.label, own, len(listing.names))
        if not headers or (failed and not options.skip_unreadable):
            # Name all the bad files at once, but only those found quickly if decoding is slow.
            if headers and sum(h.size[0] * h.size[1] for h in headers.values()) < 10**8:
                _decode_all(listing, list(headers), (4, 4, 1), failed, progress)
            raise _unreadable(failed, len(listing.names))
        found = [header.size for header in headers.values()]
        size = asked or sizes.default_size(found, options.size == OWN_SIZE)
        shape = (*size, max(header.channels for header in headers.values()))
        values = _decode_all(listing, list(headers), shape, failed, progress)
    names = [name for name in headers if name not in failed]
    if not names or (failed and not options.skip_unreadable):
        raise _unreadable(failed, len(listing.names))

    notes = list(listing.notes)
    if failed:
        notes.append(f"Left out {len(failed):,} unreadable images: {_named(failed, len(failed))}.")
        values = _keep(values, np.flatnonzero([name not in failed for name in headers]))
        labels = None if labels is None else labels[[name not in failed for name in listing.names]]
    if animated := [name for name in names if headers[name].animated]:
        notes.append(f"Read only the first frame of {len(animated):,}, such as {animated[0]}.")
    data = _finish(values, [headers[name].size for name in names], like, asked is None)
    return replace(data, path=path, names=names, labels=labels, notes=(*notes, *data.notes))


def read_pictures(items: Items, options: ReadOptions, like: Form | None) -> ImageData:
    """A Dataset of PIL images. One at a time, since it may not be safe to share among threads."""
    asked = _asked_size(options, like)
    size = asked or sizes.default_size(items.sizes(), options.size == OWN_SIZE)
    values, seen = allocate((items.n, *size, 4), np.uint8), []
    for i, item in enumerate(items):
        image = decoding.eight_bit(ImageOps.exif_transpose(item))
        seen.append((image.height, image.width))
        values[i] = channels.convert(sizes.fit(image, size), 4)
    labels = choose_labels(options.label, items.labels() if options.label else None, items.n)
    return replace(_finish(values, seen, like, asked is None), labels=labels)


def _asked_size(options: ReadOptions, like: Form | None) -> Size | None:
    if options.kind == "array":
        raise InputError("image files are always read as pictures; drop --kind array")
    return like.size if like else parse_size(options.size)


def _read_headers(listing: Listing, failed: Failures, progress: bool) -> Headers:
    if heic := next((name for name in listing.names if name.lower().endswith(HEIC_SUFFIXES)), None):
        decoding.enable_heic(heic)
    formats, headers = decoding.formats(), {}
    distinct: dict[decoding.Header, decoding.Header] = {}  # a million files share a few headers
    for name in tqdm(listing.names, "Checking images", leave=False, disable=not progress):
        try:
            with listing.open(name) as file:
                header = decoding.read_header(file, formats)
            headers[name] = distinct.setdefault(header, header)
        except Exception as error:  # decoders raise many types, and all mean the same here
            failed[name] = _reason(error)
    return headers


def _without_samples(listing: Listing, headers: Headers) -> tuple[Listing, Headers]:
    """Samples that were saved among other images are no data. A folder of them alone is."""
    real = {name: header for name, header in headers.items() if not header.sampled}
    samples = headers.keys() - real.keys()
    if not (real and samples):
        return listing, headers
    note = f"Left out {len(samples):,} files of generated samples, such as {min(samples)}."
    names = [name for name in listing.names if name not in samples]
    return replace(listing, names=names, notes=[*listing.notes, note]), real


def _decode_all(
    listing: Listing,
    names: list[str],
    shape: tuple[int, int, int],
    failed: Failures,
    progress: bool,
) -> np.ndarray:
    values, formats = allocate((len(names), *shape), np.uint8), decoding.formats()
    step = max(1, min(FILES_PER_TASK, len(names) // (32 * WORKERS)))

    def work(start: int) -> int:
        task = names[start : start + step]
        for i, name in enumerate(task, start):
            try:
                with listing.open(name) as file:
                    pixels = sizes.fit(decoding.decode(file, formats, shape[:2]), shape[:2])
                values[i] = channels.convert(pixels, shape[2])
            except Exception as error:
                failed[name] = _reason(error)
        return len(task)

    # Pillow lets go of the interpreter while it decodes and resizes, so threads are enough.
    with (
        ThreadPoolExecutor(WORKERS) as pool,
        tqdm(None, "Decoding images", len(names), leave=False, disable=not progress) as bar,
    ):
        for done in pool.map(work, range(0, len(names), step)):
            bar.update(done)
    return values


def _keep(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Close the gaps in place; rows only move forward."""
    for part in chunks(values, len(rows)):
        values[part] = values[rows[part]]
    return values[: len(rows)]


def _finish(values: np.ndarray, seen: list[Size], like: Form | None, chosen: bool) -> ImageData:
    size, have = (values.shape[1], values.shape[2]), channels.needed(values)
    count = like.channels if like else have
    notes = sizes.resize_notes(seen, size, chosen) + channels.loss_notes(have, count)
    values = channels.convert_all(values, count)
    if count < 4 and not any(values[part].max() >= 16 for part in chunks(values)):
        notes.append("All the images are nearly black; rescale 12-bit data to fill its 16 bits.")
    form = Form(size=size, channels=count, source_size=sizes.common(seen))
    return ImageData(values=values, form=form, had_channels=have, notes=tuple(notes))


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image"
    return " ".join(str(getattr(error, "strerror", None) or error).split())


def _named(failed: Failures, most: int) -> str:
    named = ", ".join(f"{name} ({failed[name]})" for name in sorted(failed)[:most])
    return named + (f" and {len(failed) - most:,} more" if len(failed) > most else "")


def _unreadable(failed: Failures, total: int) -> InputError:
    skip = ", or leave them out with --skip-unreadable" if len(failed) < total else ""
    return InputError(
        f"cannot read {len(failed):,} of {total:,} images: {_named(failed, 10)}; replace them{skip}"
    )
