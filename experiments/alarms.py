"""How often does `compare` find a difference: where there is none, and where there is a faint one?

python experiments/alarms.py [null] [related] [sorted] [power] [--trials 100]
"""

import argparse
from functools import partial

import numpy as np
from common import header, row
from hard_pairs import four_clusters
from scipy.signal import lfilter
from trials import FIRST_SEED, in_parallel

from gan_ratio import compare


def series(rng, n, d, memory):
    return lfilter([1], [1, -memory], rng.normal(size=(n + 1000, d)), axis=0)[1000:]


def people(rng, n, d, spread):
    return np.repeat(rng.normal(size=(n // 10, d)), 10, axis=0) + rng.normal(0, spread, (n, d))


def two_of(draw):
    return lambda seed: (draw(rng := np.random.default_rng(seed)), draw(rng))


NULL = {
    "200 normals": two_of(lambda rng: rng.normal(size=(200, 1))),
    "300 4-D normals": two_of(lambda rng: rng.normal(size=(300, 4))),
    "200 counts": two_of(lambda rng: rng.poisson(2, (200, 3))),
    "200 Cauchy": two_of(lambda rng: rng.standard_cauchy((200, 2))),
    "120 rows, thrice each": two_of(lambda rng: rng.exponential(size=(120, 2)).repeat(3, 0)),
}
RELATED = {
    "AR(1) 0.9, 2,000 x 3": two_of(partial(series, n=2000, d=3, memory=0.9)),
    "AR(1) 0.99, 1,500 x 1": two_of(partial(series, n=1500, d=1, memory=0.99)),
    "200 people, spread 0.1": two_of(partial(people, n=2000, d=5, spread=0.1)),
    "150 people, spread 0.7": two_of(partial(people, n=1500, d=3, spread=0.7)),
}
POWER = {
    **{f"{n} rows": four_clusters(1.3, n).draw for n in (500, 1000, 2000)},
    "500 rows, no difference": four_clusters(1, 500).draw,
}
SETS = {"null": NULL, "related": RELATED, "power": POWER}


def one_trial(part, name, seed):
    result = compare(*SETS[part][name](seed), seed=seed)
    return result.p_value < 0.05, result.kl_forward.low > 0


def alarms(part, trials, workers):
    header(part, "trials", "p-value below 0.05", "KL shown to be above 0")
    jobs = [(part, name, FIRST_SEED + s) for name in SETS[part] for s in range(trials)]
    found = np.reshape(in_parallel(one_trial, jobs, workers), (-1, trials, 2)).sum(1)
    for name, counts in zip(SETS[part], found, strict=True):
        row(name, trials, *counts)


def sorting():
    header("order", "KL(p||q)", "notes")
    rng = np.random.default_rng(FIRST_SEED)
    classes = rng.integers(6, size=(2, 3000))
    p, q = rng.normal(0, 3, (6, 3))[classes] + rng.normal([[[0.4]], [[0]]], 1, (2, 3000, 3))
    orders = {
        "shuffled": [np.arange(3000)] * 2,
        "by a column": [p[:, 0], q[:, 0]],
        "by class": classes,
    }
    for name, keys in orders.items():
        result = compare(*(x[np.argsort(key)] for x, key in zip((p, q), keys, strict=True)))
        row(name, result.kl_forward, len(result.notes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=[*SETS, "sorted"])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    for part in args.parts:
        sorting() if part == "sorted" else alarms(part, args.trials, args.workers)
