"""From held-out logits to divergences, with their intervals, bounds and status.

    KL(p||q) = E_p[g]          KL(q||p) is the same with the sides swapped
    JS       = E_p[log 2 s(g)] / 2 + E_q[log 2 s(-g)] / 2,  s the logistic function

A calibrated critic that has missed something reads low, never high. So intervals are sampling
noise on both sides, plus allowances above for the critic's noise and for extrapolation. Their
sizes stand in allowances.py.
"""

import math

import numpy as np
from scipy.special import expit
from scipy.stats import gamma, norm

from gan_ratio.ratio import allowances as allow
from gan_ratio.ratio.allowances import Z as Z
from gan_ratio.ratio.crossfit import HeldOut
from gan_ratio.ratio.estimate import Estimate
from gan_ratio.ratio.folds import influence_of_means, standard_error
from gan_ratio.ratio.plugin import js_terms
from gan_ratio.ratio.stack import PRIOR


def kl(held: HeldOut, slack: float = 0.0) -> Estimate:
    """KL(p||q) from a calibrated critic. `slack`: the share of it that a weak critic may miss."""
    g, y = _floored(held), held.y
    noise = float(held.noise[y].mean())
    mean = float(g[y].mean())
    error = Z * standard_error(_influence(g, y), held.record)
    above = math.hypot(error, _unseen(held)) + _still_to_learn(mean, noise) + _floor(held)
    high = max(mean + above + slack * max(mean, 0), faintest(held))
    gain = allow.NOISE_GAIN * np.minimum(held.noise[y], allow.WILD_NOISE).mean()
    return _interval(_raised(mean, gain), mean - error, high)


def kl_of_normals(held: HeldOut, moment_error: float) -> Estimate:
    """KL(p||q) from the Gaussian critic as it is, whose noise adds no bias."""
    mean, influence = influence_of_means(held.g * held.y, held.y)
    copies = math.sqrt((~held.y).sum() / len(np.unique(held.record[~held.y])))
    error = Z * math.hypot(standard_error(influence, held.record), copies * moment_error)
    noise = min(float(held.noise[held.y].mean()), error)
    return _interval(mean, mean - error, max(mean + error + noise + _floor(held), faintest(held)))


def kl_lower_bound(held: HeldOut) -> float:
    """A 95% bound that holds for any critic: KL >= E_p[f] - log E_q[exp f], with f a clipped g.

    E_q is taken at its upper limit, which allows for one more sample at the clip (the gamma
    interval of Fay and Feuer). So no bound exceeds about log n. The two terms' errors add in
    quadrature, at the 97.5% level, and that margin pays for trying several clips.
    """
    g, y = _floored(held), held.y
    _, record, copies = np.unique(held.record[~y], return_inverse=True, return_counts=True)
    n_q, bounds = (~y).sum(), [0.0]
    for clip in np.unique(np.quantile(g[y], [0.05, 0.25, 0.5, 0.75, 0.9, 0.99])):
        f = np.clip(g - clip, -2 * math.log(len(g)), 0)
        mean, influence = influence_of_means(f * y, y)
        weights = np.append(np.bincount(record, np.exp(f[~y])), copies.mean()) / n_q
        total, variance = weights.sum(), np.square(weights).sum()
        upper = gamma.ppf(norm.cdf(Z), total**2 / variance, scale=variance / total)
        error = math.hypot(Z * standard_error(influence, held.record), math.log(upper / total))
        bounds.append(mean - math.log(total) - error)
    return max(bounds)


def beyond(held: HeldOut, rank: int = 1) -> float:
    """The share of p's samples whose g exceeds that of all but `rank - 1` of q's."""
    g_q = np.sort(held.g[~held.y])
    return float((held.g[held.y] > g_q[-min(rank, len(g_q))]).mean())


def _tail_weight(held: HeldOut) -> float:
    """p's mass beyond q's last sample, over its mass between two of q's last ten.

    It is 1 where the ratio levels off, a few in a smooth tail, and large across a gap.
    """
    n_p = held.y.sum()
    return float(9 * beyond(held) * n_p / ((beyond(held, 10) - beyond(held)) * n_p + 1))


def _unseen(held: HeldOut) -> float:
    """What the KL may gain beyond q's last sample, where g is a guess."""
    excess = max(beyond(held) - allow.TRACELESS_ROWS / (~held.y).sum(), 0)
    return excess * max(allow.NATS_BEYOND, _tail_weight(held))


