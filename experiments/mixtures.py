"""Default settings on Gaussian mixtures: modes, precision and spread, plain and refined.

python experiments/mixtures.py [--minutes 1] [--seeds 5] [MIXTURE ...]
"""

import argparse

import numpy as np
from common import fresh, header, row
from mixtures_data import MIXTURES, draw, judge

from gan_ratio import train


def metropolis_hastings(run, n, draws=20):
    """The last state of n independent chains (Turner et al. 2019), to hold refining against."""
    rng, state = np.random.default_rng(0), run.sample(n, seed=0)
    g = run.log_ratio(state)
    for step in range(1, draws):
        proposal = run.sample(n, seed=step)
        g_new = run.log_ratio(proposal)
        move = np.log(rng.random(n)) < g_new - g
        state[move], g[move] = proposal[move], g_new[move]
    return state


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("mixtures", nargs="*", default=list(MIXTURES))
    parser.add_argument("--minutes", type=float, default=1.0)
    parser.add_argument("--seeds", type=int, default=5, help="for the grid; the others get one")
    args = parser.parse_args()
    header("mixture", "seed", "steps", "modes, near, spread", "refined", "Metropolis-Hastings")
    for name in args.mixtures:
        for seed in range(args.seeds if name == "grid" else 1):
            out = fresh(f"mixture-{name}-{seed}")
            run = train(draw(name), out=out, minutes=args.minutes, seed=seed, quiet=True)
            ways = (
                run.sample(10_000, seed=0),
                run.sample(10_000, seed=0, refine=True),
                metropolis_hastings(run, 10_000),
            )
            cells = [
                "{}/{modes}, {:.1%}, {:.2f}".format(*judge(name, x), modes=len(MIXTURES[name][0]))
                for x in ways
            ]
            row(name, seed, run.step, *cells)


if __name__ == "__main__":
    main()
