"""Data given a condition, with default settings: regressions, super-resolution and inpainting.

python experiments/conditional.py regression [--minutes 1 | --steps N] [--seeds 0 1 2]
python experiments/conditional.py fashion|cifar [--minutes 2 | --steps N] [--seeds 0 1 2]
"""

import argparse

import numpy as np
import timm
import torch
from common import RESULTS, fresh, header, row
from judges import cifar, dino_judge, fashion, fashion_distance
from PIL import Image

from gan_ratio import GAN, frechet_distance, train

# The centre and the spread of x at each c in [-2, 2]. No default was tuned on the last.
CURVES = {
    "wave": (lambda c: np.sin(2 * c) + 0.3 * c, lambda c: 0.3 + 0.1 * c),
    "bowl": (lambda c: c**2 + np.sin(4 * c), lambda c: 0.05 + 0.3 * np.abs(c)),
    "cubic": (lambda c: c**3 - 2 * c, lambda c: 0.2 * np.exp(0.7 * c)),
    "step, skewed": (lambda c: 2 * np.tanh(4 * c), lambda c: 0.15 + 0.5 * np.exp(-(c**2))),
}


def regression(seed, budget):
    rng, places = np.random.default_rng(seed), np.linspace(-1.9, 1.9, 20)
    for name, (centre, spread) in CURVES.items():
        c = rng.uniform(-2, 2, (20_000, 1))
        noise = rng.gamma(4, 0.5, c.shape) - 2 if "skewed" in name else rng.normal(size=c.shape)
        x = centre(c) + spread(c) * noise
        run = train(x, fresh("regression"), given=c, seed=seed, quiet=True, **budget)
        made = run.sample(given=places.repeat(10_000)[:, None], seed=0).reshape(len(places), -1)
        made = (made - centre(places)[:, None]) / spread(places)[:, None]
        errors = np.abs(made.mean(1)).max(), np.abs(made.std(1) - 1).max()
        row(name, seed, run.step, *errors, (made**3).mean())


class L1Alone(GAN):
    def discriminator_losses(self, step):
        return {"idle": 0 * next(self.discriminator.parameters()).sum()}

    def generator_losses(self, step):
        return {"l1": (step.fake - step.real).abs().mean()}


def shrunk(images):
    """A quarter of the size, by the mean of each 4x4 block."""
    return np.rint(images.reshape(-1, 7, 4, 7, 4).mean((2, 4))).astype(np.uint8)


def holed(images):
    """With the middle 16x16 pixels painted grey."""
    images = images.copy()
    images[:, 8:24, 8:24] = 128
    return images


def efficientnet_judge(reference):
    """A convolutional judge at 64 pixels, which neither training nor the monitor uses."""
    network = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True, num_classes=0).eval()
    mean, sd = (torch.tensor(network.pretrained_cfg[name]) for name in ("mean", "std"))

    @torch.no_grad()
    def features(pixels):
        x = ((torch.tensor(pixels) / 255 - mean) / sd).permute(0, 3, 1, 2)
        larger = torch.nn.Upsample(64, mode="bilinear")
        return torch.cat([network(larger(part)) for part in x.split(100)]).double().numpy()

    real = features(reference)
    return lambda pixels: frechet_distance(real, features(pixels))


def translation(name, seeds, budget, count):
    if name == "fashion":
        x, truth, spoil = fashion()[0], fashion("t10k")[0], shrunk
        judges = {"classifier": fashion_distance}
    else:
        x, truth, spoil = cifar()[0], cifar("test")[0][:count], holed
        judges = {"EfficientNet": efficientnet_judge(truth), "DINOv2": dino_judge(truth)}
    header("loss", "seed", "steps", "grey levels from the input", "from the truth", *judges)
    for seed in seeds:
        shared = {"given": spoil(x), "seed": seed, "quiet": True, **budget}
        ours = train(x, fresh(name), **shared)
        shared |= {"precision": ours.settings.precision, "monitor": False}
        runs = {"default": ours, "L1 alone": train(x, fresh("l1"), model=L1Alone, **shared)}
        made = {loss: run.sample(given=spoil(truth), seed=0) for loss, run in runs.items()}
        for loss, images in made.items():
            pairs = (spoil(images), spoil(truth)), (images, truth)
            gaps = (np.abs(a.astype(float) - b).mean() for a, b in pairs)
            row(loss, seed, runs[loss].step, *gaps, *(judge(images) for judge in judges.values()))
        given = spoil(truth[:16])
        zoom = truth.shape[1] // given.shape[1]
        lines = [given.repeat(zoom, 1).repeat(zoom, 2), made["L1 alone"], made["default"], truth]
        picture = np.concatenate([np.concatenate(line[:16], 1) for line in lines])
        Image.fromarray(picture.repeat(3, 0).repeat(3, 1)).save(RESULTS / f"{name}-{seed}.png")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("task", choices=["regression", "fashion", "cifar"])
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--judged", type=int, default=5000, help="CIFAR-10 test images")
    args = parser.parse_args()
    minutes = args.minutes or (1 if args.task == "regression" else 2)
    budget = {"steps": args.steps} if args.steps else {"minutes": minutes}
    if args.task == "regression":
        header("curve", "seed", "steps", "worst mean, in sd", "worst spread", "third moment")
        for seed in args.seeds:
            regression(seed, budget)
    else:
        translation(args.task, args.seeds, budget, args.judged)


if __name__ == "__main__":
    main()