def out_of_reach(held: HeldOut, parametric: bool) -> bool:
    """Whether KL(p||q) rests on places where q has no samples, so that it may be anything."""
    if parametric:
        return beyond(held) > allow.MOST_BEYOND
    extrapolated = np.maximum(held.g[held.y] - held.g[~held.y].max(), 0).mean()
    apart = beyond(held) * held.y.sum() >= allow.GAP_ROWS and _tail_weight(held) > allow.GAP_DENSITY
    return bool(
        apart
        or beyond(held, 10) > allow.MOST_BEYOND
        or max(_unseen(held), extrapolated) > allow.MOST_GUESSED
    )


def js(held: HeldOut, slack: float = 0.0) -> Estimate:
    mean, error = js_as_seen(held)
    noise = js_noise(held)
    high = mean + Z * error + _still_to_learn(mean, noise) + slack * max(mean, 0) + _floor(held)
    high = max(high, faintest(held) / 4)
    low = min(mean - Z * error, math.log(2) - _floor(held))
    return _interval(_raised(mean, allow.NOISE_GAIN * noise), low, high, most=math.log(2))


def js_noise(held: HeldOut) -> float:
    """`noise`, weighed by how much JS feels a change of g at each row."""
    return influence_of_means(expit(held.g) * expit(-held.g) * held.noise / 2, held.y)[0]


def js_as_seen(held: HeldOut) -> tuple[float, float]:
    """The JS that this critic shows, which is at most the true one, and its standard error."""
    g = np.where(held.y, _floored(held), _floored(held.swapped()))
    mean, influence = influence_of_means(js_terms(g), held.y)
    return mean, standard_error(influence, held.record)


def js_lower_bound(held: HeldOut) -> float:
    mean, error = js_as_seen(held)
    return mean - max(allow.Z_ONE_SIDED * error, _floor(held))


def p_value(held: HeldOut) -> float:
    """For p = q, against g being higher on p's rows."""
    score = np.tanh(held.g / 2)
    if np.ptp(score) == 0:
        return 1.0
    score = score - score.mean()
    influence = np.where(held.y, score / held.y.sum(), -score / (~held.y).sum())
    error = math.sqrt(allow.SHARED_FOLDS) * standard_error(influence, held.record)
    return float(norm.sf(influence.sum() / error)) if error else 1.0


def _floored(held: HeldOut) -> np.ndarray:
    """A true g is below -t on at most exp(-t) of p, so a far lower one is the critic's mistake."""
    return np.maximum(held.g, -math.log(held.y.sum()) - 1)


def _floor(held: HeldOut) -> float:
    """A difference this small may leave no trace in the samples."""
    return allow.TRACELESS_ROWS / min(
        len(np.unique(held.record[side])) for side in (held.y, ~held.y)
    )


def faintest(held: HeldOut) -> float:
    """A critic may find nothing of a KL this small, so no interval ends below it."""
    return allow.FAINTEST_ROWS / allow.TRACELESS_ROWS * _floor(held)


def _influence(g: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's share of the error in E_p[g]: directly, and through the fitted critic."""
    basis = np.column_stack([np.ones(len(g)), g, np.maximum(g - np.median(g[y]), 0)])
    mu = expit(g + np.log(y.sum() / (~y).sum()))
    curvature = (basis.T * (mu * (1 - mu))) @ basis + PRIOR / 10 * np.eye(3)
    through_fit = (y - mu) * (basis @ np.linalg.solve(curvature, basis[y].mean(0)))
    terms = np.where(y, g + through_fit * y.sum(), through_fit * (~y).sum())
    return influence_of_means(terms, y)[1]


def _raised(seen: float, gain: float) -> float:
    """Noise hides a part of what is found. Where nothing is, there is nothing to give back."""
    return seen + min(gain, max(seen, 0) / 2)


def _still_to_learn(seen: float, noise: float) -> float:
    """How much more than `seen` a critic with this noise might find from endless rows."""
    early = allow.NOISE_REACH * noise * noise / (allow.EARLY_SHARE * max(seen, 1e-9))
    return allow.NOISE_REACH * noise + min(early, allow.EARLY_MOST * max(seen, 0))


def _interval(value: float, low: float, high: float, most: float = math.inf) -> Estimate:
    high -= min(value, 0)  # the truth is never negative, so the interval moves up whole
    value, low, high = np.clip([value, low, high], 0, most).tolist()
    return Estimate(value, low, high)
