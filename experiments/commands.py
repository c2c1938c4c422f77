"""Time and peak memory of every command, on each kind of data at two sizes.

python experiments/commands.py [cli] [api] [million] [objectives] [--kinds array table images]
python experiments/commands.py explore --run RUN
"""

import argparse
import time
from pathlib import Path

from common import RESULTS, command, fresh, header, python, row

HOME = RESULTS / "commands"
SUFFIX = {"array": ".npy", "table": ".csv", "images": ""}
SIZES = {"small": 1, "large": 10}
ITEMS = {"array": 10_000, "table": 10_000, "images": 1000}
STEPS = 100


def data(kind, size, side="p"):
    return HOME / f"{kind}-{size}-{side}{SUFFIX[kind]}"


def run_of(kind, size="small"):
    return HOME / f"run-{kind}-{size}"


def cli(kinds):
    """Whole processes. This one has imported nothing large, which a child's peak would include."""
    header("command", "data", "small", "ten times as large")
    for kind in kinds:
        cells = {}
        for size, scale in SIZES.items():
            p, run, n = data(kind, size), run_of(kind, size), ITEMS[kind] * scale
            out = ("--overwrite", "--out", HOME / f"out{SUFFIX[kind] or '.npy'}")
            for name, words in {
                "train": ("train", p, "--out", run, "--steps", STEPS, "--overwrite", "--quiet"),
                "sample": ("sample", run, "-n", n, *out),
                "sample --refine": ("sample", run, "-n", n // 10, "--refine", *out),
                "score": ("score", run, p, "--overwrite", "--out", HOME / "out.csv"),
                "compare": ("compare", p, data(kind, size, "q")),
                "report": ("report", run),
            }.items():
                cells.setdefault(name, []).append("{:.1f} s, {:.0f} MB".format(*command(*words)))
        for name, both in cells.items():
            row(name, kind, *both)


def million(kinds):
    header("sample", "100,000", "1,000,000")
    for kind in kinds:
        out = HOME / f"out{SUFFIX[kind] or '.npy'}"
        sizes = (
            command("sample", run_of(kind), "-n", n, "--overwrite", "--out", out)
            for n in (10**5, 10**6)
        )
        row(kind, *("{:.1f} s, {:.0f} MB".format(*each) for each in sizes))
        out.unlink()


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def api(kinds):
    """Within one process, so without the imports. It needs the runs that `cli` made."""
    import torch

    from gan_ratio import load
    from gan_ratio.data.read import read

    header("call", "data", "small", "ten times as large")
    for kind in kinds:
        cells, run = {}, load(run_of(kind))
        generator, batch = run.sampler.generator, run.sampler.batch_size
        run.log_ratio(run.sample(10))
        for size, scale in SIZES.items():
            n = ITEMS[kind] * scale
            latents = torch.randn(n, run.settings.latent_dim).split(batch)
            for name, seconds in {
                "reading": timed(read, data(kind, size)),
                "the bare generator": min(timed(list, map(generator, latents)) for _ in range(3)),
                "sample": min(timed(run.sample, n) for _ in range(3)),
                "sample, refined": timed(run.sample, n // 10, refine=True),
                "log_ratio": timed(run.log_ratio, run.sample(n)),
            }.items():
                cells.setdefault(name, []).append(seconds)
        for name, both in cells.items():
            row(name, kind, *both)


def explore(folder):
    """An image run's generator at work, for 8 walks or images and for 80."""
    import numpy as np

    from gan_ratio import load

    run, items, film = load(folder), RESULTS / "items.npy", RESULTS / "film.gif"
    header("seconds", "items", "command line", "Python")
    for n in (8, 80):
        np.save(items, images := run.sample(n, seed=0))
        line = ("interpolate", folder, "--paths", n, "--out", film, "--overwrite")
        walks = timed(run.interpolate, paths=n, out=film, overwrite=True)
        row("interpolate", n, command(*line)[0], walks)
        line = ("project", folder, items, "--out", film.with_suffix(".png"), "--overwrite")
        row("project", n, command(*line)[0], timed(run.project, images))
    line = ("animate", folder, "--out", film, "--overwrite")
    row("animate", "", command(*line)[0], timed(run.animate, film, overwrite=True))


def objectives(kinds):
    from gan_ratio import train
    from gan_ratio.gan.objectives import OBJECTIVES

    header("objective, ms a step", *kinds)
    for name in OBJECTIVES:
        fixed = {"steps": 48, "objective": name, "monitor": False, "quiet": True}
        runs = (train(data(kind, "small"), fresh("objective"), **fixed) for kind in kinds)
        row(name, *(f"{1e3 * run.seconds / run.step:.1f}" for run in runs))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["cli", "million", "api", "objectives"])
    parser.add_argument("--kinds", nargs="+", default=list(SUFFIX))
    parser.add_argument("--run", help="an image run, for explore")
    args = parser.parse_args()
    if args.parts == ["explore"]:
        return explore(args.run)
    if not HOME.exists():
        HOME.mkdir()
        python(Path(__file__).with_name("inputs.py"), HOME)
    for part in args.parts:
        globals()[part](args.kinds)


if __name__ == "__main__":
    main()
