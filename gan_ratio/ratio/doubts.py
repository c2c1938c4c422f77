"""The checks that a reading must pass to be `ok`. Each gives its reason for failing, or ""."""

import numpy as np

from gan_ratio.ratio import allowances as allow
from gan_ratio.ratio import checks, divergences
from gan_ratio.ratio.allowances import ENOUGH as ENOUGH
from gan_ratio.ratio.crossfit import CrossFit, HeldOut

_RISING = "the reading is still rising with the number of samples; more would reveal more"


def doubt_of_all(x: np.ndarray, samples: int, fit: CrossFit, quick: bool, trusted: bool) -> str:
    """Why the critics may have missed much of the difference.

    x holds all rows. `trusted`: the user chose the Gaussian critic, and both sides are normal.
    """
    held, d = fit.held_out, x.shape[1]
    if x.ndim == 4:
        return "on raw images a critic sees only part of any difference"
    if samples < ENOUGH:
        return f"{samples} independent samples are too few to find every difference; give {ENOUGH}"
    if not fit.parametric:
        if d > allow.MOST_COLUMNS or samples < allow.ROWS_A_COLUMN * d:
            return (
                f"a critic cannot find every difference in {d} columns from {samples:,} samples; "
                "compare fewer columns or features, or give more samples"
            )
        if list(fit.critics[0]) == ["gaussian"]:
            return (
                "the samples are not shown to be normal, so the Gaussian critic may see only "
                "part; use the default critics"
            )
    seen, error = divergences.js_as_seen(held)
    if seen + (allow.CLEARLY + 1) * error < -allow.FAINT_JS:
        return "the critic did worse than chance; if rows are related, name their groups"
    if trusted:
        return ""
    if seen - allow.CLEARLY * error < allow.FAINT_JS and _is_sparse(x[fit.rows], held.y):
        return (
            f"little or nothing was found, but {samples:,} samples leave room in {d} columns for "
            "a difference to hide; compare a few columns or features at a time"
        )
    # Tests of normality have already vouched for a quick Gaussian reading.
    if not (quick and fit.parametric) and (
        checks.left_over(x[fit.rows], held, 1500 if quick else 6000) > allow.LEFT_OVER
    ):
        better = "a thorough reading" if quick else "more samples, or the default critics,"
        return f"neighbouring rows show a difference that the critic missed; {better} may see it"
    if _is_rising(held, 4 * divergences.js_noise(held), 4 * seen):  # JS is about KL / 4
        return _RISING
    return ""


def doubt_of_kl(held: HeldOut, parametric: bool, far_outside: float, p: str, q: str) -> str:
    """Why KL(p||q) alone may be far higher. `p` and `q` name the sides."""
    if divergences.out_of_reach(held, parametric):
        return (
            f"{divergences.beyond(held):.1%} of {p} lies where {q} has no samples; more samples of "
            f"{q} would raise the bound, and JS does not depend on them"
        )
    if far_outside > allow.FAR_OUTSIDE:
        return (
            f"some samples of {p} lie far from all of {q}, where the ratio may be anything; "
            "JS does not depend on it"
        )
    noise, kl = held.noise[held.y].mean(), held.g[held.y].mean()
    if _is_rising(held, noise, kl) or noise > allow.RISING_NATS + allow.RISING_NATS_A_NAT * kl:
        return _RISING
    return ""


def _is_sparse(x: np.ndarray, y: np.ndarray) -> bool:
    return checks.filled(min(x[y], x[~y], key=len)) < allow.FILLED


def _is_rising(held: HeldOut, noise: float, found: float) -> bool:
    """Critics that differ this much, for what they found, have only begun to learn."""
    return noise > allow.RISING_SHARE * max(found, 0) + divergences.faintest(held)
