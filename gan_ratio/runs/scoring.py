"""Read further data as a run read its own, with the classes or condition that each item needs."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.data.base import Data
from gan_ratio.data.labels import choose_labels
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.pairing import paired, read_given
from gan_ratio.data.read import read
from gan_ratio.measure.profiles import profile_of
from gan_ratio.runs.classes import is_file_of_labels
from gan_ratio.runs.inputs import Source, fingerprint
from gan_ratio.runs.record import Record
from gan_ratio.runs.sampler import Given


def read_like(record: Record, source: Any, reading: dict[str, Any], labelled: bool = True) -> Data:
    """`reading` overrides the run's own options. With `labelled`, the items' classes come too."""
    if isinstance(source, Data):
        return source
    options = build(ReadOptions, vars(record.settings.part(ReadOptions)) | reading)
    if profile_of(record.encoding.kind).columns:  # a table holds its own labels
        return read(source, options, like=record.encoding)
    trained_with = "label" not in reading and is_file_of_labels(options.label)
    if labelled and not trained_with:
        return read(source, options, like=record.encoding)
    data = read(source, replace(options, label=None), like=record.encoding)
    return _if_trained_on(record, data) if labelled else data


def _if_trained_on(record: Record, data: Data) -> Data:
    """The run's file of labels goes with the run's own data, and with no other of that length."""
    try:
        same = replace(data, labels=choose_labels(record.settings.label, None, len(data)))
    except InputError:
        return data
    return same if fingerprint(Source(same)) == record.fingerprint else data


def codes_for(record: Record, label: Any, n: int) -> Tensor | None:
    """One class code for all n items, or one for each."""
    if label is None:
        return None
    if record.classes is None:
        raise InputError("the run has no classes; train with label to make it conditional")
    codes = record.classes.codes(label)
    if len(codes) not in (1, n):
        raise InputError(f"there are {len(codes)} labels for {n} items; give one, or one each")
    return codes


def condition_for(record: Record, given: Any) -> Data | None:
    if record.given_encoding is None:
        if given is not None:
            raise InputError("the run has no condition; train with given to give it one")
        return None
    if given is None:
        raise InputError("the run has a condition, so pass --given (in Python, given=) with it")
    return read_given(given, like=record.given_encoding)


def given_for(record: Record, data: Data, label: Any, given: Any) -> Given:
    """What the ratio needs to know of each item."""
    codes = codes_for(record, data.labels if label is None else label, len(data))
    if (condition := condition_for(record, given)) is not None:
        return paired(data, condition)
    if record.classes and codes is None:
        raise InputError(
            "the run is conditional, and this data needs labels of its own; give --label a file "
            "of them (in Python, label= takes each item's class)"
        )
    return None if codes is None else codes[torch.arange(len(data)) % len(codes)]
