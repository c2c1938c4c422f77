"""Finding the image files in a folder or a zip."""

import os
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.data.storage import check_unpacked

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp"),
    *(".gif", ".avif", ".ppm", ".pgm", ".pbm", *HEIC_SUFFIXES),
)
CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
# Any of these sets of files makes a folder a run.
RUN_MARKS = (
    {".gan_ratio.lock"},
    {"checkpoint.pt", "held_out.json"},
    {"settings.json", "held_out.json"},
)
MAX_MEMBER_BYTES = 2 * 10**9


@dataclass(frozen=True)
class Listing:
    names: list[str]  # relative to the folder or zip, with forward slashes, sorted
    open: Callable[[str], IO[bytes]]
    notes: list[str]


@contextmanager
def list_images(path: Path) -> Iterator[Listing]:
    if path.is_dir():
        yield _sift(path, list(_walk(path)), lambda name: (path / name).open("rb"))
    elif path.suffix.lower() != ".zip":
        yield Listing([path.name], lambda _: path.open("rb"), [])
    else:
        try:
            archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            raise InputError(f"{path} is cut short or is not a zip; make it again") from None
        with archive:
            yield _sift(path, _members(path, archive), archive.open)


def _members(path: Path, archive: zipfile.ZipFile) -> list[str]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    check_unpacked(path, sum(member.file_size for member in members))
    for member in members:
        if member.file_size > MAX_MEMBER_BYTES and _suffix(member.filename) in IMAGE_SUFFIXES:
            raise InputError(
                f"{member.filename} in {path} unpacks to {member.file_size / 1e9:.1f} GB, past "
                f"the limit of {MAX_MEMBER_BYTES / 1e9:.0f} GB for one image; remove it"
            )
    return [member.filename for member in members]


def _walk(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[str]:
    real = folder.resolve()
    if real in above:  # links are followed, but not round in a circle
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield prefix + entry.name
            elif not _clutter(entry.name):
                yield from _walk(Path(entry), f"{prefix}{entry.name}/", (*above, real))


def _clutter(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name.lower() in CLUTTER


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _is_run(names: set[str]) -> bool:
    return any(marks <= names for marks in RUN_MARKS)


def _runs(files: list[str]) -> tuple[str, ...]:
    """The subfolders that hold a run, each with its closing slash."""
    marks, wanted = defaultdict(set), set.union(*RUN_MARKS)
    for folder, _, name in (file.rpartition("/") for file in files):
        if folder and name in wanted:
            marks[f"{folder}/"].add(name)
    return tuple(sorted(folder for folder in marks if _is_run(marks[folder])))


def _sift(path: Path, files: list[str], opener: Callable[[str], IO[bytes]]) -> Listing:
    runs = _runs(files)
    files = [f for f in files if not (f.startswith(runs) or any(map(_clutter, f.split("/"))))]
    names = sorted(name for name in files if _suffix(name) in IMAGE_SUFFIXES)
    others = sorted(name for name in files if _suffix(name) not in IMAGE_SUFFIXES)
    if not names and _is_run(set(files)):
        raise InputError(
            f"{path} is a run, not data; draw its samples with `gan-ratio sample`, and give those"
        )
    if not names:
        fix = f"to read a file such as {others[0]}, give its own path" if others else "it is empty"
        raise InputError(f"{path} holds no images (PNG, JPEG, WebP, TIFF, BMP); {fix}")
    counts = Counter(_suffix(name) or "without a suffix" for name in others)
    passed = ", ".join(f"{count:,} {suffix}" for suffix, count in counts.most_common())
    notes = [f"Passed over other files: {passed}."] if others else []
    return Listing(names, opener, notes + [f"Passed over {run}, which is a run." for run in runs])


def folder_labels(names: list[str]) -> np.ndarray:
    """Each file's first folder below the one that all of them share."""
    folders = [name.split("/")[:-1] for name in names]
    levels = zip(*folders, strict=False)
    depth = sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))
    if depth and all(len(parts) == depth for parts in folders):
        depth -= 1  # a single class
    for name, parts in zip(names, folders, strict=True):
        if len(parts) <= depth:
            raise InputError(f"{name} is in no class's subfolder; move it to one, or drop --label")
    return np.array([parts[depth] for parts in folders])
