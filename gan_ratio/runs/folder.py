"""The run folder: its files, its lock, and how a new run takes the place of an old one."""

import io
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from gan_ratio.core import files
from gan_ratio.core.errors import InputError
from gan_ratio.data.images.listing import RUN_MARKS
from gan_ratio.runs.formats import FORMAT, migrate

CHECKPOINT, SETTINGS, SPLIT = "checkpoint.pt", "settings.json", "held_out.json"
READINGS, REPORT, SNAPSHOTS = "readings.csv", "report.html", "snapshots"
EVENTS = "events.out.tfevents.*"
INCOMING = ".gan_ratio-new"  # where a run that replaces another lives until its first checkpoint
_LOCK = ".gan_ratio.lock"
_SNAPSHOT = f"{SNAPSHOTS}/step-{'[0-9]' * 8}.pt"
_OWN = (CHECKPOINT, SPLIT, READINGS, REPORT, _SNAPSHOT, EVENTS, SETTINGS)


def own_files(folder: Path) -> list[Path]:
    """What a run wrote there, and nothing that a user put beside it."""
    return [path for pattern in _OWN for path in sorted(folder.glob(pattern)) if path.is_file()]


def snapshot(folder: Path, step: int) -> Path:
    return folder / SNAPSHOTS / f"step-{step:08}.pt"


def snapshots(folder: Path) -> list[Path]:
    return sorted(folder.glob(_SNAPSHOT))


def home_of(path: Path) -> Path:
    """The run folder, given it or one of its checkpoints."""
    if path.is_dir():
        return path
    return path.parent.parent if path.parent.name == SNAPSHOTS else path.parent


def is_run(folder: Path) -> bool:
    return any(all((folder / name).exists() for name in marks) for marks in RUN_MARKS)


def output(out: str | os.PathLike, overwrite: bool, inputs: Iterable[Any] = ()) -> Path:
    """A place that is safe to write, and that is not one of any run's own files."""
    target = Path(out).expanduser().resolve()
    home = target.parent.parent if target.match(_SNAPSHOT) else target.parent
    if is_run(home) and any(map(target.match, (*_OWN, _LOCK))):
        raise InputError(f"{out} is one of the files of the run {home}; choose another name")
    return files.output(out, overwrite, inputs)


def stamp(folder: Path) -> int | None:
    """Changes whenever the checkpoint does."""
    return (folder / CHECKPOINT).stat().st_mtime_ns if (folder / CHECKPOINT).is_file() else None


def check_can_train(folder: Path, inputs: Iterable[Any], resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("give resume or overwrite, not both")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder for the run")
    for path in own_files(folder):
        files.refuse_inputs(path, inputs)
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
    new = not folder.exists()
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
            _tidy(folder)
            yield
        finally:
            with suppress(OSError):
                _tidy(folder)
            lock.release()
    except InputError:
        if new and not (folder / CHECKPOINT).exists():
            clear(folder)
            with suppress(OSError):
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()
        raise


def _tidy(folder: Path) -> None:
    take_over(folder)
    for home in (folder, folder / SNAPSHOTS):
        for draft in home.glob(f"{files.PARTIAL}*"):
            shutil.rmtree(draft, ignore_errors=True)


def clear(folder: Path, but: str = "") -> None:
    for path in own_files(folder):
        if path.name != but:
            path.unlink()
    with suppress(OSError):  # it holds a user's files, or was never made
        (folder / SNAPSHOTS).rmdir()


def take_over(folder: Path) -> None:
    """An incoming run replaces the old one if it has a checkpoint, and is dropped if not.

    If this is cut short at any point, calling it again completes it.
    """
    incoming = folder / INCOMING
    if (incoming / CHECKPOINT).exists():
        clear(folder, but=CHECKPOINT)
        os.replace(incoming / CHECKPOINT, folder / CHECKPOINT)
    if not (folder / SETTINGS).exists():  # the old one has gone, and the new one moves last
        for path in own_files(incoming):
            os.replace(path, folder / path.name)
    shutil.rmtree(incoming, ignore_errors=True)


def save_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch would turn a full disk's OSError into an obscure one
    torch.save(checkpoint, buffer)
    files.write(path, buffer.getvalue())


def load_checkpoint(run: Path) -> dict[str, Any]:
    """From a run folder or one of its snapshots, of this format or an earlier one."""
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
    if not migrate(checkpoint, home_of(path) / SPLIT):
        raise InputError(
            f"{path} has format {checkpoint['gan_ratio'].get('format')}, and this version reads "
            f"formats up to {FORMAT}; upgrade gan_ratio to a newer one"
        )
    return checkpoint
