"""Default settings on images, judged by classifiers that training never sees.

python experiments/images.py [halves] [ranking] [conditional] [cifar_classes] [stacked] [large]
    [finetune] [--minutes M]
"""

import argparse
import time

import judges
import numpy as np
from common import command, fresh, header, row
from judges import FASHION_TRAIN, classify, digits, fashion, fashion_distance
from scipy.stats import entropy, spearmanr

from gan_ratio import compare, load, train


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


def ranking(minutes):
    """The features' KL against the Frechet distance over one run; then refining its samples."""
    every = 1000 * max(1, round(minutes))
    budget = {"minutes": minutes, "probe_every": every, "snapshot_every": every}
    run = train(fashion()[0], fresh("fashion"), quiet=True, **budget)
    header("step", "KL(p‖q) in features", "Frechet distance")
    pairs = []
    for reading in run.readings:
        if (snapshot := run.path / f"snapshots/step-{reading['step']:08}.pt").exists():
            distance = fashion_distance(load(snapshot).sample(5000, seed=0))
            pairs.append((reading["in_features"]["kl_forward"]["value"], distance))
            row(reading["step"], *pairs[-1])
    late = pairs[len(pairs) // 2 :]
    print(f"\nSpearman: {spearmanr(pairs)[0]:.2f}; over the later half, {spearmanr(late)[0]:.2f}")
    plain, refined = (fashion_distance(run.sample(5000, seed=0, refine=r)) for r in (False, True))
    print(f"Refined: {refined:.2f} from {plain:.2f}, keeping {run.acceptance_rate:.1%}")
    print(f"Real training images score {fashion_distance(fashion()[0][:5000]):.2f}")


def conditional(minutes):
    run = train(FASHION_TRAIN, fresh("conditional"), minutes=minutes, label="auto", quiet=True)
    asked = np.arange(5000) % 10
    agreed = (classify("fashion", run.sample(5000, seed=0, label=asked)) == asked).mean()
    print(f"\nConditional, {minutes:g} minutes: the classifier agrees {agreed:.1%} of the time")


def cifar_classes(minutes):
    (images, labels), asked = judges.cifar(), np.arange(1000) % 10
    run = train(images, fresh("cifar-classes"), minutes=minutes, label=labels, quiet=True)
    agreed = (judges.classify_cifar(run.sample(1000, seed=0, label=asked)) == asked).mean()
    right = (judges.classify_cifar(images[:1000]) == labels[:1000]).mean()
    print(f"\nConditional CIFAR-10, {minutes:g} minutes: the classifier agrees {agreed:.1%} of the")
    print(f"time after {run.step} steps, and is right about {right:.1%} of real images")


def large(minutes, sizes):
    """Icons of 256 pixels, read at each size, and judged as each run is extended."""
    header("pixels", "minutes", "steps", "peak MB", "Frechet distance")
    folder = judges.without_links(judges.LARGE)
    distance = judges.dino_judge(judges.pictures(folder))
    for size in sizes:
        out = fresh(f"large-{size}")
        for mark in (minutes / 4, minutes / 2, minutes):
            settings = ("--size", size, "--minutes", mark, "--resume", "--quiet")
            _, peak = command("train", folder, "--out", out, *settings)
            run = load(out)
            row(size, mark, run.step, round(peak), distance(run.sample(500, seed=0)))


def finetune(minutes):
    """200 CIFAR-10 horses, afresh and from a generator of the nine other classes."""
    (images, labels), (unseen, their_labels) = judges.cifar(), judges.cifar("test")
    few, distance = images[labels == 7][:200], judges.dino_judge(unseen[their_labels == 7])
    brief = {"monitor": False, "quiet": True}
    source = train(images[labels != 7], fresh("source"), minutes=3 * minutes, **brief)
    header("start", "minutes", "steps", "Frechet distance to unseen horses")
    row("the source itself", 3 * minutes, source.step, distance(source.sample(1000, seed=0)))
    for name, start in {"afresh": {}, "fine-tuned": {"init_from": source.path}}.items():
        run = train(few, fresh(name), minutes=minutes, **brief, **start)
        row(name, minutes, run.step, distance(run.sample(1000, seed=0)))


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
    budgets = {"ranking": 2, "conditional": 5, "cifar_classes": 10, "stacked": 20, "large": 10}
    budgets["finetune"] = 1
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["halves", *budgets])
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--sizes", type=int, nargs="+", default=[128, 256], help="for large")
    args = parser.parse_args()
    for part in args.parts:
        if part == "halves":
            halves()
        elif part == "large":
            large(args.minutes or budgets[part], args.sizes)
        else:
            globals()[part](args.minutes or budgets[part])


if __name__ == "__main__":
    main()
