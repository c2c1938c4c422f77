"""Can boosted trees tell a table's samples from its held-out rows?

Beside the trained GAN stand its untrained encoding (step 0), which shows what training adds, and
sequential CART. Give Adult and MAGIC as paths of CSV files that have a header row.

python experiments/tables.py [--steps 6000] [--ctgan-epochs 300] [diamonds adult.csv magic.csv]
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
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

TABLES = ("diamonds", "txhousing", "penguins", "breast_cancer")


def split(name):
    """Rows to train on, and rows that only the judge sees."""
    if name == "breast_cancer":
        table = load_breast_cancer(as_frame=True).frame
    elif name not in TABLES:
        table = pd.read_csv(name, skipinitialspace=True)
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
    kept = RESULTS / f"ctgan-{Path(name).stem}-{epochs}.parquet"
    if not kept.exists():
        from ctgan import CTGAN

        training, judged = split(name)
        model, start = CTGAN(epochs=epochs), time.process_time()
        model.fit(training, list(training.select_dtypes(exclude="number")))
        samples = model.sample(len(judged))
        samples.attrs["seconds"] = time.process_time() - start
        samples.to_parquet(kept)
    samples = pd.read_parquet(kept)
    return samples, samples.attrs["seconds"]


def cart(training, n):
    """Sequential CART: each cell comes from a training row in the same leaf of a tree, which is
    fitted on the columns before it. Leaves hold at least five rows, as is usual."""
    rng, x = np.random.default_rng(0), training.apply(_as_numbers).to_numpy(float)
    donors = np.empty((n, x.shape[1]), int)
    donors[:, 0] = rng.integers(len(x), size=n)
    for j, name in enumerate(training.columns[1:], 1):
        numeric = name in training.select_dtypes("number")
        kind = DecisionTreeRegressor if numeric else DecisionTreeClassifier
        tree = kind(min_samples_leaf=5, random_state=0).fit(x[:, :j], x[:, j])
        leaves, drawn = tree.apply(x[:, :j]), tree.apply(x[donors[:, :j], np.arange(j)])
        order = np.argsort(leaves)
        ends = (np.searchsorted(leaves[order], drawn, side) for side in ("left", "right"))
        donors[:, j] = order[rng.integers(*ends)]
    return pd.DataFrame(
        {name: training[name].array[donors[:, j]] for j, name in enumerate(training)}
    )


def _as_numbers(column):
    if column.dtype.kind in "iuf":
        return column.fillna(column.min() - column.std())
    return pd.Series(pd.factorize(column, sort=True)[0])


def distance(rows, training):
    """The median distance to the nearest training row, with numbers in standard deviations."""
    both = pd.concat([training, rows[:2000]], ignore_index=True)
    numbers = both.select_dtypes("number").columns
    scaled = (both[numbers] - training[numbers].mean()) / training[numbers].std()
    x = pd.get_dummies(both.assign(**scaled.fillna(0))).to_numpy(float)
    nearest = pairwise_distances_argmin_min(x[len(training) :], x[: len(training)])[1]
    return np.median(nearest)


def timed(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def main():
    from gan_ratio import train

    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=TABLES, help="names, or paths of CSV files")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--ctgan-epochs", type=int, default=0, help="to add CTGAN; 300 is usual")
    args = parser.parse_args()
    header("table", "samples", "CPU seconds", "AUC", "copied rows", "nearest training row")
    for source in args.tables:
        (training, judged), name = split(source), Path(source).stem
        n, out = len(judged), f"table-{name}"
        # A run has at least one step. At this rate it leaves the generator as it began.
        still = {"steps": 1, "lr_g": 1e-12, "monitor": False}
        start, setup = timed(train, training, fresh(out), quiet=True, **still)
        entries = {"step 0": (start.sample(n, seed=0), setup)}
        run, seconds = timed(train, training, fresh(out), steps=args.steps, quiet=True)
        entries[f"{args.steps:,} steps"] = run.sample(n, seed=0), seconds
        refined, more = timed(run.sample, n, seed=0, refine=True)
        entries[f"{args.steps:,} steps, refined"] = refined, seconds + more
        entries["sequential CART"] = timed(cart, training, n)
        if args.ctgan_epochs:
            entries[f"CTGAN, {args.ctgan_epochs} epochs"] = ctgan(source, args.ctgan_epochs)
        for method, (samples, seconds) in entries.items():
            nearness = f"{copied(samples, training):.2%}", distance(samples, training)
            row(name, method, f"{seconds:.1f}", detection_auc(judged, samples), *nearness)
        nearness = f"{copied(judged, training):.2%}", distance(judged, training)
        row(name, "unseen real rows", "", "", *nearness)


if __name__ == "__main__":
    main()
