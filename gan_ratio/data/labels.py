"""One class for each item: from the source itself, or from a file."""

from pathlib import Path

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.data.array_files import IDX_NAME, read_idx, read_npy
from gan_ratio.data.storage import hash_rows

OWN_LABELS = ("auto", "folder")


def choose_labels(label: str | None, own: np.ndarray | None, n: int) -> np.ndarray | None:
    """The checked labels that `label` asks for; `own` are those that came with the source."""
    if label is None:
        return None
    if own is None and label in OWN_LABELS:
        raise InputError(
            "the data comes with no labels; give --label a .npy file with one class for each item"
        )
    labels = own if own is not None and label in OWN_LABELS else _from_file(Path(label))
    if labels.shape not in ((n,), (n, 1)):
        raise InputError(
            f"the labels have shape {labels.shape} but the data has {n:,} items; "
            "give one class for each item"
        )
    labels = np.array(labels).reshape(n)
    if labels.dtype.kind in "US":
        return labels.astype(str)
    if labels.dtype.kind not in "biuf" or not _whole(labels.astype(float)):
        raise InputError("the labels are not all classes; give whole numbers or text, none missing")
    return labels.astype(np.int64)


def groups_from_file(name: str, n: int) -> np.ndarray:
    """For data with no columns: a hash of each id in a .npy file."""
    if not (path := Path(name).expanduser()).is_file() or path.suffix.lower() != ".npy":
        raise InputError(
            f"this data is not a table, so it has no column {name!r}; "
            "give --group a .npy file with one id for each item"
        )
    if (ids := read_npy(path)).shape != (n,):
        raise InputError(f"{name} has shape {ids.shape}; give one id for each of the {n:,} items")
    return hash_rows([ids.astype("U64").view(np.uint32).reshape(n, -1)]).view(np.int64)


def _from_file(path: Path) -> np.ndarray:
    path = path.expanduser()
    if path.is_file() and path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.is_file() and IDX_NAME.search(path.name):
        return read_idx(path)
    raise InputError(
        f"found no labels at {str(path)!r}; give --label a .npy or IDX file, a .npz key, "
        "'folder' or 'auto'"
    )


def _whole(numbers: np.ndarray) -> bool:
    return bool(np.all(np.isfinite(numbers) & (numbers == numbers.round())))
