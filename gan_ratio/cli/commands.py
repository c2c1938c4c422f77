"""What each command does and prints. Each imports only what it needs, for a quick start."""

import shlex
import sys
from collections.abc import Iterable
from json import dumps
from pathlib import Path
from typing import Any

import numpy as np

import gan_ratio
from gan_ratio.core import files
from gan_ratio.core.errors import InputError
from gan_ratio.ratio.estimate import DIVERGENCES, Estimate
from gan_ratio.ratio.refine import DRAWS
from gan_ratio.runs import folder, hardware

_TITLES = dict(zip(DIVERGENCES, ("KL(p||q)", "KL(q||p)", "JS"), strict=True))
_SAMPLE_FILES = {"image": ("64", "png"), "table": ("1000", "csv"), "array": ("1000", "npy")}


def demo(out: str = "runs/demo", seed: int = 0, sd: float = 2.0) -> int:
    from gan_ratio.demo.check import FIGURE, clear_demo, run_demo

    home = Path(out).expanduser()
    clear_demo(home)
    print(f"p = N(5, {sd:g}) and q = U[-20, 20]. All figures are in nats.", flush=True)
    result = run_demo(home, seed, sd)
    exact = result.readings[0]["kl_forward/exact"]
    print(f"\nWith q fixed, KL(p||q) is exactly {exact:.4f}")
    print(f"  {'critic':20}{'samples':>8}  {'estimate [95% interval]':26}error of log p/q")
    for fit in sorted(result.fits, key=lambda fit: fit.critic):
        print(f"  {fit.critic:20}{fit.samples:8,}  {fit.result.kl_forward!s:26}{fit.error:.3f}")
    print(f"\nTraining q toward p\n  {'step':>6}  {'exact KL':10}probe [95% interval]")
    for reading in result.readings:
        probe = Estimate.from_dict(reading["kl_forward"])
        print(f"  {reading['step']:6}  {reading['kl_forward/exact']:<10.4f}{probe}")
    print(f"  The probe's mean error is {result.probe_error:.4f}\n")
    for check, passed in result.checks().items():
        print(f"{'pass' if passed else 'FAIL'}: {check}")
    print(f"\nFigure: {home / FIGURE}\nCharts: tensorboard --logdir {shlex.quote(str(home))}")
    return 0 if all(result.checks().values()) else 1


def train(**arguments: Any) -> int:
    from gan_ratio.report.verdict import judge_run

    run = gan_ratio.train(**arguments)
    if hardware.rank() or arguments.get("quiet"):
        return 0
    print(f"\nTrained for {run.step:,} steps in {run.seconds:.0f} s.")
    if run.sampled_step != run.step:
        print(f"The run got worse late, so samples come from step {run.sampled_step:,}.")
    if run.settings.monitor:
        _print_estimates(run.divergences)
        verdict = judge_run(run.readings, run.final)
        print(f"Verdict: {verdict.name}. {verdict.evidence}\n\nReport:  {run.path / folder.REPORT}")
    path, (n, suffix) = shlex.quote(str(run.path)), _SAMPLE_FILES[run.encoding.kind]
    print(f"Charts:  tensorboard --logdir {path}")
    print(f"Samples: gan-ratio sample {path} -n {n} --out samples.{suffix}")
    return 0


def sample(
    run: str,
    n: int,
    out: str,
    overwrite: bool = False,
    seed: int | None = None,
    label: str | None = None,
    refine: bool = False,
    draws: int = DRAWS,
) -> int:
    opened = gan_ratio.load(run)
    target = _output(out, overwrite, run)
    batches = opened.stream(n, seed, label, refine, draws)
    with files.replacing(target) as draft:
        if opened.encoding.kind == "array" and target.suffix.lower() == ".png":
            from gan_ratio.measure.plots import samples_alone

            samples_alone(np.concatenate(list(batches)).reshape(n, -1)).savefig(draft)
        else:
            opened.encoding.write(batches, n, draft)
    print(f"Wrote {n:,} samples to {target}")
    if refine:
        print(f"Acceptance rate: {opened.acceptance_rate:.1%}")
    return 0


def score(run: str, data: str, out: str, overwrite: bool = False, **reading: Any) -> int:
    import pandas as pd

    from gan_ratio.data.tables.writer import write_csv

    opened = gan_ratio.load(run)
    if Path(out).suffix.lower() not in (".csv", ".tsv"):
        raise InputError("scores are written as a table; end --out in .csv")
    target = _output(out, overwrite, run, [data])
    items = opened.read(data, **reading)
    print("\n".join([items.describe(), *items.notes]))
    names = {"name": items.names} if items.names else {"row": np.arange(len(items))}
    with files.replacing(target) as draft:
        write_csv([pd.DataFrame(names | {"log_ratio": opened.score(items)})], draft)
    print(f"Wrote log p/q to {target}")
    return 0


def compare(p: str, q: str, json: bool = False, overwrite: bool = False, **arguments: Any) -> int:
    if "report" in arguments:
        arguments["report"] = _output(arguments["report"], overwrite, None, [p, q])
    notes = sys.stderr if json else sys.stdout
    result = gan_ratio.compare(p, q, say=lambda text: print(text, file=notes), **arguments)
    if json:
        print(dumps(result.to_dict(), allow_nan=False))
        return 0
    print("\nIn nats, with 95% intervals:")
    _print_estimates({name: getattr(result, name) for name in DIVERGENCES})
    print(
        f"p-value for p = q: {result.p_value:.2g}"
        if result.p_value > 1e-6
        else "p-value for p = q: under 1e-06"
    )
    carriers = [f"{name} ({js:.3f})" for name, js in result.columns.items() if js >= 0.002]
    if carriers and result.p_value < 0.05:
        print(f"Columns that carry the difference, in nats of JS: {', '.join(carriers[:10])}")
    for name, value in result.yardsticks.items():
        print(f"{name}: {value:.4g}")
    return 0


def report(
    run: str, out: str | None = None, overwrite: bool = False, show_rows: str | None = None
) -> int:
    opened = gan_ratio.load(run)
    print(f"Wrote {opened.report(out and _output(out, overwrite, run, [show_rows]), show_rows)}")
    return 0


def export(run: str, out: str, overwrite: bool = False) -> int:
    opened = gan_ratio.load(run)
    target = opened.export(_output(out, overwrite, run))
    z = f"torch.randn(n, {opened.settings.latent_dim})" + (
        ", class_codes" if opened.record.classes else ""
    )
    print(f"Wrote {target}. To sample: torch.export.load({str(target)!r}).module()({z})")
    if opened.encoding.kind == "table":
        print(
            "It gives each column as a standard normal score. Decoding those to values needs this "
            "package and the run: gan_ratio.load(RUN).encoding.from_scores(scores)"
        )
    return 0


def _print_estimates(estimates: dict[str, Estimate]) -> None:
    for name, estimate in estimates.items():
        reason = f"  (lower bound: {estimate.reason})" if estimate.reason else ""
        print(f"  {_TITLES[name]:9}{estimate}{reason}")


def _output(out: str, overwrite: bool, run: str | None, inputs: Iterable[Any] = ()) -> Path:
    """A place that is safe to write: no input, no part of a run, and nothing replaced unasked."""
    target = Path(out).expanduser()
    files.refuse_inputs(target, [*inputs, run, *(folder.own_files(Path(run)) if run else [])])
    if target.is_dir() and (target.suffix or any(target.iterdir())):
        raise InputError(f"{target} is a folder that is in use; choose another --out")
    if target.is_file() and not overwrite:
        raise InputError(f"{target} exists; choose another name, or pass --overwrite")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target
