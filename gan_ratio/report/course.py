"""The course that a run's quick readings took. Each claim quotes the readings that show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Literal

from gan_ratio.measure.readings import Reading
from gan_ratio.monitor.trend import alike, clearly_better, noise, saturated, score
from gan_ratio.ratio.divergences import Z
from gan_ratio.ratio.doubts import ENOUGH

SHORT = 500  # steps, in fewer of which a flat curve says nothing of what more would bring
_FEW = 5  # readings, fewer of which cannot show a plateau
_GROSS = 0.2  # nats: a rise that even a small held-out set shows


@dataclass(frozen=True)
class Course:
    """The shape of a curve, and a sentence that describes it."""

    shape: Literal["worse", "still", "improving", "short", "sparse", "flat"]
    text: str
    fell: bool = False  # it ends clearly below its start


def course_of(readings: Sequence[Reading], steps: int) -> Course:
    """`readings` are the quick ones of a run of `steps` steps."""
    curve = alike(readings)
    if len(curve) < 2:
        text = "There are too few readings to compare one with another."
        return Course("short" if steps < SHORT else "sparse", text)
    first, last = curve[0], curve[-1]
    if best := _best_before_a_rise(curve):
        return Course("worse", _went("rose", best, last))
    if _frozen(curve):
        return Course("still", f"{_named(first)} stayed at {_shown(first)} for {steps:,} steps.")
    if len(curve) > 2 and (earlier := _before_recent_gain(curve)):
        return Course("improving", _went("fell", earlier, last))
    moved = any(_below(each, first) or _below(first, each) for each in curve)
    fell = _below(last, first)
    whole = _went("fell", first, last) if fell else _unclear(first, last)
    if steps < SHORT or len(curve) < _FEW:
        return Course("short" if steps < SHORT else "sparse", whole, fell)
    # A probe that saw no difference at the start could not have shown a gain.
    if not moved and not saturated(first) and score(first).value > 2 * Z * score(first).error > 0:
        return Course("still", whole)
    since = f" It shows no clear gain after step {_earlier(curve)[-1]['step']:,}."
    return Course("flat", whole + since if fell else whole, fell)


def _below(a: Reading, b: Reading) -> bool:
    """Whether a's score is lower than b's by more than their noise."""
    margin = max(Z * noise(a, b), 2 / min(a["samples"], b["samples"]))
    return max(_value(a), 0) + margin < _value(b)


def _best_before_a_rise(curve: list[Reading]) -> Reading | None:
    last = curve[-1]
    better = [each for each in curve if clearly_better(each, last)]
    if max(each["samples"] for each in curve) < ENOUGH:
        better = [r for r in curve if _below(r, last) and _value(r) + _GROSS < _value(last)]
    # One low reading among many may be luck, but the first was not picked for being low.
    if len(better) > 1 or (better and better[0] is curve[0]):
        return min(better, key=_value)
    return None


def _frozen(curve: list[Reading]) -> bool:
    """All readings share their latents, so those of a generator that stands still are equal."""
    changes = [abs(_value(each) - _value(curve[0])) for each in curve[1:]]
    error = score(curve[0]).error
    steady = median(changes) < error / 500 and max(changes) < Z * error
    return steady and not saturated(curve[0])


def _earlier(curve: list[Reading]) -> list[Reading]:
    """All but the last third or so."""
    return curve[: -max(1, round(0.3 * len(curve)))]


def _before_recent_gain(curve: list[Reading]) -> Reading | None:
    last, best = curve[-1], min(_earlier(curve), key=_value)
    if saturated(last):
        return None
    if _below(last, best):
        return best
    # Five falls in a row come by chance once in 720 times, however small each is.
    run = curve[-6:]
    falling = len(run) == 6 and all(_value(a) > _value(b) for a, b in pairwise(run))
    steady = falling and _value(best) - max(_value(last), 0) > noise(best, last) / 2
    return run[0] if steady and _shown(best) != _shown(last) else None


def _value(reading: Reading) -> float:
    return score(reading).value


def _shown(reading: Reading) -> str:
    return f"{max(_value(reading), 0) + 0.0:.3f}"


def _named(reading: Reading) -> str:
    name = score(reading).name
    if reading.get("in_features"):
        return f"The {name}, as the mean of both directions,"
    return f"The quick probe's {name}"


def _went(verb: str, a: Reading, b: Reading) -> str:
    ends = (f"{_shown(each)} at step {each['step']:,}" for each in (a, b))
    return "{} {} from {} to {}.".format(_named(a), verb, *ends)


def _unclear(a: Reading, b: Reading) -> str:
    return (
        f"{_named(a)} was {_shown(a)} at step {a['step']:,} and {_shown(b)} at step "
        f"{b['step']:,}, which is no clear gain."
    )
