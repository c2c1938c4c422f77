"""`compare`: the divergence between any two data sets."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, Unpack

from gan_ratio.core import files
from gan_ratio.core.devices import find_device
from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.data.base import Data
from gan_ratio.data.options import OWN_SIZE, ReadKeywords, ReadOptions
from gan_ratio.data.pairing import paired, read_given
from gan_ratio.data.read import read
from gan_ratio.measure.encoders import EncoderChoice
from gan_ratio.measure.items import Items, grouped
from gan_ratio.measure.method import Method
from gan_ratio.measure.own_features import own_features
from gan_ratio.measure.yardsticks import Yardsticks, unresized, was_resized
from gan_ratio.ratio.critics.families import CriticChoice
from gan_ratio.ratio.measure import Comparison
from gan_ratio.report.page import comparison_page

_MOST_PIXELS = 2**30  # in both sets together, for folders to be read at their own size


def compare(
    p: Any,
    q: Any,
    *,
    given: Any = None,
    groups: tuple[Any, Any] | None = None,
    seed: int = 0,
    critic: CriticChoice = "auto",
    features: Callable[[Any], Any] | None = None,
    encoder: EncoderChoice = "auto",
    yardsticks: Sequence[str] = (),
    report: str | os.PathLike | None = None,
    overwrite: bool = False,
    show_rows: bool = False,
    device: str = "auto",
    say: Callable[[str], object] = lambda text: None,
    **reading: Unpack[ReadKeywords],
) -> Comparison:
    """KL(p||q), KL(q||p) and JS from samples: paths, arrays, tensors, DataFrames or Datasets.

    Args:
        given: a condition c for each item of p and of q, to compare p(x|c) with q(x|c).
        groups: an id for each item of p, and for each of q. Related items share one.
        critic: "auto", a family's name, a function from rows to basis features, or a module.
        features: a function or module in whose output alone to measure.
        encoder: the network that reads images: "auto", a timm name, a folder, a module or "none".
        yardsticks: any of "fid", "kid", "dinov2" and "frechet", to compute as well.
        report: where to write an HTML page. It shows a table's rows only with `show_rows`.
        overwrite: whether the page may replace a file.
        say: is told what was read.
        reading: the fields of `ReadOptions`.
    """
    options, where = build(ReadOptions, reading), find_device(device)
    if options.label is not None:
        raise InputError(
            "compare takes no label; a table's class column is compared like any other"
        )
    if groups is not None and not (isinstance(groups, tuple | list) and len(groups) == 2):
        raise InputError("groups must be a pair: the ids of p's items, and those of q's")
    target = report and files.output(report, overwrite, [p, q, given])
    distances = Yardsticks(yardsticks)
    real, fake = _read_both(p, q, options)
    real, fake = map(grouped, (real, fake), groups or (None, None), strict=True)
    sides = {"p": real, "q": fake}
    if given is not None:
        sides["given"], fake = paired(real, read_given(given)), _in_order_of(real, fake)
    for name, side in sides.items():
        say("\n".join([f"{name}: {side.describe()}", *side.notes]))
    as_given = None
    if distances.names and options.size is None:
        as_given = unresized(p, real, options), unresized(q, fake, options)
    own = own_features(features, p)
    method = Method(critic, own, encoder, distances, int(seed) % 2**63, options)
    measured = method.measure(
        Items(real, sides.get("given")), fake, device=where, as_given=as_given
    )
    if target:
        names = [
            Path(s).name if isinstance(s, str | os.PathLike) else n for s, n in ((p, "p"), (q, "q"))
        ]
        evidence = measured.evidence(rows_of_q=show_rows)
        page = comparison_page(names, measured.comparison, evidence, real if show_rows else None)
        files.write(target, page.encode())
    return measured.comparison


def _read_both(p: Any, q: Any, options: ReadOptions) -> tuple[Any, Any]:
    """In one form, which loses as little of either as it can."""
    real: Any = read(p, options)
    fake: Any = read(q, options, like=real)
    if options.size is None and was_resized(real):
        size = real.form.source_size
        fits = size and size[0] * size[1] * (len(real) + len(fake)) <= _MOST_PIXELS
        if fits and size == fake.form.source_size:  # shrinking would hide noise and blur
            return _read_both(p, q, replace(options, size=OWN_SIZE))
    if (wider := real.widened_for(fake)) is not real:  # colour that only q has is a difference
        return wider, read(q, options, like=wider)
    return real, fake


def _in_order_of(real: Data, fake: Data) -> Data:
    """q's files go with p's of the same name. If the names differ, they go by position."""
    stems = [{PurePosixPath(name).stem for name in side.names or ()} for side in (real, fake)]
    if stems[0] == stems[1] != set():
        return paired(real, fake)
    if len(fake) != len(real):
        raise InputError(
            f"p has {len(real):,} items but q has {len(fake):,}; with a condition, give one of "
            "each for every item of it"
        )
    return fake
