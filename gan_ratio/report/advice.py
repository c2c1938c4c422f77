"""What to do next with a run: a sentence, and the command that does it where there is one."""

import math
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from gan_ratio.measure.profiles import profile_of
from gan_ratio.ratio.doubts import ENOUGH
from gan_ratio.report.result import RunResult

_USUAL_RATE = 1e-3
_FAIR_TRIAL = 2000  # steps


class Advice(NamedTuple):
    """`command` is for a shell, or for Python if the run was given Python objects."""

    text: str
    command: str | None = None


def finish(run: RunResult) -> Advice:
    """For a run that has not spent its budget."""
    return Advice("The run is not finished. If it has stopped, go on:", _train(run, resume=True))


def longer(run: RunResult) -> Advice:
    """Twice the budget, or more after a very short run."""
    steps = max(2 * run.step, _FAIR_TRIAL)
    budget: dict[str, Any] = {"steps": max(steps, run.settings.get("steps") or 0)}
    if minutes := run.settings.get("minutes"):
        budget = {"minutes": math.ceil(max(2 * minutes, run.seconds / 30))}
    if run.final and run.final.out_of_patience and run.settings.get("patience"):
        budget["patience"] = 2 * run.settings["patience"]
    return Advice("Train for longer:", _train(run, resume=True, **budget))


def more_readings(run: RunResult) -> Advice:
    """For a run that was read too seldom."""
    every = max(run.step // 10, 1)
    return Advice("Train again with more readings:", _again(run, probe_every=every))


def monitored(run: RunResult) -> Advice:
    """For a run that took no readings."""
    return Advice("Train again with the monitor on:", _again(run, monitor=True))


def slower(run: RunResult) -> Advice:
    """Lower learning rates, and no higher than is usual."""
    rates = {name: min(rate / 3, _USUAL_RATE) for name, rate in _known(run, "lr_g", "lr_d").items()}
    return Advice("Train again with lower learning rates:", _again(run, **rates))


def faster(run: RunResult) -> Advice:
    """Raise any learning rate that is far below the usual."""
    rates = _known(run, "lr_g", "lr_d")
    if low := {name: _USUAL_RATE for name, rate in rates.items() if rate < _USUAL_RATE / 20}:
        return Advice("Train again with a higher learning rate:", _again(run, **low))
    if run.in_python:
        return Advice("Check that the loss's gradient reaches the generator's weights.")
    return wider(run)


def wider(run: RunResult) -> Advice:
    """Networks of twice the width."""
    width = {name: 2 * value for name, value in _known(run, "width").items()}
    if not width or run.settings.get("init_from"):
        return Advice("Train again with larger networks, or another objective.")
    return Advice("Train again with wider networks:", _again(run, **width))


def stricter(run: RunResult) -> Advice:
    """Stronger penalties on the discriminator."""
    penalties = {name: 5 * (run.settings.get(name) or 0.2) for name in ("r1", "r2")}
    text = "More data helps most. Failing that, train again with stronger penalties:"
    return Advice(text, _again(run, **penalties))


def more_data(run: RunResult, held_out: int) -> Advice:
    """`held_out` items were too few, which half of the data may not be."""
    if run.settings.get("held_out") is None and 2.5 * held_out > ENOUGH and not run.in_python:
        return Advice("Get more data, or hold out more of it:", _again(run, held_out=0.5))
    return sample(run, "Get more data. Until then, judge the samples yourself:")


def sample(run: RunResult, text: str = "Draw samples:", refine: bool = False) -> Advice:
    """`refine` is advised only where the run has a ratio to refine by."""
    refine = refine and bool(run.final and run.final.scorer)
    text = f"{text[:-1]}, refined to bring them closer to the data:" if refine else text
    given, (n, suffix) = run.settings.get("given"), profile_of(run.kind).sample_file
    if run.in_python:
        arguments = ["given=c" if given else str(n), *["refine=True"] * refine]
        return Advice(text, f"run.sample({', '.join(arguments)})")
    words = ["--given", given] if given else ["-n", n]
    words += [*["--refine"] * refine, "--out", f"samples.{suffix}"]
    words += _flags(_known(run, "generator", *["discriminator"] * refine))
    return Advice(text, shlex.join(["gan-ratio", "sample", run.path, *map(str, words)]))


def another_seed(run: RunResult, seed: int) -> str:
    """The command that repeats a run."""
    return _train(run, f"{run.path}-seed{seed}", config=_config(run), seed=seed)


def _known(run: RunResult, *names: str) -> dict[str, Any]:
    return {name: run.settings[name] for name in names if run.settings.get(name)}


def _config(run: RunResult) -> str:
    return str(Path(run.path) / "settings.json")


def _again(run: RunResult, **changes: Any) -> str:
    """A new run beside this one, with its settings but for `changes`."""
    return _train(run, f"{Path(run.path)}-2", config=_config(run), **changes)


def _train(run: RunResult, out: str | None = None, **settings: Any) -> str:
    out = out or run.path
    settings = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in settings.items()}
    if run.in_python:
        keywords = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        return f"train(data, {out!r}, {keywords})  # with any objects that you passed before"
    # A run folder imports nothing by itself, so the command names the user's code again.
    code = _known(run, "generator", "discriminator", "model", "objective")
    if not re.fullmatch(r"[^(]*[:.][^(]*", code.get("objective", ".")):
        del code["objective"]  # a built-in one
    flags = _flags(settings | code)
    return shlex.join(["gan-ratio", "train", run.data or "DATA", "--out", out, *flags])


def _flags(settings: dict[str, Any]) -> list[str]:
    words = []
    for name, value in settings.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return words
