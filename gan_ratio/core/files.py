"""Writes that are whole or not at all, and that spare their inputs."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gan_ratio.core.errors import InputError

PARTIAL = ".partial-"


def refuse_inputs(out: Path, inputs: Iterable[Any]) -> None:
    for source in inputs:
        if isinstance(source, str | Path) and (path := Path(source).expanduser()).exists():
            same = out.exists() and out.samefile(path)
            if same or path.resolve().is_relative_to(out.resolve()):
                raise InputError(f"writing {out} would replace the input {source}; choose another")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes `path`'s place in one move if all goes well."""
    # Beside the target, since a move across file systems is a copy.
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        yield draft
        if draft.is_dir() and path.is_dir():
            path.rmdir()
        os.replace(draft, path)


def write(path: Path, content: bytes) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
