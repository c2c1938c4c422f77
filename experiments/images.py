"""Default settings on images, judged by classifiers that training never sees.

python experiments/images.py [halves] [ranking] [conditional] [stacked] [--minutes M]
"""

import argparse
import copy
import time

import numpy as np
import torch
from common import fresh, header, row
from judges import FASHION_TRAIN, classify, digits, fashion, fashion_distance
from pytorch_lightning import Callback
from scipy.stats import entropy, spearmanr

from gan_ratio import compare, train


def halves():
    """Two halves of Fashion-MNIST's test set; then q without half the classes (true JS 0.216)."""
    header("q", "KL(p‖q)", "JS", "p-value", "seconds")
    (images, labels), (others, their_labels) = fashion("t10k"), fashion()
    for name, p, q in (
        ("the other half", images[:5000], images[5000:]),
        ("classes 0 to 4", images[:5000], images[5000:][labels[5000:] < 5]),
        ("classes 0 to 4, 10,000 a side", images, others[their_labels < 5][:10_000]),
    ):
        start = time.perf_counter()
        result = compare(p, q)
        seconds = round(time.perf_counter() - start)
        row(name, result.kl_forward, result.js, f"{result.p_value:.2g}", seconds)


class Samples(Callback):
    """Keeps the averaged generator as it was at each of the monitor's readings."""

    def __init__(self):
        self.kept, self.last = {}, None

    def on_train_batch_start(self, trainer, gan, *_):
        if (js := trainer.callback_metrics.get("js/probe")) is not self.last:
            self.last, self.kept[trainer.global_step] = js, copy.deepcopy(gan.averaged)


def ranking(minutes):
    """The probe's JS against the Frechet distance over one run; then refining its samples."""
    samples = Samples()
    run = train(fashion()[0], fresh("fashion"), minutes=minutes, callbacks=[samples], quiet=True)
    header("step", "probe JS, at least", "Frechet distance")
    z, pairs = torch.randn(5000, run.settings.latent_dim), []
    for reading in run.readings[:-1]:
        generator = samples.kept[reading["step"]]
        x = run.encoding.present(
            run.encoding.decode(torch.cat([generator(each) for each in z.split(250)]))
        )
        pairs.append((reading["js"]["value"], fashion_distance(x)))
        row(reading["step"], *pairs[-1])
    pairs.append((run.final["last"]["js"]["value"], fashion_distance(run.sample(5000, seed=0))))
    row(run.step, *pairs[-1])
    late = pairs[len(pairs) // 2 :]
    print(f"\nSpearman: {spearmanr(pairs)[0]:.2f}; over the later half, {spearmanr(late)[0]:.2f}")
    refined = fashion_distance(run.sample(5000, seed=0, refine=True))
    print(f"Refined: {refined:.2f} from {pairs[-1][1]:.2f}, keeping {run.acceptance_rate:.1%}")
    print(f"Real training images score {fashion_distance(fashion()[0][:5000]):.2f}")


def conditional(minutes):
    run = train(FASHION_TRAIN, fresh("conditional"), minutes=minutes, label="auto", quiet=True)
    asked = np.arange(5000) % 10
    agreed = (classify("fashion", run.sample(5000, seed=0, label=asked)) == asked).mean()
    print(f"\nConditional, {minutes:g} minutes: the classifier agrees {agreed:.1%} of the time")


def stacked(minutes):
    """Three digits as three channels: 1,000 modes."""
    images, _ = digits()
    data = images[np.random.default_rng(0).integers(len(images), size=(60_000, 3))]
    run = train(data.transpose(0, 2, 3, 1), fresh("stacked"), minutes=minutes, quiet=True)
    samples = run.sample(26_000, seed=0)
    mode = sum(10**c * classify("digits", samples[..., c]) for c in range(3))
    counts = np.bincount(mode, minlength=1000)
    kl = entropy(counts, np.ones(1000))
    print(f"\nStacked MNIST, {minutes:g} minutes: {(counts > 0).sum()} modes, KL {kl:.3f}")


def main():
    budgets = {"ranking": 2, "conditional": 5, "stacked": 20}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["halves", *budgets])
    parser.add_argument("--minutes", type=float)
    args = parser.parse_args()
    for part in args.parts:
        if part == "halves":
            halves()
        else:
            globals()[part](args.minutes or budgets[part])


if __name__ == "__main__":
    main()
