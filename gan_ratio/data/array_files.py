"""Reading .npy, .npz and IDX files, without unpickling and without holding a large one."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.data import storage

IDX_NAME = re.compile(r"(idx\d?(-\w+)?|ubyte)(\.gz)?$", re.IGNORECASE)
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
DATA_KEYS = ("x", "images", "data", "samples", "x_train", "train_images")
LABEL_KEYS = ("y", "labels", "label", "targets", "target", "arr_1")


@contextmanager
def _reading(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        ValueError,
        EOFError,
        gzip.BadGzipFile,
        struct.error,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is cut short or is not {form} file ({str(error).splitlines()[0]}); "
            "save or download it again"
        ) from error


def _npy_header(file: Any, path: Path) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, fortran, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled Python objects, which are never loaded; "
            "save one numeric array whose rows all have the same shape"
        )
    return shape, fortran, dtype


def _fill(file: Any, shape: tuple[int, ...], dtype: np.dtype, path: Path) -> np.ndarray:
    storage.check_unpacked(path, math.prod(shape) * dtype.itemsize)
    flat = storage.allocate((math.prod(shape),), dtype)
    for part in storage.chunks(flat):
        block = file.read(flat[part].nbytes)
        if len(block) < flat[part].nbytes:
            raise EOFError("the data ends early")
        flat[part] = np.frombuffer(block, dtype)
    file.read(1)  # reaching the end makes gzip verify its checksum
    return flat.reshape(shape)


def read_npy(path: Path) -> np.ndarray:
    with _reading(path, "a .npy"):
        with path.open("rb") as file:
            _npy_header(file, path)
        mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    return mapped if mapped.nbytes > storage.IN_MEMORY_BYTES else np.array(mapped)


def npz_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The shape of each array; none for pickled ones, which matter only if they are chosen."""
    shapes: dict[str, tuple[int, ...]] = {}
    with _reading(path, "a .npz"), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    try:
                        shapes[name[:-4]] = _npy_header(file, path)[0]
                    except InputError:
                        shapes[name[:-4]] = ()
    if not shapes:
        raise InputError(f"{path} holds no arrays; save one with numpy.savez")
    return shapes


def read_npz(path: Path, key: str) -> np.ndarray:
    with (
        _reading(path, "a .npz"),
        zipfile.ZipFile(path) as archive,
        archive.open(f"{key}.npy") as file,
    ):
        shape, fortran, dtype = _npy_header(file, path)
        values = _fill(file, shape[::-1] if fortran else shape, dtype, path)
    return values.T if fortran else values


def data_key(
    path: Path, shapes: dict[str, tuple[int, ...]], key: str | None, label: str | None
) -> str:
    """The key asked for, else one with a usual name, else the one array with the most axes."""
    if key is not None:
        if key not in shapes:
            raise unknown(f"array in {path}:", key, shapes)
        return key
    keys = [name for name in shapes if name != label] or list(shapes)
    most = max(len(shapes[name]) for name in keys)
    usual = [name for name in keys if name.lower() in DATA_KEYS]
    found = usual or [name for name in keys if len(shapes[name]) == most]
    if len(found) > 1:
        raise InputError(f"{path} holds {', '.join(found[:20])}; choose one with --npz-key")
    return found[0]


def label_key(shapes: dict[str, tuple[int, ...]], key: str) -> str | None:
    """The key whose name marks it as the labels of `key`."""
    paired = re.sub(r"^x(?=_)", "y", key.lower()).replace("images", "labels")
    others = {name.lower(): name for name in shapes if name != key}
    return next((others[name] for name in (paired, *LABEL_KEYS) if name in others), None)


def read_idx(path: Path) -> np.ndarray:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with _reading(path, "an IDX"), opener(path, "rb") as file:
        zero, code, ndim = struct.unpack(">HBB", file.read(4))
        if zero or code not in IDX_TYPES:
            raise ValueError("its header is wrong")
        shape = struct.unpack(f">{ndim}I", file.read(4 * ndim))
        return _fill(file, shape, np.dtype(IDX_TYPES[code]), path)


def idx_labels(path: Path) -> Path | None:
    """The labels file beside an IDX file of images, named as MNIST's are."""
    name = re.sub(r"idx\d", "idx1", path.name.replace("images", "labels")).removesuffix(".gz")
    siblings = (path.with_name(name), path.with_name(f"{name}.gz"))
    return next((file for file in siblings if file != path and file.is_file()), None)
