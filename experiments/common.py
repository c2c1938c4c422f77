"""What the benchmarks share: where results go, and how tables are printed."""

import os
import shutil
from pathlib import Path

RESULTS = Path(os.environ.get("GAN_RATIO_RESULTS", Path(__file__).parents[1] / "runs/benchmarks"))
RESULTS.mkdir(parents=True, exist_ok=True)


def fresh(name):
    """An empty place for one benchmark run."""
    shutil.rmtree(RESULTS / name, ignore_errors=True)
    return RESULTS / name


def row(*cells):
    """One line of a Markdown table, printed as soon as it is known."""
    text = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(text) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))
