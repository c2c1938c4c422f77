"""The one estimator behind `compare` and the monitor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import CPU
from gan_ratio.ratio import allowances, checks, divergences
from gan_ratio.ratio.copies import copied_share
from gan_ratio.ratio.critics.base import Family
from gan_ratio.ratio.critics.families import CriticChoice, choose_families
from gan_ratio.ratio.critics.gaussian import both_normal, moment_error
from gan_ratio.ratio.crossfit import (
    ALL_PAIRS,
    ONE_PAIR,
    RING,
    THREE_PAIRS,
    CrossFit,
    HeldOut,
    Plan,
    cross_fit,
)
from gan_ratio.ratio.diagnostics import Diagnostics, PrecisionRecall
from gan_ratio.ratio.doubts import doubt_of_all, doubt_of_kl
from gan_ratio.ratio.estimate import DIVERGENCES, Estimate
from gan_ratio.ratio.units import Groups, find_units, group_ids, shared_rows

FEWEST = 20  # distinct samples a side, below which the folds cannot be filled
FEWEST_GROUPS = 10
MOST_COLUMNS = 8192


@dataclass(frozen=True, eq=False)
class Comparison:
    """How p differs from q, in nats. `fit` holds the critics and their held-out logits."""

    kl_forward: Estimate
    kl_reverse: Estimate
    js: Estimate
    p_value: float
    diagnostics: Diagnostics
    precision_recall: PrecisionRecall
    samples: int  # distinct ones, on the smaller side
    fit: CrossFit = field(repr=False)
    to_features: Callable[..., np.ndarray] = field(default=np.asarray, repr=False)
    space: str = "data"  # or the name of the encoder in whose features it was measured
    columns: dict[str, float] = field(default_factory=dict)  # for tables: see `column_importance`
    yardsticks: dict[str, float] = field(default_factory=dict)
    copied: float = 0.0  # the share of q that repeats an item of p, beyond what chance gives
    notes: list[str] = field(default_factory=list)  # lines to tell the user
    in_features: dict[str, Any] | None = None  # for images: "encoder", and an Estimate for each KL

    def log_ratio(self, x: Any, given: Any = None) -> np.ndarray:
        """log p/q at new points, in the same form as p. `given` has their conditions, if any."""
        rows = self.to_features(x) if given is None else self.to_features(x, given)
        return self.fit.log_ratio(rows)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON can hold it."""
        checks = ("mean_ratio", "effective_sample_size", "calibration_error")
        fields = {name: getattr(self, name).to_dict() for name in DIVERGENCES} | {
            "p_value": self.p_value,
            "space": self.space,
            "diagnostics": {name: getattr(self.diagnostics, name) for name in checks},
            "covered": self.precision_recall.covered,
            "plausible": self.precision_recall.plausible,
            "columns": self.columns,
            "yardsticks": self.yardsticks,
            "copied": self.copied,
            "notes": self.notes,
        }
        if self.in_features:
            kls = {name: self.in_features[name].to_dict() for name in ("kl_forward", "kl_reverse")}
            fields["in_features"] = {"encoder": self.in_features["encoder"]} | kls
        return fields


