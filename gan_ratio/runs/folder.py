"""The run folder: its files, its lock, and writes that are whole or not at all."""

import io
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from gan_ratio.core.errors import InputError
from gan_ratio.core.files import PARTIAL, refuse_inputs, write

FORMAT = 1
CHECKPOINT, SETTINGS, SPLIT = "checkpoint.pt", "settings.json", "held_out.json"
READINGS, REPORT, SNAPSHOTS = "readings.csv", "report.html", "snapshots"
_LOCK = ".gan_ratio.lock"  # it also marks the folder as a run's
_OWN = (CHECKPOINT, SETTINGS, SPLIT, READINGS, REPORT, SNAPSHOTS, "events.out.tfevents.*")


def own_files(folder: Path) -> list[Path]:
    return [path for pattern in _OWN for path in folder.glob(pattern)]


def is_run(folder: Path) -> bool:
    return (folder / _LOCK).exists() or all((folder / f).exists() for f in (CHECKPOINT, SPLIT))


def stamp(folder: Path) -> int | None:
    """Changes whenever the checkpoint does."""
    return (folder / CHECKPOINT).stat().st_mtime_ns if (folder / CHECKPOINT).is_file() else None


def check_can_train(folder: Path, inputs: Iterable[Any], resume: bool, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder for the run")
    for path in own_files(folder):
        refuse_inputs(path, inputs)
    if is_run(folder):
        if own_files(folder) and not (resume or overwrite):
            raise InputError(
                f"{folder} already holds a run; --resume goes on with it, --overwrite replaces it"
            )
    # A job script may have put its log there, and always passes --resume.
    elif own_files(folder) or (folder.exists() and any(folder.iterdir()) and not resume):
        raise InputError(f"{folder} holds other files and is not a run; choose a new folder")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make and lock the folder. If bad input ends a new run, nothing is left of it."""
    made = next((path for path in reversed([folder, *folder.parents]) if not path.exists()), None)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK, timeout=0)
        lock.acquire()
    except Timeout:
        raise InputError(f"another process is training in {folder}; wait, or stop it") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; choose another") from None
    try:
        try:
            _remove(folder.glob(f"{PARTIAL}*"))
            yield
        finally:
            lock.release()
    except InputError:
        if made and not (folder / CHECKPOINT).exists():
            shutil.rmtree(folder)
        raise


def clear(folder: Path) -> None:
    _remove(own_files(folder))


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def save_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch would turn a full disk's OSError into an obscure one
    torch.save(checkpoint, buffer)
    write(path, buffer.getvalue())


def load_checkpoint(run: Path) -> dict[str, Any]:
    """From a run folder, or from one of its snapshots."""
    path = run if run.is_file() else run / CHECKPOINT
    if not path.exists():
        cause = "has no checkpoint yet" if is_run(run) else "is not a run folder"
        raise InputError(f"{run} {cause}; `gan-ratio train DATA --out {run}` makes one")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise InputError(f"cannot read {path}: permission denied") from None
    except Exception as error:  # torch has no one error for a bad file
        raise InputError(
            f"{path} is damaged, cut short, or not a gan_ratio checkpoint; restore it from a copy"
        ) from error
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("gan_ratio"), dict):
        raise InputError(f"{path} is not a gan_ratio checkpoint; give a folder that train made")
    if (version := checkpoint["gan_ratio"].get("format")) != FORMAT:
        raise InputError(
            f"{path} has format {version}, and this version reads format {FORMAT}; "
            "upgrade gan_ratio to a newer one"
        )
    return checkpoint
