"""What the benchmarks share: where results go, and how tables are printed."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

RESULTS = Path(os.environ.get("GAN_RATIO_RESULTS", Path(__file__).parents[1] / "runs/benchmarks"))
RESULTS.mkdir(parents=True, exist_ok=True)


def fresh(name):
    """An empty place for one benchmark run."""
    shutil.rmtree(RESULTS / name, ignore_errors=True)
    return RESULTS / name


def python(*arguments):
    """The seconds and the peak megabytes of a whole process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def command(*arguments):
    return python("-m", "gan_ratio", *arguments)


def row(*cells):
    """One line of a Markdown table, printed as soon as it is known."""
    text = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(text) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
