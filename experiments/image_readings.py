"""How much the ratio view sees of images, with default settings.

python experiments/image_readings.py bounds    known changes, and a run's samples
python experiments/image_readings.py halves    false alarms between two halves of one set
python experiments/image_readings.py shapes    the bound against a known KL
python experiments/image_readings.py sides     which KL in features rises for which fault
python experiments/image_readings.py follow    the KL in features against DINOv2, along a run
python experiments/image_readings.py choose    the better of two checkpoints, from 200 real images
python experiments/image_readings.py costs     the time of `compare`, of readings and of finishing
python experiments/image_readings.py fidelity  FID and KID against torch-fidelity's

`follow`, `choose` and `bounds` train each data set once for --minutes, and keep the samples.
"""

import argparse
import time
from functools import cache, partial
from itertools import pairwise

import numpy as np
from changes import (
    blurred,
    gridded,
    noisy,
    partly,
    plus,
    shape_pair,
    through_jpeg,
)
from common import RESULTS, command, fresh, header, row
from judges import EMOJI, cifar, dino_judge, fashion, pictures
from PIL import Image
from scipy.stats import spearmanr

from gan_ratio import Probe, compare, load, train

KLS = ("kl_forward", "kl_reverse")
SETS = ("cifar", "fashion", "emoji")


@cache
def split(name):
    """Images to train on, and images that no run sees."""
    if name == "emoji":
        images = pictures(EMOJI)
        return images[360:], images[:360]
    if name == "fashion":
        return fashion()[0][..., None], fashion("t10k")[0][..., None]
    return cifar()[0], cifar("test")[0]


def along(name, minutes):
    """2,000 samples from each of about twelve snapshots of a default run."""
    kept = RESULTS / f"along-{name}-{minutes:g}.npy"
    if not kept.exists():
        out = fresh(f"along-{name}")
        every = {"snapshots": True, "checkpoint_seconds": 5 * minutes}
        train(split(name)[0], out, minutes=minutes, monitor=False, quiet=True, **every)
        runs = sorted(map(load, (out / "snapshots").iterdir()), key=lambda run: run.step)
        np.save(kept, [run.sample(2000, seed=0) for run in runs])
    return np.load(kept)


