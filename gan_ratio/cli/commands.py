"""What each command does and prints. Each imports only what it needs, for a quick start."""

import shlex
import sys
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import gan_ratio
from gan_ratio.core import files
from gan_ratio.core.errors import InputError
from gan_ratio.ratio.estimate import DIVERGENCES, Estimate
from gan_ratio.runs import folder, hardware

if TYPE_CHECKING:
    from gan_ratio.runs.run import Run

_TITLES = dict(zip(DIVERGENCES, ("KL(p||q)", "KL(q||p)", "JS"), strict=True))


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
    from gan_ratio.measure.profiles import profile_of
    from gan_ratio.report.verdict import judge_run

    run = gan_ratio.train(**arguments)
    if hardware.rank() or arguments.get("quiet"):
        return 0
    print(f"\nTrained for {run.step:,} steps in {run.seconds:.0f} s.")
    if run.sampled_step != run.step:
        print(f"The run got worse late, so samples come from step {run.sampled_step:,}.")
    if run.settings.monitor:
        _print_estimates(run.divergences)
        _print_features((run.result.reading or {}).get("in_features"))
        print(f"Verdict: {judge_run(run.result)}\n\nReport:  {run.path / folder.REPORT}")
    n, suffix = profile_of(run.encoding.kind).sample_file
    path, count = (
        shlex.quote(str(run.path)),
        "--given C" if run.record.given_encoding else f"-n {n}",
    )
    own = f" --generator {run.settings.generator}" if run.settings.generator else ""
    print(f"Charts:  tensorboard --logdir {path}")
    print(f"Samples: gan-ratio sample {path} {count} --out samples.{suffix}{own}")
    return 0


def sample(run: str, out: str, overwrite: bool = False, **arguments: Any) -> int:
    from gan_ratio.runs.pictures import write_samples
    from gan_ratio.runs.scoring import condition_for

    opened, target = _open(run, out, overwrite, arguments)
    if not arguments.keys() & {"n", "given", "latents"} and not opened.record.given_encoding:
        raise InputError("give -n, the number of samples")
    given = condition_for(opened.record, arguments.pop("given", None))
    n, batches = opened.stream(given=given, **arguments)
    write_samples(opened.encoding, batches, n, target, (given and given.names) or ())
    print(f"Wrote {n:,} samples to {target}")
    if arguments.get("refine"):
        print(f"Acceptance rate: {opened.acceptance_rate:.1%}")
    return 0


def score(run: str, data: str, out: str, overwrite: bool = False, **reading: Any) -> int:
    import pandas as pd

    from gan_ratio.data.tables.writer import write_csv

    if Path(out).suffix.lower() not in (".csv", ".tsv"):
        raise InputError("scores are written as a table; end --out in .csv")
    opened, target = _open(run, out, overwrite, reading, data)
    given = reading.pop("given", None)
    items = opened.read(data, **reading)
    print("\n".join([items.describe(), *items.notes]))
    names = {"name": items.names} if items.names else {"row": np.arange(len(items))}
    scores = pd.DataFrame(names | {"log_ratio": opened.log_ratio(items, given=given)})
    with files.replacing(target) as draft:
        write_csv([scores], draft)
    print(f"Wrote log p/q to {target}")
    return 0


def compare(p: str, q: str, json: bool = False, **arguments: Any) -> int:
    if "report" in arguments:
        folder.output(arguments["report"], arguments.get("overwrite", False), [p, q])
    notes = sys.stderr if json else sys.stdout
    result = gan_ratio.compare(p, q, say=lambda text: print(text, file=notes), **arguments)
    if json:
        print(dumps(result.to_dict(), allow_nan=False))
        return 0
    print("\nIn nats, with 95% intervals:")
    _print_estimates({name: getattr(result, name) for name in DIVERGENCES})
    _print_features(result.to_dict().get("in_features"))
    p_value = f"{result.p_value:.2g}" if result.p_value > 1e-6 else "under 1e-06"
    print(f"p-value for p = q: {p_value}")
    if result.copied:
        print(f"{result.copied:.1%} of q repeats an item of p, beyond what chance would give")
    carriers = [f"{name} ({js:.3f})" for name, js in result.columns.items() if js >= 0.002]
    if carriers and result.p_value < 0.05:
        print(f"Columns that carry the difference, in nats of JS: {', '.join(carriers[:10])}")
    for name, value in result.yardsticks.items():
        print(f"{name}: {value:.4g}")
    return 0


