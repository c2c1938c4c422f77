"""The judgement that a report opens with, the evidence for it, and what to do next."""

from dataclasses import dataclass, replace
from typing import Literal

from gan_ratio.measure.readings import Reading
from gan_ratio.monitor.trend import saturated
from gan_ratio.ratio.doubts import ENOUGH
from gan_ratio.ratio.estimate import Estimate
from gan_ratio.report import advice
from gan_ratio.report.course import Course, course_of
from gan_ratio.report.result import RunResult

_OVERFIT = 0.7
_CLOSE = 0.05  # nats of JS, under which a flat curve has reached the data
_STILL = 1e-5  # of a weight, over a whole run
_COPIED = 0.01
_SHARES = ("covered", "plausible")
_KLS = ("kl_forward", "kl_reverse")
_FAR_APART = (
    "A critic tells nearly every sample from the data, so the true KLs may be far above their "
    "bounds, and progress may not show in them."
)
Tone = Literal["good", "neutral", "warning", "bad"]


@dataclass(frozen=True)
class Verdict:
    """`tone` says whether the news is good, and `command`, if there is one, follows the advice."""

    name: str
    tone: Tone
    evidence: str
    advice: str
    command: str | None = None

    def __str__(self) -> str:
        text = f"{self.name}. {self.evidence}\n{self.advice}"
        return f"{text}\n  {self.command}" if self.command else text


def judge_run(run: RunResult) -> Verdict:
    """The gravest finding about a run's samples, or else the course of its readings."""
    verdict = _memorising(run) or _unread(run) or _of_readings(run)
    if run.final is None and verdict.tone != "bad":
        text, command = advice.finish(run)
        return replace(verdict, advice=text, command=command)
    if run.final and run.final.weights:
        note = f"Samples come from the generator of step {run.final.step:,}, the best one."
        return replace(verdict, evidence=f"{verdict.evidence} {note}")
    return verdict


def _memorising(run: RunResult) -> Verdict | None:
    check = run.final and run.final.memorising
    if not (check and check["flagged"]):
        return None
    evidence = (
        f"About {check['copied']:.0%} of the samples lie closer to a training item than held-out "
        f"items explain ({check['z']:.1f} standard errors)."
    )
    return Verdict("memorising", "bad", evidence, *advice.stricter(run))


def _unread(run: RunResult) -> Verdict | None:
    """If nothing describes the samples as they are now, why not."""
    final, reading = run.final, run.reading
    if reading and not (final and reading["step"] < final.step):
        return None
    if not run.settings.get("monitor", True):
        return Verdict("not measured", "neutral", "The monitor was off.", *advice.monitored(run))
    causes = [*run.failures[-1:], *(final.failures[-1:] if final else [])]
    # The check for overfitting needs as many held-out items as a reading does.
    if not (causes or reading or (final and final.overfitting is not None)):
        evidence = "Too few items were held out for any reading."
        return Verdict("too little data to tell", "neutral", evidence, *advice.more_data(run, 0))
    which = f"Every reading after step {reading['step']:,}" if reading else "Every reading"
    cause = "; ".join(dict.fromkeys(causes)) or "the run did not record why"
    then = advice.sample(run, "Remove that cause and train again, or judge the samples yourself:")
    return Verdict("readings failed", "bad", f"{which} failed: {cause.rstrip('.')}.", *then)


def _of_readings(run: RunResult) -> Verdict:
    reading, course = run.reading, course_of(run.curve, run.step)
    assert reading is not None
    if worse := _got_worse(run, course):
        return worse
    # Adam moves a weight by about the rate at each step, so this holds where readings are blind.
    rate = run.settings.get("lr_g")
    if rate and 0 < rate * run.step < _STILL and not course.fell and course.shape != "improving":
        evidence = f"{course.text} At a learning rate of {rate:g}, the weights could hardly change."
        return Verdict("never moved", "bad", evidence, *advice.faster(run))
    if reading["samples"] < ENOUGH:
        # Images in a few dozen families are common, and a clear fall in features shows on them.
        shown = course.shape in ("improving", "short") or (course.shape == "sparse" and course.fell)
        if "features_seen" in reading and shown:
            trend = _of_course(run, course, reading)
            return replace(trend, evidence=f"{trend.evidence} {_too_few(reading)}")
        evidence = f"{_too_few(reading)} {_state(run, reading)}"
        then = advice.more_data(run, reading["samples"])
        return Verdict("too little data to tell", "neutral", evidence, *then)
    trend = _of_course(run, course, reading)
    if saturated(reading):
        return trend
    overfit = run.final and run.final.overfitting
    if overfit and overfit > _OVERFIT:
        evidence = (
            f"It scores a training item above a held-out one {overfit:.0%} of the time, where 50% "
            f"is right. {trend.evidence}"
        )
        return Verdict("discriminator overfitting", "warning", evidence, *advice.stricter(run))
    if not (missing := _dropping_modes(reading)):
        return trend
    if course.shape == "improving":  # more training may yet reach the rest
        return replace(trend, evidence=f"{trend.evidence} {missing}")
    verdict = Verdict("dropping modes", "bad", f"{missing} {trend.evidence}", *advice.wider(run))
    if course.shape in ("still", "short"):
        return replace(verdict, advice=trend.advice, command=trend.command)
    return verdict