def measure(
    p: np.ndarray,
    q: np.ndarray,
    critic: CriticChoice = "auto",
    seed: int = 0,
    quick: bool = False,
    steps: int | None = None,
    device: torch.device = CPU,
    table: bool = False,
    groups: Groups | None = None,
    families: Mapping[str, Family] | None = None,
    doubt: str = "",
    plan: Plan | None = None,
) -> Comparison:
    """Compare finite float64 rows (N, D), or uint8 images (N, H, W, C).

    `quick` fits fewer critics on fewer rows. `steps` limits a network to one fit of that length,
    and large samples to fewer fits.
    `table`: the rows are a table's, whose thin relations a quick critic cannot be trusted to see.
    `groups`: an id for each row of p and of q. Rows with one id, on either side, are one draw.
    `families` replaces `critic`. `doubt` is a reason for which every reading is a lower bound.
    """
    p, q = _alike(p, q)
    x, y = np.concatenate([p, q]), np.arange(len(p) + len(q)) < len(p)
    if x.ndim == 2 and x.shape[1] > MOST_COLUMNS and not families:
        raise InputError(
            f"{x.shape[1]:,} columns are more than the {MOST_COLUMNS:,} that can be compared; "
            "measure in an encoder's features instead"
        )
    _require(np.arange(len(x)), y, FEWEST, "distinct ones")
    group = shared_rows(p, q) if groups is None else group_ids(groups, y)
    units = find_units(x, y, group)
    if group is None and not units.notes:
        _require(units.together, y, FEWEST, "distinct ones")
    _require(units.together, y, FEWEST_GROUPS, "groups of related rows")
    n_p, n_q = (len(np.unique(units.record[side])) for side in (y, ~y))
    images = x.ndim == 4
    chosen = critic
    if quick and critic == "auto" and not (images or families) and both_normal(p, q):
        chosen = "gaussian"
    plan = plan or _plan(x, quick and chosen != "gaussian", quick or steps is not None)
    families = families or choose_families(chosen, x, quick, steps, device)
    # The caller may be in the middle of an evaluation, or of a mixed-precision step.
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        most = 3000 if quick and chosen != "gaussian" and not images else 200_000
        fit = cross_fit(x, y, units, families, plan, seed, most)

    held = fit.held_out
    trusted = fit.parametric and critic == "gaussian"
    if table and quick and not (fit.parametric or doubt):
        doubt = (
            "a quick critic sees only part of a table's differences; the final reading sees more"
        )
    doubt = doubt or doubt_of_all(x, min(n_p, n_q), fit, quick, trusted)
    slack = allowances.QUICK_SHARE * quick

    def kl(held: HeldOut, p: np.ndarray, q: np.ndarray, names: str) -> Estimate:
        reason = doubt
        if not (reason or trusted):
            # Tests of normality have already looked for outliers.
            far = 0.0 if fit.parametric else checks.far_outside(p, q, 700 if quick else 5000)
            reason = doubt_of_kl(held, fit.parametric, far, *names)
        if reason:
            return Estimate.at_least(divergences.kl_lower_bound(held), reason)
        if fit.parametric:
            return divergences.kl_of_normals(held, moment_error(p, q))
        return divergences.kl(held, slack)

    return Comparison(
        kl(held, p, q, "pq"),
        kl(held.swapped(), q, p, "qp"),
        Estimate.at_least(divergences.js_lower_bound(held), doubt)
        if doubt
        else divergences.js(held, slack),
        divergences.p_value(held),
        Diagnostics.of(held),
        PrecisionRecall.of(held.g[held.y], held.g[~held.y]),
        min(n_p, n_q),
        fit,
        copied=copied_share(x, y, group),
        notes=units.notes,
    )


def _require(unit: np.ndarray, y: np.ndarray, fewest: int, what: str) -> None:
    n_p, n_q = (len(np.unique(unit[side])) for side in (y, ~y))
    if min(n_p, n_q) < fewest:
        raise TooFewSamples(
            f"too few samples: p has {n_p} and q has {n_q} {what}; each needs {fewest}"
        )


def _alike(p: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round both sides of a column to float32 if one has been, or 0.1 would differ from 0.1."""
    if p.ndim != 2 or p.dtype == q.dtype == np.float32:
        return p, q
    with np.errstate(over="ignore"):
        single_p, single_q = p.astype(np.float32), q.astype(np.float32)
    rounded = (single_p == p).all(0) | (single_q == q).all(0)
    rounded &= np.isfinite(single_p).all(0) & np.isfinite(single_q).all(0)
    return np.where(rounded, single_p, p), np.where(rounded, single_q, q)


class TooFewSamples(InputError):
    pass


def _plan(x: np.ndarray, quick: bool, brief: bool) -> Plan:
    if x.ndim == 4:
        return ONE_PAIR if brief else THREE_PAIRS
    if len(x) <= 2500:
        return RING if brief else ALL_PAIRS
    return THREE_PAIRS if quick or (brief and (x.size > 400_000 or len(x) > 12_000)) else RING
