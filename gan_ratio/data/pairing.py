"""Conditions: one item for each of the data's, such as the blurred copy of each picture."""

from collections import Counter
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Data, Encoding
from gan_ratio.data.images import layout
from gan_ratio.data.options import OWN_SIZE, ReadOptions
from gan_ratio.data.read import is_table, read


def read_given(source: Any, progress: bool = False, like: Data | Encoding | None = None) -> Data:
    """A condition as numbers, or as images at their own size (with `like`, at that one's)."""
    if like is not None:
        return read(source, like=like, progress=progress)
    if is_table(source):
        return read(source, ReadOptions(kind="array"))
    return read(source, ReadOptions(size=OWN_SIZE), progress=progress)


def paired(data: Data, given: Data) -> Data:
    """The condition's items in the data's order: by file name for folders, else by position."""
    if data.kind == "image" and given.kind == "array" and layout.could_be_pictures(given.values):
        # Alone, a stack of 7x7 grids is in doubt. Beside pictures, it holds small pictures.
        given = read(given.values, ReadOptions(kind="image"))
    if data.kind == given.kind == "image" and data.names and given.names:
        rows = _by_name(data.names, given.names)
        same = (rows == np.arange(len(rows))).all()
        return given if same else given.subset(rows)
    if len(given) != len(data):
        raise InputError(
            f"the data has {len(data):,} items but --given has {len(given):,}; "
            "give one for each, in the same order"
        )
    return given


def _by_name(ours: list[str], theirs: list[str]) -> np.ndarray:
    """Suffixes may differ, so that a.jpg pairs with a.png."""
    if set(ours) != set(theirs):
        ours, theirs = _stems(ours), _stems(theirs)
    places = {name: place for place, name in enumerate(theirs)}
    lonely = {"the data": set(ours) - set(theirs), "--given": set(theirs) - set(ours)}
    if causes := [
        f"{len(names):,} only in {side} ({', '.join(sorted(names)[:5])})"
        for side, names in lonely.items()
        if names
    ]:
        raise InputError(
            f"some images have no partner: {' and '.join(causes)}; "
            "give each pair the same file name, or remove them"
        )
    return np.array([places[name] for name in ours])


def _stems(names: list[str]) -> list[str]:
    """Without suffixes, and without any folder that holds all of them, as a zip's often does."""
    paths = [PurePosixPath(name).with_suffix("").parts for name in names]
    while all(len(parts) > 1 and parts[0] == paths[0][0] for parts in paths):
        paths = [parts[1:] for parts in paths]
    stems = ["/".join(parts) for parts in paths]
    stem, times = Counter(stems).most_common(1)[0]
    if times > 1:
        raise InputError(f"{times} images are named {stem}, so they cannot be paired; keep one")
    return stems
