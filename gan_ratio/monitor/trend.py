"""What can be concluded from the trend of a run's readings."""

import math
from collections.abc import Sequence

from gan_ratio.measure.readings import Reading
from gan_ratio.ratio.divergences import Z
from gan_ratio.ratio.doubts import ENOUGH

_CRITIC_NOISE = 0.02  # quick critics differ by this much even where sampling noise is nil
SATURATED = 0.62  # JS near its ceiling of log 2 cannot tell better from worse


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
