"""How true are `compare`'s numbers? Error, coverage and status on pairs with known divergences.

python experiments/estimator.py [main] [other] [fresh] [far] [hard] [varied] [new]
                                [peers] [mdre] [scaling]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import torch
from common import header, row
from hard_pairs import HARD, VARIED
from new_pairs import NEW
from pairs import FAR, FRESH, MAIN, OTHER, blocks, truth
from scipy.spatial import KDTree
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from torch import nn
from trials import FIRST_SEED, in_parallel

from gan_ratio import compare

SETS = {"main": MAIN, "other": OTHER, "fresh": FRESH, "far": FAR}
SETS |= {"hard": HARD, "varied": VARIED, "new": NEW}


def one_run(group, name, seed):
    pair = SETS[group][name]
    p, q = pair.draw(seed)
    start = time.process_time()
    result = compare(p, q, seed=seed)
    seconds = time.process_time() - start
    rows = []
    for divergence, true in truth(pair).items():
        estimate = getattr(result, divergence)
        ok = estimate.status == "ok"
        rows.append(
            {
                "task": name,
                "divergence": divergence,
                "truth": true,
                "value": estimate.value,
                "error": abs(estimate.value - true) if np.isfinite(true) else np.nan,
                "share": min(estimate.value / true, 1) if 0.01 < true < np.inf else np.nan,
                "ok": ok,
                "holds": estimate.low - 1e-9 <= true <= estimate.high,
                "half_width": (estimate.high - estimate.low) / 2 if ok else np.nan,
                "seconds": seconds,
            }
        )
    return rows


def accuracy(group, seeds, workers):
    jobs = [(group, name, FIRST_SEED + s) for name in SETS[group] for s in range(seeds)]
    runs = pd.DataFrame([r for rows in in_parallel(one_run, jobs, workers) for r in rows])
    header(
        group,
        "truth",
        "estimate",
        "error",
        "share seen",
        "ok",
        "holds the truth",
        "half-width",
        "CPU seconds",
    )

    def summary(title, some, single):
        means = some.mean(numeric_only=True)
        ends = (means.truth, means.value) if single else ("", "")
        shares = (f"{means.share:.0%}", f"{means.ok:.0%}", f"{means.holds:.0%}")
        row(title, *ends, means.error, *shares, some.half_width.median(), round(means.seconds, 1))

    for name, some in runs[runs.divergence == "kl_forward"].groupby("task", sort=False):
        summary(name, some, True)
    for divergence, some in runs.groupby("divergence", sort=False):
        summary(f"{divergence}: all {len(some)} runs", some, False)
        summary(f"{divergence}: those marked ok", some[some.ok], False)


def by_classifier(model):
    def estimate(p, q):
        x, y = np.vstack([p, q]), np.arange(len(p) + len(q)) < len(p)
        chance = cross_val_predict(model, x, y, cv=2, method="predict_proba")[y].clip(1e-12)
        return np.log(chance[:, 1] / chance[:, 0]).mean() - np.log(len(p) / len(q))

    return estimate


def by_neighbours(p, q, k=5):
    within, across = KDTree(p).query(p, k + 1)[0][:, -1], KDTree(q).query(p, k)[0][:, -1]
    return p.shape[1] * np.log(across / within).mean() + np.log(len(q) / (len(p) - 1))


def by_densratio(p, q):
    from densratio import densratio

    # Its own search over 13 x 13 settings takes minutes a task; this covers the same range.
    grid = {"sigma_range": [0.1, 0.3, 1, 3, 10], "lambda_range": [0.001, 0.03, 1]}
    scale = np.vstack([p, q]).std(0)
    ratio = densratio(p / scale, q / scale, verbose=False, **grid).compute_density_ratio(p / scale)
    return np.log(np.clip(ratio, 1e-12, None)).mean()


def by_rdr(p, q):
    """rdr-eval fits r = 2p / (p + q). The network and the stopping rule are those of its README."""
    from rdr import RDRTrainer

    class Ratio(nn.Sequential):
        def forward(self, x):
            return 2 * super().forward(x).sigmoid()

    torch.manual_seed(0)
    scaler, g = StandardScaler().fit(np.vstack([p, q])), []
    p, q = (torch.tensor(scaler.transform(x), dtype=torch.float32).chunk(2) for x in (p, q))
    for half in (0, 1):
        trainer = RDRTrainer(Ratio(nn.Linear(p[0].shape[1], 64), nn.ReLU(), nn.Linear(64, 1)))
        stopping = {"early_stopping_patience": 20, "early_stopping_start": 50, "verbose": False}
        trainer.fit(p[half], q[half], num_epochs=500, validation_fraction=0.2, **stopping)
        g.append((torch.as_tensor(trainer.score(p[1 - half])).double() / 2).logit(1e-7))
    return torch.cat(g).mean().item()


PEERS = {
    "gan_ratio": lambda p, q: compare(p, q).kl_forward.value,
    "rdr-eval": by_rdr,
    "densratio": by_densratio,
    "quadratic logistic regression": by_classifier(
        make_pipeline(PolynomialFeatures(2), StandardScaler(), LogisticRegression(max_iter=300))
    ),
    "scikit-learn MLP": by_classifier(
        make_pipeline(StandardScaler(), MLPClassifier(early_stopping=True, random_state=0))
    ),
    "scikit-learn boosted trees": by_classifier(HistGradientBoostingClassifier(random_state=0)),
    "5 nearest neighbours": by_neighbours,
}


def peers():
    header("method", "mean error", "tasks with no answer", "slowest task, s")
    for method, estimate in PEERS.items():
        errors, seconds = [], []
        for pair in MAIN.values():
            (p, q), start = pair.draw(FIRST_SEED), time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                value = estimate(p, q)
            seconds.append(time.perf_counter() - start)
            errors.append(abs(value - truth(pair)["kl_forward"]))
        finite = np.array(errors)[np.isfinite(errors)]
        row(method, finite.mean(), len(errors) - len(finite), round(max(seconds), 1))


def mdre():
    """The two 40-D rows of Srivastava et al. 2023, from 100,000 samples."""
    header("means", "truth", "MDRE paper", "critic='gaussian'")
    rng, covariance = np.random.default_rng(FIRST_SEED), blocks(40, 0.92987)
    for m_p, m_q, published in ((0, 0, 18.8), (-1, 1, 120)):
        p = rng.multivariate_normal(np.full(40, m_p), covariance, 100_000)
        q = rng.normal(m_q, size=(100_000, 40))
        true = (40 * (m_p - m_q) ** 2 - np.linalg.slogdet(covariance)[1]) / 2
        row(f"{m_p}, {m_q}", true, str(published), compare(p, q, critic="gaussian").kl_forward)


def scaling():
    header("rows a side", "seconds")
    for n in (500, 5000, 50_000):
        (p, q), start = MAIN["bent 6-D shift"].draw(FIRST_SEED, (n, n)), time.perf_counter()
        compare(p, q)
        row(n, round(time.perf_counter() - start, 1))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=[*SETS, "peers", "mdre", "scaling"])
    parser.add_argument("--seeds", type=int, help="default: 20 for main, 1 for new, otherwise 3")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    for part in args.parts:
        if part in SETS:
            accuracy(part, args.seeds or {"main": 20, "new": 1}.get(part, 3), args.workers)
        else:
            {"peers": peers, "mdre": mdre, "scaling": scaling}[part]()


if __name__ == "__main__":
    main()
