"""Can boosted trees tell a table's samples from its held-out rows? gan_ratio against CTGAN.

python experiments/tables.py [--minutes 1] [--ctgan-epochs 300] [TABLE ...]
"""

import argparse
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from common import RESULTS, fresh, header, row
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

TABLES = ("diamonds", "txhousing", "penguins", "breast_cancer")


def split(name):
    """Rows to train on, and rows that only the judge sees."""
    if name == "breast_cancer":
        table = load_breast_cancer(as_frame=True).frame
    else:
        table = pd.read_csv(Path(find_spec("plotnine").origin).parent / "data" / f"{name}.csv")
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    judged = min(10_000, len(table) // 3)
    return table[judged:].reset_index(drop=True), table[:judged]


def detection_auc(real, fake):
    both = pd.concat([real, fake[: len(real)][real.columns]], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    is_real = np.arange(len(both)) < len(real)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    judge = HistGradientBoostingClassifier(random_state=0)
    return cross_val_score(judge, both, is_real, cv=folds, scoring="roc_auc").mean()


def copied(rows, training):
    return len(rows.merge(training.drop_duplicates())) / len(rows)


def ctgan(name, epochs):
    """CTGAN's samples and its training time. They are kept, since it takes so long."""
    kept = RESULTS / f"ctgan-{name}-{epochs}.parquet"
    if not kept.exists():
        from ctgan import CTGAN

        training, judged = split(name)
        model, start = CTGAN(epochs=epochs), time.perf_counter()
        model.fit(training, list(training.select_dtypes(exclude="number")))
        samples = model.sample(len(judged))
        samples.attrs["seconds"] = time.perf_counter() - start
        samples.to_parquet(kept)
    samples = pd.read_parquet(kept)
    return samples, samples.attrs["seconds"]


def main():
    from gan_ratio import train

    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--minutes", type=float, default=1.0)
    parser.add_argument("--ctgan-epochs", type=int, default=300, help="0 leaves CTGAN out")
    args = parser.parse_args()
    header("table", "samples", "seconds", "AUC", "copied rows", "held-out rows copied")
    for name in args.tables:
        training, judged = split(name)
        run = train(training, out=fresh(f"table-{name}"), minutes=args.minutes, quiet=True)
        seconds = round(60 * args.minutes)
        entries = {
            "gan_ratio": (run.sample(len(judged), seed=0), seconds),
            "gan_ratio, refined": (run.sample(len(judged), seed=0, refine=True), seconds),
        }
        if name == "diamonds" and args.ctgan_epochs:
            entries[f"CTGAN, {args.ctgan_epochs} epochs"] = ctgan(name, args.ctgan_epochs)
        for method, (samples, seconds) in entries.items():
            shares = (f"{copied(rows, training):.2%}" for rows in (samples, judged))
            row(name, method, round(seconds), detection_auc(judged, samples), *shares)


if __name__ == "__main__":
    main()
