"""Writes that are whole or not at all, and that replace nothing unasked."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gan_ratio.core.errors import InputError

PARTIAL = ".gan_ratio-partial-"  # no one else's folder has such a name, so leftovers may be deleted


def refuse_inputs(out: Path, inputs: Iterable[Any]) -> None:
    for source in inputs:
        if isinstance(source, str | Path) and (path := Path(source).expanduser()).exists():
            same = out.exists() and out.samefile(path)
            if same or path.resolve().is_relative_to(out.resolve()):
                raise InputError(f"writing {out} would replace the input {source}; choose another")


def output(out: str | os.PathLike, overwrite: bool, inputs: Iterable[Any] = ()) -> Path:
    """A place that is safe to write: it is no input, and nothing there is replaced unasked."""
    target = Path(out).expanduser()
    refuse_inputs(target, inputs)
    if target.is_dir() and (target.suffix or any(target.iterdir())):
        raise InputError(f"{target} is a folder that is in use; choose another name")
    if target.is_file() and not overwrite:
        raise InputError(
            f"{target} exists; choose another name, or pass --overwrite (in Python, overwrite=True)"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes `path`'s place in one move if all goes well."""
    # Beside the target, since a move across file systems is a copy.
    try:
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as scratch:
            draft = Path(scratch) / path.name
            yield draft
            if draft.is_dir() and path.is_dir():
                path.rmdir()
            os.replace(draft, path)
    except OSError as error:
        if error.errno:  # it would name the draft, or no file at all
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def write(path: Path, content: bytes) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
