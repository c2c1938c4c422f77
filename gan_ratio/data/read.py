"""The one way in: any source of data to a checked `Data`."""

import difflib
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from gan_ratio.core.errors import InputError
from gan_ratio.data import array_files, downloads, toys
from gan_ratio.data.array_encoding import ArrayEncoding
from gan_ratio.data.arrays import ArrayData, as_numpy, as_rows, check_numbers
from gan_ratio.data.base import Data, Encoding
from gan_ratio.data.datasets import Items, holds_pictures, own_randomness
from gan_ratio.data.images import layout
from gan_ratio.data.images.encoding import ImageEncoding
from gan_ratio.data.images.form import show
from gan_ratio.data.images.from_array import read_pixels
from gan_ratio.data.images.from_files import read_files, read_pictures
from gan_ratio.data.images.listing import IMAGE_SUFFIXES
from gan_ratio.data.labels import OWN_LABELS, choose_labels, groups_from_file
from gan_ratio.data.options import OWN_SIZE, ReadOptions
from gan_ratio.data.tables.options import TABLE_SUFFIXES

DEFAULTS = ReadOptions()


def read(
    source: Any,
    options: ReadOptions = DEFAULTS,
    like: Data | Encoding | None = None,
    progress: bool = False,
) -> Data:
    """Read and check a name, path, array, tensor, list, DataFrame, Series or Dataset.

    With `like`, the result matches that data in kind and shape, and one item alone will do.
    """
    if isinstance(source, Data):
        return source
    if options.group and like is None and (options.kind == "array" or not is_table(source)):
        data = read(source, replace(options, group=None), progress=progress)
        return replace(data, groups=groups_from_file(options.group, len(data)))
    if isinstance(source, str | os.PathLike):
        try:
            if isinstance(source, os.PathLike) and os.path.exists(source):
                return _from_path(Path(source), options, like, progress)
            return _from_name(os.fspath(source), options, like, progress)
        except OSError as error:
            raise InputError(
                f"cannot read {error.filename or source}: {error.strerror or error}; "
                "check the path and its permissions"
            ) from error
    if isinstance(source, Image.Image):
        source = [source]
    if isinstance(source, Dataset) or holds_pictures(source):
        return _from_dataset(source, options, like, progress)
    pandas = sys.modules.get("pandas")  # not loaded, so not the source's type
    if pandas and isinstance(source, pandas.Series):
        numeric = isinstance(source.dtype, np.dtype) and source.dtype.kind in "biuf"
        plain = numeric and not source.hasnans and (like is None or like.kind != "table")
        source = source.to_numpy() if plain else source.to_frame()
    if pandas and isinstance(source, pandas.DataFrame):
        return _from_table(source, options, like)
    if isinstance(source, Tensor | list | tuple | int | float) or hasattr(source, "__array__"):
        return _from_array(as_numpy(source), None, options, like)
    fix = "its .dataset" if hasattr(source, "dataset") else "a path, array, DataFrame or Dataset"
    raise InputError(f"cannot read data from a {type(source).__name__}; give {fix}")


def read_again(source: Any, options: ReadOptions, saved: Encoding, progress: bool = False) -> Data:
    """A run's own data, with every choice that the reader made when the run began."""
    if isinstance(saved, ImageEncoding):
        resized = saved.form.size != saved.form.source_size
        options = replace(
            options, size=show(saved.form.size) if resized else OWN_SIZE, kind="image"
        )
    return read(source, options, saved if saved.kind == "table" else None, progress)


