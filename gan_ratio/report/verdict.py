"""The one-line judgement that a report opens with, and the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gan_ratio.measure.readings import Reading
from gan_ratio.monitor.trend import SATURATED, informative, plateau
from gan_ratio.ratio.doubts import ENOUGH
from gan_ratio.ratio.estimate import Estimate

_OVERFIT = 0.7


@dataclass(frozen=True)
class Verdict:
    name: str
    evidence: str


def judge_run(readings: Sequence[Reading], final: dict[str, Any]) -> Verdict:
    """The first that applies, from the gravest down."""
    reading = final.get("reading") or (readings[-1] if readings else None)
    copying, overfit = final.get("memorising"), final.get("overfitting")
    if copying and copying["flagged"]:
        return Verdict(
            "memorising",
            f"About {copying['copied']:.0%} of the samples lie closer to a training item than "
            f"held-out items explain ({copying['z']:.1f} standard errors). Use more data, a "
            "stronger penalty or a shorter run.",
        )
    if reading is None:
        cause = "The monitor was off, or there were too few held-out items for a reading."
        return Verdict("too little data to tell", cause)
    if verdict := _unmeasurable(reading):
        return verdict
    if overfit is not None and overfit > _OVERFIT:
        return Verdict(
            "discriminator overfitting",
            f"It scores a training item above a held-out one {overfit:.0%} of the time, where 50% "
            "is right. Use more data, augmentation or a stronger penalty.",
        )
    if verdict := _dropping_modes(reading):
        return verdict
    if final.get("weights"):
        return Verdict("converged", f"JS was lowest at step {final['step']:,}, and then rose.")
    # The last reading of a finished run is a thorough one, which the others cannot be held against.
    return _trend([*readings[:-1], final["last"]] if final.get("last") else readings, reading)


def judge_comparison(reading: Reading) -> Verdict:
    js, p_value = Estimate.from_dict(reading["js"]), reading["p_value"]
    name = "different" if p_value < 0.05 else "no difference found"
    plain = Verdict(name, f"JS is {js} nats, and the p-value for p = q is {p_value:.2g}.")
    return _unmeasurable(reading) or _dropping_modes(reading) or plain


def _unmeasurable(reading: Reading) -> Verdict | None:
    if reading["samples"] < ENOUGH:
        return Verdict(
            "too little data to tell",
            f"The reading rests on {reading['samples']} items a side, and {ENOUGH} are needed.",
        )
    if reading["js_seen"] >= SATURATED:
        return Verdict(
            "too far apart to measure",
            f"A critic tells nearly every sample from the data: JS is at least "
            f"{reading['js']['low']:.2f} of a possible 0.69 nats. The KLs may be far higher than "
            "their bounds, and progress may not show.",
        )
    return None


def _dropping_modes(reading: Reading) -> Verdict | None:
    covered, plausible = reading["covered"], reading["plausible"]
    # Samples that are merely imperfect lower both alike.
    if 1 - covered < 2.5 * (1 - plausible) + 0.04 + 8 / reading["samples"]:
        return None
    return Verdict(
        "dropping modes",
        f"The samples reach {covered:.0%} of the data, although {plausible:.0%} of them are "
        "plausible. The items most missed are shown below.",
    )


def _trend(readings: Sequence[Reading], latest: Reading) -> Verdict:
    usable = [reading for reading in readings if informative(reading)]
    recent = max(2, len(readings) * 2 // 5)
    estimate = Estimate.from_dict(latest["js"])
    js = f"JS is {estimate} nats"
    if len(usable) > recent and plateau(readings, recent):
        flat = (
            f"The last {recent} readings, from step {readings[-recent]['step']:,}, are no better "
            f"than the best before them, and {js}."
        )
        if estimate.status == "lower_bound":
            advice = "Bounds can level off while the samples still improve, so look at the samples."
            return Verdict("no gain seen", f"{flat} {advice}")
        advice = "As far as the probe can see, more of the same training will not help."
        return Verdict("converged", f"{flat} {advice}")
    if len(usable) < 3:
        return Verdict("still improving", f"Too few readings are in range to show a plateau; {js}.")
    earlier, last = usable[max(len(usable) - recent - 1, 0)], usable[-1]
    return Verdict(
        "still improving",
        f"The quick probe's JS went from {earlier['js_seen']:.3f} at step {earlier['step']:,} to "
        f"{last['js_seen']:.3f} at step {last['step']:,}. Resume with a larger budget.",
    )
