"""Constructed curves against their verdicts."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

from gan_ratio import Estimate
from gan_ratio.cli.parser import parse
from gan_ratio.report.numbers import numbers_of
from gan_ratio.report.result import Final, RunResult
from gan_ratio.report.several import judge_runs
from gan_ratio.report.verdict import judge_comparison, judge_run

SETTINGS = {"steps": 2000, "seed": 0, "lr_g": 1e-3, "lr_d": 3e-3, "width": 64, "r1": 0.1, "r2": 0.1}


def reading(js, step=0, error=0.005, bound=False, features=None, **fields):
    low = max(js - 2 * error, 0)
    estimate = Estimate.at_least(low, "weak") if bound else Estimate(js, low, js + 2 * error)
    found = dict.fromkeys(("js", "kl_forward", "kl_reverse"), estimate.to_dict())
    found |= {"step": step, "js_seen": js, "js_error": error, "samples": 1000, "yardsticks": {}}
    found |= {"p_value": 0.001 if low else 0.5, "covered": 0.99, "plausible": 0.99}
    if features is not None:
        kl = Estimate(features, max(features - 0.1, 0), features + 0.1).to_dict()
        found["in_features"] = {"encoder": "net", "kl_forward": kl, "kl_reverse": kl}
        found |= {"features_seen": features, "features_error": 0.05}
        found["features_parts"] = np.random.default_rng(step).normal(features, 0.1, 10).tolist()
    return found | fields


def run(values, steps=2000, images=False, thorough=None, final=None, settings=None, **fields):
    def one(value, step):
        if images:
            return reading(0.69, step, 0.001, True, value, **fields)
        return reading(value, step, **fields)

    curve = list(
        map(one, values, np.linspace(0, steps, len(values), dtype=int).tolist(), strict=True)
    )
    found = {"step": steps, "last": curve[-1], "reading": one(thorough or values[-1], steps)}
    return RunResult(
        path="my runs/a",
        data="data.csv",
        settings=SETTINGS | (settings or {}),
        step=steps,
        readings=curve,
        final=Final(**found | (final or {})),
    )


def unread(**fields):
    return replace(run([0]), **{"readings": [], "final": Final(step=2000)} | fields)


FALL = [0.5, 0.4, 0.3, 0.25, 0.2, 0.17, 0.14, 0.12, 0.1, 0.08, 0.06]
SETTLE = [0.3, 0.1, 0.02, 0.004, 0.002, 0.003, 0.002, 0.004, 0.002, 0.005, 0.006]
NOISE = [0.035, 0.036, 0.028, 0.036, 0.029, 0.031, 0.04, 0.037, 0.039, 0.032, 0.033]
STALL = [0.5, 0.3, 0.2, 0.21, 0.2, 0.19, 0.2, 0.2, 0.205, 0.195, 0.2]
BLIND = [0.001, 0.0, 0.002, -0.001, 0.001, 0.003, 0.0, 0.002]
OWN = {"generator": "nets:G", "objective": "hinge"}
EARLIER = {"step": 1000, "weights": {"w": 1}}
MEMORISING = {"memorising": {"flagged": True, "copied": 0.8, "z": 9.0}}
PATIENT = {"final": {"out_of_patience": True}, "settings": {"patience": 2}}
COLLAPSED = run([0.1, 0.05, 0.6])
COLLAPSED.readings[-1]["samples"] = 21

# A run, then its verdict's name and tone, and words that its text must hold.
CASES = [
    (run(FALL), "still improving", "neutral", "from 0.120 at step 1,400 to 0.060", "--steps 4000"),
    (run(FALL, settings=OWN), "still improving", "neutral", "4000 --generator nets:G\n"),
    (run(SETTLE, settings=OWN), "converged", "good", "--generator nets:G"),
    (run([0.5, 0.3, 0.2]), "still improving", "neutral", "from 0.300 at step 1,000"),
    (run(FALL, 50), "still improving", "neutral", "--resume --steps 2000"),
    (
        run(FALL, settings={"steps": None, "minutes": 5}),
        "still improving",
        "neutral",
        "--minutes 10",
    ),
    (run(np.linspace(0.2, 0.17, 11)), "still improving", "neutral"),
    (run(FALL, covered=0.6), "still improving", "neutral", "at most 60%"),
    (run([0.69, 0.69, 0.69, 0.68, 0.6, 0.5], thorough=0.66), "still improving", "neutral"),
    (run(SETTLE), "converged", "good", "gan-ratio sample 'my runs/a'"),
    (run(SETTLE, 300, thorough=0.001, error=0.002), "converged", "good"),
    (run(SETTLE, bound=True), "converged", "good", "one may remain"),
    (run(SETTLE, bound=True, thorough=0.04), "no gain seen", "neutral", "leaves open"),
    (run(SETTLE, thorough=0.2), "levelled off", "warning", "still differ"),
    (run(STALL), "levelled off", "warning", "--width 128"),
    (run(BLIND, bound=True), "no gain seen", "neutral"),
    (run(NOISE, 10, thorough=0.16), "too short to judge", "neutral", "at step 10,", "--steps 2000"),
    (run(SETTLE, 40, **PATIENT), "too short to judge", "neutral", "Patience", "--patience 4"),
    (run([0.3, 0.2]), "too few readings", "neutral", "--probe-every 200"),
    (run([0.035] * 11, 60, settings={"lr_g": 1e-12}), "never moved", "bad", "--lr-g 0.001"),
    (run([0.035] * 11, 60), "never moved", "bad", "stayed at 0.035"),
    (run([0.69] * 3, 10, settings={"lr_g": 1e-12}), "never moved", "bad", "1e-12"),
    (run(NOISE, thorough=0.16), "never moved", "bad", "no clear gain"),
    (run([0.035] + [0.69] * 10, 60, settings={"lr_g": 0.5}), "got worse", "bad", "--lr-g 0.001"),
    (run(FALL[::-1]), "got worse", "bad", "rose from 0.060 at step 0 to 0.500"),
    (run([*FALL[:8], 0.3, 0.5], final=EARLIER), "got worse", "warning", "of step 1,000"),
    (run([0.03, 0.6, 0.69], samples=50), "got worse", "bad"),
    (COLLAPSED, "got worse", "bad", "only 21"),
    (run([*STALL[:5], 0.15, *STALL[5:]]), "levelled off", "warning"),  # one lucky reading
    (run([0.69] * 11), "too far apart to measure", "bad"),
    (run(STALL, covered=0.6), "dropping modes", "bad", "60%"),
    (run(STALL, covered=None, plausible=None), "levelled off", "warning"),
    (run(SETTLE, final={"overfitting": 0.8}), "discriminator overfitting", "warning", "--r1 0.5"),
    (run(SETTLE, final=MEMORISING), "memorising", "bad", "80%"),
    (run(FALL, samples=60), "too little data to tell", "neutral", "--held-out 0.5"),
    (unread(), "too little data to tell", "neutral"),
    (unread(failures=["8,200 columns are too many"]), "readings failed", "bad", "8,200 columns"),
    (unread(readings=[reading(0.1)], failures=["NaN"]), "readings failed", "bad", "after step 0"),
    (unread(settings={"monitor": False}), "not measured", "neutral", "--monitor"),
    (replace(run(SETTLE), final=None), "converged", "good", "not finished", "--resume"),
    (run([200, 30, 10, 5, 4, 3.3], images=True), "still improving", "neutral", "features of net"),
    (run([200, 30, 10, 5], images=True, samples=15), "still improving", "neutral", "rests on 15"),
    (run([200, 5], images=True, samples=15), "too few readings", "neutral"),
    (run([200, *[5] * 9], images=True, samples=15), "too little data to tell", "neutral"),
    (run([200, 30, 3.3, 3.35, 3.3, 3.32], images=True), "levelled off", "warning"),
    (run([200, 30, 5, 4, 9, 20], images=True), "got worse", "bad", "from 4.000"),
    (run([200] * 6, images=True), "never moved", "bad"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_each_curve_gets_its_verdict_and_a_command(case):
    result, name, tone, *words = case
    verdict = judge_run(RunResult.from_dict(result.to_dict()))
    assert (verdict.name, verdict.tone) == (name, tone)
    assert [each for each in words if each not in f"{verdict}\n"] == []
    assert parse(shlex.split(verdict.command)[1:])["command"] in ("train", "sample")


def test_noise_is_seldom_called_a_trend(rng):
    names = [judge_run(run(rng.normal(0.2, 0.005, 11))).name for _ in range(300)]
    assert sum(name in ("still improving", "got worse") for name in names) <= 6


def test_a_run_on_python_objects_gets_a_python_call():
    command = judge_run(replace(run(FALL), in_python=True)).command
    call = eval(command, {"train": lambda *a, **k: (a, k), "data": "x"})
    assert call == (("x", "my runs/a"), {"resume": True, "steps": 4000})


@pytest.mark.parametrize(
    ("found", "name", "tone"),
    [
        (reading(0.001), "no difference found", "good"),
        (reading(0.001, bound=True), "no difference found", "neutral"),
        (reading(0.001, copied=0.5), "copied", "bad"),
        (reading(0.2), "different", "warning"),
        (reading(0.4, samples=50), "different", "bad"),
        (reading(0.001, samples=50), "too little data to tell", "neutral"),
        (reading(0.2, covered=0.5), "dropping modes", "bad"),
        (reading(0.69), "too far apart to measure", "bad"),
        (reading(0.69, features=3), "different", "bad"),
    ],
)
def test_comparisons(found, name, tone):
    verdict = judge_comparison(found)
    assert (verdict.name, verdict.tone) == (name, tone)


def test_a_weak_critics_limit_is_no_finding():
    def shown(**fields):
        return {number.title: number.value for number in numbers_of(reading(0.1, **fields))}

    assert shown(plausible=0.94)["Plausible"] == "94%"
    assert "Plausible" not in shown(plausible=0.94, bound=True)
    assert shown(plausible=0.4, bound=True)["Plausible"] == "at most 40%"


def seeds(values, **settings):
    return [run([0.5, js], settings=settings | {"seed": seed}) for seed, js in enumerate(values)]


@pytest.mark.parametrize(
    ("a", "b", "name"),
    [
        ([0.3, 0.31, 0.29], [0.1, 0.11, 0.09], "B is best"),
        ([0.1, 0.3, 0.2], [0.15, 0.35, 0.28], "within the noise"),
        ([0.1, 0.1, 0.1], [0.105, 0.105, 0.105], "within the noise"),
        ([0.1], [0.2, 0.4, 0.12], "within the noise"),
        ([0.1], [0.3], "A leads so far"),
        ([0.1, 0.2], [], "one setting"),
        ([0.69, 0.69], [0.68, 0.68], "cannot be ranked"),
    ],
)
def test_several_runs(a, b, name):
    assert judge_runs(seeds(a) + seeds(b, width=8)).name == name


def test_runs_on_other_data_are_not_ranked():
    assert "data" in judge_runs([run(FALL), replace(run(SETTLE), fingerprint="other")]).evidence
