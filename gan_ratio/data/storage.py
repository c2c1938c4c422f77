"""Arrays that may not fit in memory: where they live, and passes over them in chunks."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from gan_ratio.core.errors import InputError

IN_MEMORY_BYTES = 64 << 20
CHUNK_VALUES = 1 << 20
MAX_UNPACKED_BYTES = 500 * 10**9


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array to be filled; a large one maps a temporary file that vanishes with the process."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= IN_MEMORY_BYTES:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    # Writing to a map on a full disk kills the process with no message.
    if size > shutil.disk_usage(folder).free:
        raise InputError(
            f"the data needs {size / 1e9:,.1f} GB in {folder}, more than is free; "
            "point TMPDIR at a larger disk, or use less data"
        )
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype=dtype, mode="w+", shape=shape)


def check_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 1e9:,.0f} GB, past the limit of "
            f"{MAX_UNPACKED_BYTES / 1e9:,.0f} GB; use a part of it"
        )


def chunks(values: np.ndarray, n: int | None = None) -> Iterator[slice]:
    """Slices of the first n rows, each small enough to convert in memory."""
    step = max(1, CHUNK_VALUES // max(1, math.prod(values.shape[1:])))
    n = len(values) if n is None else n
    return (slice(start, min(start + step, n)) for start in range(0, n, step))


def hash_rows(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """One uint64 for each row of each block."""
    digests = bytearray()
    for block in blocks:
        for row in np.ascontiguousarray(block).reshape(len(block), -1):
            digests += blake2b(row.data, digest_size=8).digest()
    return np.frombuffer(digests, "<u8")


def write_npy(batches: Iterable[np.ndarray], n: int, out: Path) -> None:
    """Write n rows, holding one batch at a time."""
    with out.open("wb") as file:
        for batch in batches:
            if file.tell() == 0:
                header = {"descr": batch.dtype.str, "shape": (n, *batch.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header | {"fortran_order": False})
            file.write(batch.tobytes())