def late(name, minutes):
    """The last two thirds of `along`, and the judge's distance for each."""
    samples = along(name, minutes)
    samples = samples[len(samples) // 3 :]
    kept = RESULTS / f"judged-{name}-{minutes:g}.npy"
    if not kept.exists():
        rgb = partial(np.repeat, repeats=3 // samples.shape[-1], axis=-1)
        judge = dino_judge(rgb(split(name)[0][:2000]))
        np.save(kept, [judge(rgb(each[:1000])) for each in samples])
    return samples, np.load(kept)


def bounds(args):
    (x, y), clothes = cifar(), fashion()[0]
    other, few = x[5000:10_000], x[5000:7000]
    blue = partial(plus, added=[-4, 0, 4])
    tasks = {
        "CIFAR-10, a default run's samples": lambda: (x[:2000], along("cifar", args.minutes)[-1]),
        "30% blurred (JS 0.117)": lambda: (x[:5000], partly(other, 0.3, blurred)),
        "classes 5-9 dropped (at most 0.216)": lambda: (x[:5000], x[5000:][y[5000:] < 5][:2500]),
        "odd classes dropped": lambda: (x[:5000], x[5000:][y[5000:] % 2 == 0][:2500]),
        "Fashion-MNIST through JPEG 75": lambda: (clothes[:2000], through_jpeg(clothes[2000:4000])),
        "noise of 2 levels": lambda: (x[:2000], noisy(few, 2)),
        "a grid of 2 levels": lambda: (x[:2000], gridded(few, 2)),
        "red down and blue up by 4 levels": lambda: (x[:2000], blue(few)),
        "upside down": lambda: (x[:2000], few[:, ::-1]),
    }
    header("task", "JS, at least", "KL(p,q) in features", "KL(q,p) in features")
    for name, make in tasks.items():
        result = compare(*make())
        row(name, result.js.value, *(result.in_features[kl] for kl in KLS))


def halves(args):
    header("images", "a side", "trials", "p < 0.05", "forward holds 0", "reverse holds 0")
    for name in args.sets:
        images, rng = split(name)[0], np.random.default_rng(0)
        found = [
            compare(*np.split(images[rng.permutation(len(images))[: 2 * args.n]], 2), seed=trial)
            for trial in range(args.trials)
        ]
        held = (sum(each.in_features[kl].low == 0 for each in found) for kl in KLS)
        row(name, args.n, args.trials, sum(each.p_value < 0.05 for each in found), *held)


def shapes(args):
    one = np.eye(8)
    tasks = {
        "moved down": (0.64 * one[1], 1),
        "background": (0.9 * one[7], 1),
        "more varied in size and stretch": (0, 1 + one[2] + one[3]),
        "all eight moved": (0.5, 1),
        "moved and recoloured": (1.4 * (one[0] + one[5]), 1),
    }
    header("shapes", "KL", "bound", "share")
    for name, (shift, spread) in tasks.items():
        p, q, kl = shape_pair(5000, shift, spread, seed=1)
        bound = compare(p, q).kl_forward.value
        row(name, kl, bound, f"{bound / kl:.0%}")


def sides(args):
    header("images", "fault", "KL(p,q) in features", "KL(q,p) in features")
    for name, (x, y) in {"CIFAR-10": cifar(), "Fashion-MNIST": fashion()}.items():
        probe, other, labels = Probe(x[:1000], batch_size=1000), x[1000:], y[1000:]
        faults = {
            "none": other,
            "five classes dropped": other[labels < 5],
            "eight classes dropped": other[labels < 2],
            "a fifth noisy": partly(other[:1000], 0.2, partial(noisy, sd=40)),
            "a fifth blurred": partly(other[:1000], 0.2, partial(blurred, radius=2)),
        }
        for fault, images in faults.items():
            found = probe.read(lambda n, images=images: images[:n]).in_features
            row(name, fault, *(found[kl] for kl in KLS))


def in_features(probe, samples):
    """As a run reads them. This budget pays for 4,000 real images, at a quick reading's size."""
    thorough = len(probe.held_out) > 500
    found = probe.measure(lambda n: samples[:n], thorough, budget=1_600_000).comparison.in_features
    return [found[kl].value for kl in KLS]


def follow(args):
    header("images", "readings", "Spearman: forward", "reverse", "their mean")
    for name in args.sets:
        samples, judged = late(name, args.minutes)
        probe = Probe(split(name)[1][:500], batch_size=2000)
        forward, reverse = np.array([in_features(probe, each) for each in samples]).T
        curves = (forward, reverse, forward + reverse)
        row(name, len(samples), *(spearmanr(each, judged).statistic for each in curves))


def choose(args):
    """Each measure from 200 real images, against its own choice from all, and the judge's."""
    import timm
    import torch
    from sklearn.metrics.pairwise import polynomial_kernel

    from gan_ratio import frechet_distance

    network = timm.create_model("mobilenetv3_large_100", pretrained=True, features_only=True).eval()
    mean, sd = (torch.tensor(network.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))

    @torch.no_grad()
    def features(images):
        x = torch.nn.functional.interpolate(
            torch.tensor(images).permute(0, 3, 1, 2) / 255, 64, mode="bilinear"
        )
        maps = (network((part - mean) / sd) for part in x.split(100))
        return torch.cat([torch.cat([m.mean((2, 3)) for m in each], 1) for each in maps]).numpy()

    def kid(p, q):
        within = [polynomial_kernel(x)[~np.eye(len(x), dtype=bool)].mean() for x in (p, q)]
        return sum(within) - 2 * polynomial_kernel(p, q).mean()

    header("images", "choices", "against", "KL in features", "Frechet", "KID")
    for name in args.sets:
        (samples, judged), real = late(name, args.minutes), split(name)[1][:4000]
        seen, made = features(real), [features(each[:800]) for each in samples]

        def scores(rows, real=real, samples=samples, seen=seen, made=made):
            probe = Probe(real[rows], samples=800, batch_size=800)
            ours = [sum(in_features(probe, each)) for each in samples]
            return [ours, *([way(seen[rows], q) for q in made] for way in (frechet_distance, kid))]

        def better(values):
            return np.array([b < a for a, b in pairwise(np.transpose(values))]).T

        rng = np.random.default_rng(0)
        few = np.array(
            [better(scores(rng.permutation(len(real))[:200])) for _ in range(args.trials)]
        )
        truths = {"itself on all": better(scores(np.arange(len(real)))), "DINOv2": better(judged)}
        for against, truth in truths.items():
            wrong = (few != truth).mean((0, 2))
            row(name, few[:, 0].size, against, *(f"{share:.1%}" for share in wrong))


def costs(args):
    x, folder = cifar()[0], fresh("costs")
    folder.mkdir()
    large = [np.asarray(Image.fromarray(each).resize((256, 256))) for each in x[:110]]
    for name, images in {"p": x[:10_000], "q": x[10_000:20_000], "all": x, "large": large}.items():
        np.save(folder / f"{name}.npy", images)
    header("task", "seconds", "of which")
    row("compare, 10,000 a side", command("compare", folder / "p.npy", folder / "q.npy")[0], "")
    seconds, _ = command("train", folder / "large.npy", "--out", folder / "two", "--steps", 2)
    row("two steps on 110 images of 256 pixels", seconds, "")
    for minutes in (2, 10):
        start = time.perf_counter()
        run = train(x, folder / f"watched-{minutes}", minutes=minutes, quiet=True)
        watched, start = time.perf_counter() - start, time.perf_counter()
        train(x, folder / f"alone-{minutes}", steps=run.step, monitor=False, quiet=True)
        share = 1 - (time.perf_counter() - start) / watched
        row(f"a run of {minutes} minutes", watched, f"{share:.1%} for {len(run.readings)} readings")


def fidelity(args):
    """With --random-weights, both get one Inception with random weights, and nothing downloads."""
    import torch
    import torch_fidelity

    if args.random_weights:
        network = torch_fidelity.FeatureExtractorInceptionV3

        def randomise(self, _):
            rng = torch.Generator().manual_seed(0)
            for weight in (w for w in self.parameters() if w.ndim == 4):
                torch.nn.init.kaiming_normal_(weight, generator=rng)

        network.load_state_dict = randomise
        torch_fidelity.feature_extractor_inceptionv3.load_state_dict_from_url = lambda *_, **__: {}
    folders, x = {"input1": fresh("fidelity-p"), "input2": fresh("fidelity-q")}, cifar()[0]
    for folder, images in zip(folders.values(), (x[:40], blurred(x[40:80])), strict=True):
        folder.mkdir()
        for i, image in enumerate(images):
            Image.fromarray(image).resize((96, 80)).save(folder / f"{i:02}.png")
    ours = compare(*folders.values(), yardsticks=["fid", "kid"]).yardsticks
    theirs = torch_fidelity.calculate_metrics(
        **{name: str(folder) for name, folder in folders.items()},
        **dict.fromkeys(["cuda", "cache", "verbose"], False),
        **dict.fromkeys(["fid", "kid", "save_cpu_ram"], True),
        kid_subset_size=40,
    )
    header("distance", "ours", "torch-fidelity")
    row("FID", f"{ours['fid']:.6g}", f"{theirs['frechet_inception_distance']:.6g}")
    row("KID", f"{ours['kid']:.6g}", f"{theirs['kernel_inception_distance_mean']:.6g}")


def main():
    tasks = (bounds, halves, shapes, sides, follow, choose, costs, fidelity)
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=[task.__name__ for task in tasks])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("-n", type=int, default=300, help="images a side, for halves")
    parser.add_argument("--random-weights", action="store_true")
    args = parser.parse_args()
    next(task for task in tasks if task.__name__ == args.task)(args)


if __name__ == "__main__":
    main()
