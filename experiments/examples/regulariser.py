"""A new regulariser and its ablation: does matching a batch's moments speed up early training?

Each seed trains once with the term and once without, from the same weights and batches.
"""

import numpy as np
import torch
from pytorch_lightning import Trainer
from scipy.stats import ttest_rel
from torch import nn

from gan_ratio import GAN, Term, compare

MIXING = torch.ones(6, 6).triu() / 2


class Moments(Term):
    """Pulls the samples' mean and covariance towards the real batch's."""

    def generator_loss(self, step):
        means = step.fake.mean(0) - step.real.mean(0)
        covariances = step.fake.T.cov() - step.real.T.cov()
        return means.square().sum() + covariances.square().sum()


def data(n):
    return torch.randn(n, 6) @ MIXING + 1


def js_after(steps, rows, seed, terms):
    torch.manual_seed(seed)
    g, d = (nn.Sequential(nn.Linear(6, 64), nn.ReLU(), nn.Linear(64, n)) for n in (6, 1))
    gan = GAN(g, d, latent_dim=6, terms=terms)
    Trainer(max_steps=steps, barebones=True).fit(gan, (data(128) for _ in range(steps)))
    return compare(data(rows), gan.sample(rows)).js


def main(steps=500, rows=1000, seeds=5):
    found = {}
    for name, terms in (("without", {}), ("with", {"moments": Moments()})):
        readings = [js_after(steps, rows, seed, terms) for seed in range(seeds)]
        found[name] = js = np.array([each.value for each in readings])
        bounds = sum(each.status == "lower_bound" for each in readings)
        print(
            f"{name}: JS {js.mean():.3f}, sd {js.std(ddof=1):.3f}; {bounds} of {seeds} are bounds"
        )
    print(f"paired t-test: p = {ttest_rel(*found.values()).pvalue:.3f}")


if __name__ == "__main__":
    main()
