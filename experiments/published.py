"""Each published network learns Fashion-MNIST by class, at a small width and its paper's settings.

python experiments/published.py [dcgan sngan stylegan2 r3gan] [--seed 0]
"""

import argparse
import time

import numpy as np
from common import RESULTS, fresh, header, row
from judges import classify, fashion, fashion_distance
from PIL import Image

from gan_ratio import train

# A width, and the steps that take about a minute of one core.
SIZES = {"dcgan": (16, 2000), "sngan": (8, 500), "stylegan2": (16, 600), "r3gan": (16, 400)}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("networks", nargs="*", default=list(SIZES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--times", type=int, default=1, help="multiplies the steps")
    args = parser.parse_args()
    (images, labels), asked = fashion(), np.arange(2000) % 10
    header("network", "width", "steps", "CPU seconds", "Frechet distance", "drew the class")
    for name in args.networks:
        width, budget = SIZES[name]
        settings = {"network": name, "width": width, "seed": args.seed, "monitor": False}
        for steps in (1, budget * args.times):
            start = time.process_time()
            run = train(images, fresh(name), label=labels, steps=steps, quiet=True, **settings)
            seconds, made = time.process_time() - start, run.sample(len(asked), label=asked, seed=0)
            agreement = (classify("fashion", made) == asked).mean()
            row(name, width, steps, round(seconds), fashion_distance(made), agreement)
        Image.fromarray(np.hstack(made[:30])).save(RESULTS / f"{name}.png")


if __name__ == "__main__":
    main()
