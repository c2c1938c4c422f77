"""A run's readings as plain records, and what can be concluded from their trend."""

import math
from collections.abc import Sequence
from typing import Any

from gan_ratio.ratio.divergences import Z, js_as_seen
from gan_ratio.ratio.doubts import ENOUGH
from gan_ratio.ratio.estimate import DIVERGENCES
from gan_ratio.ratio.measure import Comparison

# Primitives only, so that it can live in a checkpoint.
Reading = dict[str, Any]
_CRITIC_NOISE = 0.02  # quick critics differ by this much even where sampling noise is nil
SATURATED = 0.62  # JS near its ceiling of log 2 cannot tell better from worse


def as_reading(result: Comparison, step: int) -> Reading:
    seen, error = js_as_seen(result.fit.held_out)
    extras = {"step": step, "samples": result.samples, "js_seen": seen, "js_error": error}
    return result.to_dict() | extras


def scalars(reading: Reading) -> dict[str, float]:
    """By the tags that they are logged under."""
    tagged = {tag: value for tag, value in reading.items() if "/" in tag}
    for name in DIVERGENCES:
        estimate = reading[name]
        bound = estimate["status"] == "lower_bound"
        tagged |= {
            f"{name}/probe": estimate["value"],
            f"probe_interval/{name}_low": estimate["low"],
            f"probe_interval/{name}_high": estimate["value"] if bound else estimate["high"],
            f"probe_is_lower_bound/{name}": float(bound),
        }
    checks = reading["diagnostics"] | {k: reading[k] for k in ("p_value", "covered", "plausible")}
    return tagged | {f"probe_checks/{name}": value for name, value in checks.items()}


def informative(reading: Reading) -> bool:
    """Whether it may stop a run, pick a generator or count as converged."""
    return bool(reading["samples"] >= ENOUGH and reading["js_seen"] < SATURATED)


def clearly_better(a: Reading, b: Reading) -> bool:
    """Whether a's interval for JS lies wholly below b's."""
    gap = max(Z * (a["js_error"] + b["js_error"]), _CRITIC_NOISE)
    return informative(a) and bool(a["js_seen"] + gap < b["js_seen"])


def plateau(readings: Sequence[Reading], patience: int) -> bool:
    """Whether the last `patience` readings show no gain on the best of those before them."""
    before = [reading for reading in readings[:-patience] if informative(reading)]
    recent = readings[-patience:]
    if not before or not all(map(informative, recent)):
        return False
    best, latest = (min(each, key=lambda r: r["js_seen"]) for each in (before, recent))
    # Well inside the intervals, since stopping too soon costs more than stopping too late.
    noise = max(math.hypot(best["js_error"], latest["js_error"]) / 2, 0.5 / best["samples"])
    return bool(latest["js_seen"] > best["js_seen"] - noise)