def report(
    runs: list[str], out: str | None = None, overwrite: bool = False, show_rows: str | None = None
) -> int:
    opened = [gan_ratio.load(run, device="cpu") for run in runs]
    if len(opened) == 1:
        print(f"Wrote {opened[0].report(out, show_rows, overwrite)}")
        return 0
    from gan_ratio.report.several import judge_runs, runs_page

    if show_rows:
        raise InputError("--show-rows is for the report of one run; leave it out")
    target = folder.output(out or "runs.html", overwrite, runs)
    results = [each.result for each in opened]
    files.write(target, runs_page(results).encode())
    print(f"Verdict: {judge_runs(results)}\nWrote {target}")
    return 0


def export(run: str, out: str, overwrite: bool = False, **arguments: Any) -> int:
    opened = _load(run, arguments)
    target, record = opened.export(out, overwrite), opened.record
    second = ", class_codes" if record.classes else ", given" if record.given_encoding else ""
    inputs = f"torch.randn(n, {opened.settings.latent_dim}){second}"
    if target.suffix.lower() == ".onnx":
        print(f"Wrote {target}, and checked it with onnxruntime. Its input is {inputs}.")
    else:
        print(f"Wrote {target}. To sample: torch.export.load({str(target)!r}).module()({inputs})")
    if hasattr(opened.encoding, "from_scores"):
        print(
            "It gives each column as a standard normal score. Decoding those to values needs this "
            "package and the run: gan_ratio.load(RUN).encoding.from_scores(scores)"
        )
    return 0


def interpolate(run: str, out: str, overwrite: bool = False, **arguments: Any) -> int:
    opened, _ = _open(run, out, overwrite, arguments)
    opened.interpolate(out=out, overwrite=overwrite, **arguments)
    print(f"Wrote {out}")
    return 0


def animate(run: str, out: str, overwrite: bool = False, **arguments: Any) -> int:
    print(f"Wrote {_load(run, arguments).animate(out, overwrite)}")
    return 0


def project(
    run: str,
    data: str,
    out: str,
    overwrite: bool = False,
    latents_out: str | None = None,
    **arguments: Any,
) -> int:
    opened, _ = _open(run, out, overwrite, arguments, data)
    kept = opened.output(latents_out, overwrite, [data]) if latents_out else None
    z, _ = opened.project(data, out=out, overwrite=overwrite, **arguments)
    if kept:
        with files.replacing(kept) as draft, draft.open("wb") as file:
            np.save(file, z)
    print(f"Wrote {out}" + (f", and the latents to {kept}" if kept else ""))
    return 0


def _load(run: str, arguments: dict[str, Any]) -> Run:
    """Takes the flags that open a run out of `arguments`."""
    from gan_ratio.runs.config import gather

    config = gather(arguments.pop("config"), {}) if "config" in arguments else {}
    own = {name: arguments.pop(name, config.get(name)) for name in ("generator", "discriminator")}
    return gan_ratio.load(run, device=arguments.pop("device", None), **own)


def _open(
    run: str, out: str, overwrite: bool, arguments: dict[str, Any], *inputs: str
) -> tuple[Run, Path]:
    """The run and a safe place to write. A file of latents among `arguments` is read."""
    from gan_ratio.data.array_files import read_npy

    paths = [*inputs, *map(arguments.get, ("given", "latents", "label", "config"))]
    opened = _load(run, arguments)
    if "latents" in arguments:
        arguments["latents"] = np.array(read_npy(Path(arguments["latents"]).expanduser()))
    return opened, opened.output(out, overwrite, paths)


def _print_estimates(estimates: dict[str, Estimate]) -> None:
    told = ""
    for name, estimate in estimates.items():
        reason = "as above" if estimate.reason == told else estimate.reason
        told = estimate.reason
        print(f"  {_TITLES[name]:9}{estimate}" + (f"  (lower bound: {reason})" if told else ""))


def _print_features(found: dict[str, Any] | None) -> None:
    if found:
        print(f"Between normals fitted in the features of {found['encoder']}, which is no bound:")
        _print_estimates({n: Estimate.from_dict(found[n]) for n in DIVERGENCES if n in found})
