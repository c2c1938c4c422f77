"""`compare`: the divergence between any two data sets."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gan_ratio.core import files
from gan_ratio.core.devices import find_device
from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.core.randomness import seeded
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read
from gan_ratio.measure.evidence import gather_evidence, with_columns
from gan_ratio.measure.space import Encoder, Space
from gan_ratio.measure.yardsticks import check_yardsticks, measure_yardsticks
from gan_ratio.ratio.critics.families import CriticChoice
from gan_ratio.ratio.measure import Comparison, measure
from gan_ratio.report.page import comparison_page


def compare(
    p: Any,
    q: Any,
    *,
    seed: int = 0,
    critic: CriticChoice = "auto",
    features: Encoder | None = None,
    yardsticks: Sequence[str] = (),
    report: str | os.PathLike | None = None,
    show_rows: bool = False,
    device: str = "auto",
    say: Callable[[str], object] = lambda text: None,
    **reading: Any,
) -> Comparison:
    """KL(p||q), KL(q||p) and JS from samples: paths, arrays, tensors, DataFrames or Datasets.

    Args:
        critic: "auto", a family's name, a function from rows to basis features, or a module.
        features: an encoder in whose output to measure.
        yardsticks: any of "fid", "kid", "dinov2" and "frechet", to compute as well.
        report: where to write an HTML page. It shows a table's rows only with `show_rows`.
        say: is told what was read.
        reading: the fields of `ReadOptions`.
    """
    seed = int(seed) % 2**63
    options, where = build(ReadOptions, reading), find_device(device)
    if options.label is not None:
        raise InputError(
            "compare takes no label; a table's class column is compared like any other"
        )
    if report:
        files.refuse_inputs(Path(report), [p, q])
    real = read(p, options)
    fake = read(q, options, like=real)
    if (wider := real.widened_for(fake)) is not real:  # colour that only q has is a difference
        real, fake = wider, read(q, options, like=wider)
    for name, side in (("p", real), ("q", fake)):
        say("\n".join([f"{name}: {side.describe()}", *side.notes]))
    check_yardsticks(yardsticks, real.kind)
    space = Space(
        real,
        real.shared_encoding(fake),
        options,
        features,
        p.device if torch.is_tensor(p) else None,
    )
    with seeded(seed, where):
        x_p, x_q = space.of(real.values), space.of(fake.values)
        result = measure(x_p, x_q, critic, seed, device=where)
        extra = measure_yardsticks(yardsticks, real.values, fake.values, x_p, x_q, where)
    result = replace(result, to_features=space, space=space.name, yardsticks=extra)
    result = with_columns(result, real, fake, space)
    if report:
        evidence = gather_evidence(result, real, fake, space, np.arange(len(real)), show_rows)
        names = [
            Path(s).name if isinstance(s, str | os.PathLike) else n for s, n in ((p, "p"), (q, "q"))
        ]
        page = comparison_page(names, result, evidence, real if show_rows else None)
        Path(report).parent.mkdir(parents=True, exist_ok=True)
        files.write(Path(report), page.encode())
    return result
