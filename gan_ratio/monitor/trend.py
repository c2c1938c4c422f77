"""What can be concluded from the trend of a run's readings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gan_ratio.measure.readings import Reading, error_of_gap
from gan_ratio.ratio.divergences import Z
from gan_ratio.ratio.doubts import ENOUGH

SATURATED = 0.62  # JS near its ceiling of log 2 cannot tell better from worse
_CRITIC_NOISE = 0.02  # quick critics differ by this much even where sampling noise is nil
_WOBBLE = 0.1  # the share by which a healthy run's KL in features goes up and down


@dataclass(frozen=True)
class Score:
    """The one number of a reading by which models are ranked. Lower is better."""

    name: str  # scores of different names cannot be compared
    value: float
    error: float  # its standard error


def score(reading: Reading) -> Score:
    """The KL in an encoder's features where there is one, or else JS."""
    if features := reading.get("in_features"):
        name = f"KL in the features of {features['encoder']}"
        return Score(name, reading["features_seen"], reading["features_error"])
    return Score("JS", reading["js_seen"], reading["js_error"])


def noise(a: Reading, b: Reading) -> float:
    """The standard error of the difference between the scores of two readings of one probe."""
    if a.get("in_features") and b.get("in_features"):
        return error_of_gap(a, b)
    return math.hypot(score(a).error, score(b).error)


def saturated(reading: Reading) -> bool:
    """Whether its score is at a ceiling. KLs in features have none."""
    return not reading.get("in_features") and reading["js_seen"] >= SATURATED


def informative(reading: Reading) -> bool:
    """Whether it may stop a run, pick a generator or count as converged."""
    return reading["samples"] >= ENOUGH and not saturated(reading)


def alike(readings: Sequence[Reading]) -> list[Reading]:
    """Those scored as the last one is. An encoder can come or go when a run is resumed."""
    return [each for each in readings if score(each).name == score(readings[-1]).name]


def clearly_better(a: Reading, b: Reading) -> bool:
    """Whether a's score is below b's by about as much as would part their intervals."""
    low, high = score(a), score(b)
    wobble = _WOBBLE * low.value if a.get("in_features") else 0
    gap = max(math.sqrt(2) * Z * noise(a, b), _CRITIC_NOISE, wobble)
    return informative(a) and low.name == high.name and low.value + gap < high.value


def plateau(readings: Sequence[Reading], patience: int) -> bool:
    """Whether the last `patience` readings show no gain on the best of those before them."""
    readings = alike(readings)
    before = [reading for reading in readings[:-patience] if informative(reading)]
    recent = readings[-patience:]
    if not before or not all(map(informative, recent)):
        return False
    best, latest = (min(each, key=lambda r: score(r).value) for each in (before, recent))
    # Well inside the intervals, since stopping too soon costs more than stopping too late.
    gain = score(best).value - score(latest).value
    return gain < max(noise(best, latest) / 2, 0.5 / best["samples"])
