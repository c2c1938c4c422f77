"""The reasons for which an estimate is only a lower bound."""

import numpy as np

from gan_ratio.ratio import divergences
from gan_ratio.ratio.crossfit import CrossFit, HeldOut

ENOUGH = 100  # distinct samples a side, below which a critic that finds nothing proves nothing
_DISAGREE = "critics trained on different parts of the samples disagree; more would reveal more"


def doubt_of_all(x: np.ndarray, samples: int, fit: CrossFit) -> str:
    """Why the critic may have missed much of the difference, if there is a reason."""
    if x.ndim == 4:
        return "on raw images a critic sees only part of any difference"
    if samples < ENOUGH:
        return f"{samples} samples are too few for a critic to find every difference"
    if not fit.parametric and (x.shape[1] > 256 or samples < 5 * x.shape[1]):
        return f"a critic cannot find every difference in {x.shape[1]} columns from these samples"
    if list(fit.critics[0]) == ["gaussian"] and not fit.parametric:
        return "the samples are not shown to be normal, so the Gaussian critic may see only part"
    seen, error = divergences.js_as_seen(fit.held_out)
    if seen < -0.01 - 4 * error:
        return "the critic did worse than chance"
    # In many columns, critics that differ this much have only begun to learn what is there.
    unsettled = fit.held_out.noise.mean() > 0.5 * seen > 1.5 * error
    if unsettled and x.shape[1] > 8 and not fit.parametric:
        return _DISAGREE
    return ""


def doubt_of_kl(held: HeldOut, parametric: bool, p: str, q: str) -> str:
    if divergences.out_of_reach(held, parametric):
        return f"{divergences.beyond(held):.1%} of {p} lies where {q} has no samples"
    if held.noise[held.y].mean() > 0.15 + 0.05 * held.g[held.y].mean():
        return _DISAGREE
    return ""
