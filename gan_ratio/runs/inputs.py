"""All that a run reads: its data, any condition, and any separate held-out data."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Data
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.pairing import paired, read_given
from gan_ratio.data.read import read, read_again
from gan_ratio.ratio.related import related_groups
from gan_ratio.runs.classes import is_file_of_labels, labelled
from gan_ratio.runs.record import Record
from gan_ratio.runs.settings import Settings
from gan_ratio.runs.split import Split, separately_held_out, share_held_out

_SEARCHED = 2**24  # numbers at the start of the data, in which related rows are looked for


@dataclass(frozen=True)
class Source:
    """One data set, with its condition if it has one."""

    data: Data
    given: Data | None = None

    @cached_property
    def hashes(self) -> np.ndarray:
        """Of the data alone, so that one picture under two conditions is held out under both."""
        return self.data.row_hashes()


def fingerprint(main: Source, separate: Source | None = None) -> str:
    """Tells whether a run is being given the data that it began with."""
    digest = hashlib.blake2b(main.hashes.tobytes(), digest_size=16)
    if main.data.labels is not None:
        digest.update(main.data.labels.astype(str).tobytes())
    if separate:
        digest.update(separate.hashes.tobytes())
    for source in (main, separate):
        if source and source.given is not None:
            digest.update(source.given.row_hashes().tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Inputs:
    main: Source
    held: Source  # what the split's rows are rows of: `main`, or the separate data
    split: Split
    fingerprint: str
    source: str | None  # the data's path or name, if it has one
    in_python: bool

    @cached_property
    def training(self) -> np.ndarray:
        return self.split.training(len(self.main.data))


def read_inputs(
    source: Any,
    objects: dict[str, Any],
    settings: Settings,
    saved: Record | None,
    say: Callable[[str], None],
    progress: bool,
) -> Inputs:
    """`objects` holds any settings that were given as arrays, and not as paths."""
    named = vars(settings) | objects
    options = settings.part(ReadOptions)

    def complete(title: str, data: Data, label: Any, condition: Any, like: Any) -> Source:
        say("\n".join([title + data.describe(), *data.notes]))
        if not isinstance(label, str | None):
            data = labelled(data, label)
        if condition is None:
            return Source(data)
        if data.labels is not None:
            raise InputError("give label or given, not both; put the class in the condition")
        given = paired(data, read_given(condition, progress, like))
        say("\n".join([f"Given: {given.describe()}", *given.notes]))
        return Source(data, given)

    if saved:
        data = read_again(source, options, saved.encoding, progress)
    else:
        data = read(source, options, progress=progress)
    main = complete("", data, named["label"], named["given"], saved and saved.given_encoding)
    main = replace(main, data=_with_groups(main.data, objects.get("groups"), say))

    share, other, separate = *_share_or_data(named["held_out"]), None
    label, condition = _held_out_label(named, other), named["held_out_given"]
    if (condition is not None) != (other is not None and main.given is not None):
        raise InputError(
            "separate held-out data needs its own condition if the data has one, and only then; "
            "give --given, --held-out and --held-out-given together"
        )
    if other is not None:
        options = replace(options, label=label if isinstance(label, str) else None)
        more = read(other, options, like=main.data, progress=progress)
        separate = complete("Held out: ", more, label, condition, main.given)

    mark = fingerprint(main, separate)
    if saved and mark != saved.fingerprint:
        raise InputError(
            "cannot resume, since the data has changed; give the same data, or start a new run "
            "from this one's weights with init_from"
        )
    if saved and saved.split:
        split = saved.split
    elif separate:
        split = separately_held_out(main.data, main.hashes, separate.data, separate.hashes)
    else:
        split = share_held_out(main.data, main.hashes, share)
    say(split.describe(len(main.data)))
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    return Inputs(main, separate or main, split, mark, name, name is None or bool(objects))


def _share_or_data(held_out: Any) -> tuple[float | None, Any]:
    if not isinstance(held_out, str | float | int):
        return None, held_out
    try:
        return float(held_out), None
    except ValueError:
        return None, held_out


def _held_out_label(named: dict[str, Any], other: Any) -> Any:
    label, own = named["label"], named["held_out_label"]
    if own is not None and (other is None or label is None):
        raise InputError("held_out_label is for the separate data of a run with label; drop it")
    belongs_to_the_data = is_file_of_labels(label) or not isinstance(label, str | None)
    if own is None and other is not None and belongs_to_the_data:
        raise InputError(
            "the labels belong to the training data, so the held-out data needs its own; "
            "give --held-out-label"
        )
    return label if own is None else own


def _with_groups(data: Data, groups: Any, say: Callable[[str], None]) -> Data:
    """Those that the user gave, or the reader found, or else stretches of related neighbours."""
    if groups is not None:
        if np.shape(groups) != (len(data),):
            raise InputError(
                f"groups has shape {np.shape(groups)}; give one for each of {len(data):,} items"
            )
        names = np.asarray(groups).astype(str)
        return replace(data, groups=np.unique(names, return_inverse=True)[1])
    if data.groups is not None:
        return data
    size = int(np.prod(data.values.shape[1:]))
    start = data.subset(np.arange(min(len(data), 50_000, max(_SEARCHED // size, 200))))
    found = related_groups(start.shared_encoding(start).features(start.values))
    if found is None:
        return data
    say("Items depend on their neighbours in the data, so they are held out in whole stretches.")
    length = len(found) / len(np.unique(found))
    rest = found.max() + 1 + np.arange(len(data) - len(found)) // length
    return replace(data, groups=np.r_[found, rest].astype(np.int64))