def is_table(source: Any) -> bool:
    """Whether `source` is a DataFrame or names a table file."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in TABLE_SUFFIXES
    return hasattr(source, "columns")


def restore_encoding(kind: str, state: dict[str, Any]) -> Encoding:
    """The encoding whose `kind` and `state()` these are."""
    if kind == "table":
        from gan_ratio.data.tables.encoding import TableEncoding

        return TableEncoding.from_state(state)
    return (ImageEncoding if kind == "image" else ArrayEncoding).from_state(state)


def _from_name(text: str, options: ReadOptions, like: Any, progress: bool) -> Data:
    path, name = Path(text).expanduser(), re.sub(r"[-_ ]", "", text.lower())
    # A folder with a toy's name is far more likely to be a run on that toy than data.
    if (name in toys.TOYS or name in toys.ALIASES) and not path.is_file():
        data = _from_array(*toys.toy(name), options, like)
        hidden = (f"Read the toy {text}; write ./{text} for the folder of that name.",)
        return replace(data, notes=hidden + data.notes) if path.exists() else data
    if text and path.exists():
        return _from_path(path, options, like, progress)
    if name in downloads.NAMES:
        return _from_array(*downloads.download(name), options, like)
    known = [*toys.TOYS, *downloads.SETS]
    beside = [str(path.with_name(file)) for file in _beside(path)]
    nearest = beside or difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"give a path or {', '.join(known)}"
    raise InputError(f"no file, folder or data set named {text!r}; {hint}")


def _beside(path: Path) -> list[str]:
    names = os.listdir(path.parent) if path.name and path.parent.is_dir() else []
    return difflib.get_close_matches(path.name, names, n=1, cutoff=0.8)


def _from_path(path: Path, options: ReadOptions, like: Any, progress: bool) -> Data:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in (".zip", *IMAGE_SUFFIXES):
        return read_files(path, options, layout.form_of(like), progress)
    if suffix in TABLE_SUFFIXES:
        return _from_table(path, options, like)
    if suffix == ".npy":
        return _from_array(array_files.read_npy(path), None, options, like)
    if suffix == ".npz":
        return _from_npz(path, options, like)
    if array_files.IDX_NAME.search(path.name):
        beside = array_files.idx_labels(path) if options.label in OWN_LABELS else None
        labels = array_files.read_idx(beside) if beside else None
        return _from_array(array_files.read_idx(path), labels, options, like)
    raise InputError(
        f"{path} is not of a type that can be read; give .npy, .npz, IDX, a folder or zip of "
        f"images, or a table ({', '.join(TABLE_SUFFIXES)})"
    )


def _from_npz(path: Path, options: ReadOptions, like: Any) -> Data:
    shapes = array_files.npz_shapes(path)
    # The key was chosen for the first data; a second file with one array needs none.
    asked = None if like is not None and len(shapes) == 1 else options.npz_key
    key = array_files.data_key(path, shapes, asked, options.label)
    label = array_files.label_key(shapes, key) if options.label == "auto" else options.label
    labels = None
    if label is not None and label in shapes:
        labels, options = array_files.read_npz(path, label), replace(options, label="auto")
    data = _from_array(array_files.read_npz(path, key), labels, options, like)
    note = f"Read {key!r} of the {len(shapes)} arrays in {path.name}; --npz-key chooses another."
    return replace(data, notes=(note, *data.notes)) if len(shapes) > 1 and not asked else data


def _from_dataset(dataset: Any, options: ReadOptions, like: Any, progress: bool) -> Data:
    with own_randomness():
        items = Items(dataset, progress)
        if isinstance(items.first, Image.Image):
            return read_pictures(items, options, layout.form_of(like))
        values = items.stack()
    return _from_array(values, items.labels() if options.label else None, options, like)


def _from_table(source: Any, options: ReadOptions, like: Any) -> Data:
    from gan_ratio.data.tables.reader import read_table

    kind = options.kind if like is None else like.kind
    if kind == "image":
        raise InputError("this is a table, but images are expected; give a folder or an array")
    if kind != "array":
        return read_table(source, options, options.label, like)
    notes: tuple[str, ...] = ()
    if isinstance(source, Path):
        table = read_table(source, options, None, None)
        source, notes = table.values, table.notes
    for name, column in source.items():
        if column.dtype.kind not in "biuf" or column.hasnans:
            raise InputError(
                f"column {name!r} has text or missing cells, but plain numbers are expected; "
                "drop it, or give all the data as tables"
            )
    values = np.column_stack([column.to_numpy() for _, column in source.items()] or [[]])
    shape = getattr(like, "item_shape", ())
    if len(shape) > 1 and values.shape[1] == np.prod(shape):  # flattened, as `write` saves it
        values = values.reshape(-1, *shape)
    data = _from_array(values, None, options, like)
    return replace(data, notes=notes + data.notes)


def _from_array(
    values: np.ndarray, labels: np.ndarray | None, options: ReadOptions, like: Any
) -> Data:
    check_numbers(values)
    if like is not None and like.kind == "table":
        return _from_table(_name_columns(values, like), options, like)
    data: Data
    if like.kind == "image" if like is not None else layout.is_pictures(values, options):
        data = read_pixels(values, options, layout.form_of(like))
    else:
        if like is not None:
            layout.refuse_mixed(values, options, like.dtype)
        rows = as_rows(values, getattr(like, "item_shape", None))
        data = ArrayData(values=rows, notes=layout.doubts(rows, options) if like is None else ())
    return replace(data, labels=choose_labels(options.label, labels, len(data)))


def _name_columns(values: np.ndarray, like: Data | Encoding) -> Any:
    import pandas as pd

    if isinstance(like, Data) and values.ndim in (1, 2):
        rows = as_rows(values, (len(like.values.columns),))
        return pd.DataFrame(rows, columns=like.values.columns)
    raise InputError("this is an array, but a table is expected; give a DataFrame or a table file")
