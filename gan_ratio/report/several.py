"""Several runs on one page, and whether their differences are more than noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from scipy import stats

from gan_ratio.measure.readings import Reading
from gan_ratio.monitor.trend import alike, informative, score
from gan_ratio.report import advice
from gan_ratio.report.curves import COLOURS, curves_together
from gan_ratio.report.page import render
from gan_ratio.report.result import RunResult
from gan_ratio.report.verdict import Verdict, judge_run

# Runs that differ only in these are repeats of one experiment.
_INCIDENTAL = ("seed", "device", "checkpoint_seconds", "snapshots")


@dataclass(frozen=True)
class Group:
    """Runs with the same data and settings."""

    number: int
    settings: dict[str, Any]
    runs: list[RunResult]

    @property
    def letter(self) -> str:
        return chr(ord("A") + self.number % 26) + str(self.number // 26 or "")

    @property
    def label(self) -> str:
        more = f" and {len(self.runs) - 1} more" if self.runs[1:] else ""
        return f"{self.letter} ({self.runs[0].name}{more})"

    @property
    def colour(self) -> str:
        return COLOURS[self.number % len(COLOURS)]

    @property
    def readings(self) -> list[Reading]:
        """The thorough one of each seed. A seed that was run twice is no new evidence."""
        finals = ((run.settings.get("seed"), run.final and run.final.reading) for run in self.runs)
        return list({seed: reading for seed, reading in finals if reading}.values())

    @property
    def values(self) -> list[float]:
        return [max(score(reading).value, 0.0) for reading in self.readings]

    @property
    def summary(self) -> str:
        if len(self.values) < 2:
            return f"{self.values[0]:.3f}" if self.values else "none"
        return f"{fmean(self.values):.3f} ± {stdev(self.values):.3f}"


def grouped(runs: Sequence[RunResult]) -> list[Group]:
    """In the order given."""
    groups: dict[str, Group] = {}
    for run in runs:
        settings = {k: v for k, v in run.settings.items() if k not in _INCIDENTAL}
        settings = {k: list(v) if isinstance(v, tuple) else v for k, v in settings.items()}
        # Objects passed in Python leave no trace in the settings, but two runs of one seed do.
        key = repr((run.fingerprint, sorted(settings.items())))
        while key in groups and any(_clash(run, other) for other in groups[key].runs):
            key += "'"
        if len({each.fingerprint for each in runs}) > 1:
            settings["data"] = run.data or run.description.partition("\n")[0]
        groups.setdefault(key, Group(len(groups), settings, [])).runs.append(run)
    return list(groups.values())


def _clash(a: RunResult, b: RunResult) -> bool:
    return a.in_python and a.settings.get("seed") == b.settings.get("seed")


def judge_runs(runs: Sequence[RunResult]) -> Verdict:
    """Which settings did best, if the thorough readings show it beyond their noise."""
    groups = [group for group in grouped(runs) if group.readings]
    if obstacle := _obstacle(runs, groups):
        return Verdict("cannot be ranked", "neutral", *obstacle)
    best, *others = sorted(groups, key=lambda group: fmean(group.values))
    name = score(best.readings[0]).name
    listed = ", ".join(f"{each.summary} for {each.label}" for each in (best, *others))
    how = "as the critics show it" if name == "JS" else "as the mean of both directions"
    evidence = f"The final {name}, {how}, is {listed}.{_caveats(runs, groups)}"
    if not others:
        vary = "Change one setting, and compare its runs with these."
        return Verdict("one setting", "neutral", f"{evidence} The runs are repeats.", vary)
    # The best was picked from among all, so each pair is held to a stricter level.
    level = 0.05 / math.comb(len(groups), 2)
    tied = [group for group in others if _p_value(best, group) >= level]
    fewest = min([best, *(tied or others)], key=lambda group: len(group.values))
    seed = 1 + max(run.settings.get("seed", 0) for run in fewest.runs)
    more = "Train more seeds of each, starting with:", advice.another_seed(fewest.runs[0], seed)
    if tied:
        letters = " or ".join(group.letter for group in tied)
        evidence += f" The difference of {best.letter} from {letters} is within the noise."
        return Verdict("within the noise", "neutral", evidence, *more)
    if len(fewest.values) < 2:
        evidence += " That is beyond the readings' noise, but one seed cannot show how seeds vary."
        return Verdict(f"{best.letter} leads so far", "neutral", evidence, *more)
    evidence += " That is beyond the noise of the readings and of the seeds."
    if any(run.final and (run.final.memorising or {}).get("flagged") for run in best.runs):
        evidence += f" But {best.letter} is memorising its training data."
        return Verdict(
            f"{best.letter} reads lowest", "bad", evidence, *advice.stricter(best.runs[0])
        )
    then = advice.sample(best.runs[0], f"Use the settings of {best.letter}. To draw samples:")
    return Verdict(f"{best.letter} is best", "good", evidence, *then)


def _obstacle(runs: Sequence[RunResult], groups: list[Group]) -> tuple[str, str] | None:
    readings = [reading for group in groups for reading in group.readings]
    if sum(bool(run.final and run.final.reading) for run in runs) < 2:
        return "Fewer than two runs have a final reading.", "Finish them, with the monitor on."
    if len({run.fingerprint for run in runs}) > 1:
        return "The runs differ in their data or its split.", "Train them on the same data."
    if len({score(reading).name for reading in readings}) > 1:
        return "The runs were read with different encoders.", "Train them with the same encoder."
    if not any(map(informative, readings)):
        evidence = "Every reading is at its ceiling, or rests on too few items."
        return evidence, "Follow the verdict in each run's own report."
    return None


def _caveats(runs: Sequence[RunResult], groups: list[Group]) -> str:
    readings = [reading for group in groups for reading in group.readings]
    text = ""
    if unread := [run.path for run in runs if not (run.final and run.final.reading)]:
        text += f" Left out, with no final reading: {', '.join(unread)}."
    if any(r["js"]["status"] != "ok" and not r.get("in_features") for r in readings):
        text += " Some are lower bounds, which rank only what the critics could see."
    return text


def _p_value(a: Group, b: Group) -> float:
    """The larger of two: by the readings' own noise, and by Welch's test over seeds."""
    gap = abs(fmean(a.values) - fmean(b.values))
    # All runs share the held-out items, so more seeds do not shrink this noise.
    noise = math.hypot(*(fmean(score(r).error for r in group.readings) for group in (a, b)))
    by_readings = 2 * stats.norm.sf(gap / max(noise, 1 / a.readings[0]["samples"]))
    spreads = [stdev(group.values) for group in (a, b) if len(group.values) > 1]
    if not any(spreads):
        return float(by_readings)
    # A lone seed is taken to vary as the other group's do.
    moments = [
        (fmean(g.values), stdev(g.values) if g.values[1:] else 0, len(g.values)) for g in (a, b)
    ]
    by_seeds = stats.ttest_ind_from_stats(*moments[0], *moments[1], equal_var=len(spreads) == 1)
    return float(max(by_readings, by_seeds.pvalue))


def runs_page(runs: Sequence[RunResult]) -> str:
    """The settings that differ, the curves together, the final readings and the samples."""
    groups = grouped(runs)
    names = dict.fromkeys(name for group in groups for name in group.settings)
    by_score: dict[str, list[tuple[list[Reading], str]]] = {}
    for group in groups:
        for curve in (alike(run.curve) for run in group.runs if run.curve):
            by_score.setdefault(score(curve[-1]).name, []).append((curve, group.colour))
    scored = {score(reading).name for group in groups for reading in group.readings}
    evidence = [run.final.evidence for run in runs if run.final and run.final.evidence]
    return render(
        "several.html",
        title=f"{len(runs)} runs",
        about=list(dict.fromkeys(run.description.partition("\n")[0] for run in runs)),
        verdict=judge_runs(runs),
        judge=judge_run,
        in_features=any(r.get("in_features") for group in groups for r in group.readings),
        groups=groups,
        differing=[n for n in names if len({repr(g.settings.get(n)) for g in groups}) > 1],
        scored=scored.pop() if len(scored) == 1 else "reading",
        curves=[
            {"of": name, "pixels": curves_together(*zip(*lines, strict=True))}
            for name, lines in by_score.items()
        ],
        real=next((each["real"] for each in evidence if "pixels" in each.get("real", {})), None),
    )