def _got_worse(run: RunResult, course: Course) -> Verdict | None:
    rescued = run.final and run.final.weights and run.final.step > 0
    tone: Tone = "warning" if rescued else "bad"
    counts = [reading["samples"] for reading in run.curve]
    if counts and counts[-1] < min(ENOUGH, max(counts) / 2):
        evidence = f"The generator collapsed: only {counts[-1]} of its samples were distinct."
    elif course.shape == "worse":
        evidence = course.text
    elif run.final and run.final.weights:
        evidence = "Quick and thorough readings agree that the last generator is not the best."
    else:
        return None
    return Verdict("got worse", tone, evidence, *advice.slower(run))


def _of_course(run: RunResult, course: Course, reading: Reading) -> Verdict:
    stopped = "Patience ended the run. " if run.final and run.final.out_of_patience else ""
    evidence = f"{stopped}{course.text} {_state(run, reading)}"
    js, features = Estimate.from_dict(reading["js"]), reading.get("in_features")
    match course.shape:
        case "improving":
            return Verdict("still improving", "neutral", evidence, *advice.longer(run))
        case "still":
            return Verdict("never moved", "bad", evidence, *advice.faster(run))
        case "short" if not (course.fell and js.high <= _CLOSE / 5):
            evidence += " So short a run cannot show where training leads."
            return Verdict("too short to judge", "neutral", evidence, *advice.longer(run))
    if saturated(reading):
        evidence = f"{_FAR_APART} {_state(run, reading)}"
        return Verdict("too far apart to measure", "bad", evidence, *advice.longer(run))
    if js.high <= _CLOSE:
        return Verdict("converged", "good", evidence, *advice.sample(run))
    if course.shape == "sparse":
        evidence += " So few readings cannot show whether more training would help."
        return Verdict("too few readings", "neutral", evidence, *advice.more_readings(run))
    in_features = max(features[name]["low"] for name in _KLS) if features else 0
    if max(js.low, in_features) > _CLOSE:
        evidence += " The samples still differ from the data."
        return Verdict("levelled off", "warning", evidence, *advice.wider(run))
    differ = reading["p_value"] < 0.05
    if course.fell and not differ:
        evidence += " No critic finds a difference any more, though one may remain."
        return Verdict("converged", "good", evidence, *advice.sample(run))
    evidence += " That leaves open how close the samples are to the data."
    then = advice.sample(run, "Look at some samples:", refine=differ)
    return Verdict("no gain seen", "neutral", evidence, *then)


def judge_comparison(reading: Reading) -> Verdict:
    """What one reading says of two data sets."""
    verdict, copied = _of_difference(reading), reading.get("copied") or 0
    if copied < _COPIED:
        return verdict
    evidence = (
        f"About {copied:.0%} of q repeats items of p, beyond what chance gives. Copies make the "
        f"two look alike. {verdict.evidence}"
    )
    then = "If q comes from a model, compare it with data that the model never trained on."
    return Verdict("copied", "bad", evidence, then)


def _of_difference(reading: Reading) -> Verdict:
    js, p_value = Estimate.from_dict(reading["js"]), reading["p_value"]
    evidence = f"JS is {js} nats, and the p-value for p = q is {p_value_text(p_value)}."
    if reading.get("in_features"):
        evidence += f" In the features of {reading['in_features']['encoder']}, {_kls(reading)}"
    look = "Look at the items of p most missed and the least plausible of q, which a report shows."
    if missing := p_value < 0.05 and reading["samples"] >= ENOUGH and _dropping_modes(reading):
        return Verdict("dropping modes", "bad", f"{missing} {evidence}", look)
    if saturated(reading) and p_value < 0.05:
        return Verdict("too far apart to measure", "bad", f"{_FAR_APART} {evidence}", look)
    if p_value < 0.05:
        return Verdict("different", "bad" if js.low > 0.3 else "warning", evidence, look)
    more = "Compare more items, to find smaller differences."
    if reading["samples"] < ENOUGH:
        return Verdict(
            "too little data to tell", "neutral", f"{_too_few(reading)} {evidence}", more
        )
    if js.status == "ok":
        return Verdict("no difference found", "good", evidence, more)
    evidence += f" That does not show them to be alike: {js.reason.rstrip('.')}."
    return Verdict("no difference found", "neutral", evidence, more)


def _state(run: RunResult, reading: Reading) -> str:
    which = "thorough final" if run.final and run.final.reading else "latest"
    if reading.get("in_features"):
        return f"In the {which} reading, {_kls(reading)}"
    js = Estimate.from_dict(reading["js"])
    return f"The {which} reading of JS is {js}, of a possible 0.693."


def _kls(reading: Reading) -> str:
    forward, reverse = (reading["in_features"][name]["value"] for name in _KLS)
    return (
        f"KL(p||q) is {forward:.2f} and KL(q||p) is {reverse:.2f}. Real images read 0; these "
        "figures rank models, and are no bounds."
    )


def p_value_text(p_value: float) -> str:
    """No test's tails are exact enough for smaller figures."""
    return f"{p_value:.2g}" if p_value > 1e-6 else "under 1e-06"


def _too_few(reading: Reading) -> str:
    return (
        f"The reading rests on {reading['samples']} items or groups of related items a side, and "
        f"{ENOUGH} are needed to say how near the two sides are."
    )


def _dropping_modes(reading: Reading) -> str | None:
    # A share is None where the critic could show no more than that it lies between 0.9 and 1.
    covered, plausible = (0.95 if reading[k] is None else reading[k] for k in _SHARES)
    # Samples that are merely imperfect lower both alike.
    if 1 - covered < 2.5 * (1 - plausible) + 0.04 + 8 / reading["samples"]:
        return None
    return f"The samples reach at most {covered:.0%} of the data."
