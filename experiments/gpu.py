"""All that needs a real GPU, in under ten minutes and with no network.

It runs the device tests, times steps beside a plain Lightning GAN, and trains the default networks
beside the DCGAN recipe for the same time. Data and encoders that are not given are stand-ins:
drawn shapes, and networks with random weights. Those serve for timing, and say nothing of quality.

python experiments/gpu.py [tests] [steps] [quality] [--data PATH] [--encoder DIR]
    [--pull-encoder DIR] [--seconds 45] [--device auto] [--quick]
"""

import argparse
import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import steps
import timm
import torch
from common import RESULTS, fresh, header, row
from overhead import timed_run
from PIL import Image

from gan_ratio.core.devices import find_device
from gan_ratio.data.images.grid import grid

CASES = Path(__file__).parents[1] / "tests/devices/cases.py"


def tests(args):
    only = ["-k", "random_stream"] if args.quick else []
    device = "sim" if args.device.type == "cpu" else args.device.type
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", CASES, *only]
    return subprocess.run(command, env=os.environ | {"GAN_RATIO_DEVICE": device}).returncode


def step_times(args):
    ways = steps.ways_for(args.device, compiled=not args.quick)
    if args.quick:
        return steps.print_table(args.device, ["mlp"], ["plain", "ours"], rounds=1, steps=8)
    return steps.print_table(args.device, ways=ways, rounds=1)


def quality(args):
    data = args.data or discs(*((130, 8) if args.quick else (20_000, 32)))
    small = "test_resnet" if args.quick else None
    encoder = args.encoder or untrained(small or "mobilenetv3_large_100")
    shared = {"device": str(args.device), "encoder": encoder, "minutes": args.seconds / 60}
    ours = {"pull_encoder": args.pull_encoder or untrained(small or "resnet18")}
    recipes = {"default": ours, "DCGAN recipe": {"network": "dcgan"}}
    if args.device.type == "cuda":
        recipes["default, CUDA graphs"] = ours | {"cuda_graphs": True}
    if args.quick:
        recipes = {"default": {"pull": 0, "width": 4, "minutes": 0.002}}
    curves = {}
    header("networks", "steps", "KL in features", "readings", "share of readings", "seconds to end")
    for name, settings in recipes.items():
        run, _, during, after, scorer = timed_run(data, "gpu", **shared | settings)
        curves[name] = [(r["step"] / run.step * run.seconds, distance(r)) for r in run.readings]
        cells = f"{during / run.seconds:.1%}", f"{after + scorer:.1f}"
        row(name, run.step, curves[name][-1][1], len(run.readings), *cells)
        samples = grid(run.sampler.values(100, None, 0))
        Image.fromarray(samples.squeeze()).save(RESULTS / f"gpu-{len(curves)}.png")
    if baseline := curves.get("DCGAN recipe"):
        goal = min(value for _, value in baseline)
        header("networks", f"seconds to the DCGAN recipe's best, {goal:.2f}")
        for name, curve in curves.items():
            row(name, next((f"{t:.0f}" for t, value in curve if value <= goal), "not reached"))


def distance(reading):
    """The mean of the two KLs between normals in the encoder's features."""
    return np.mean([reading["in_features"][k]["value"] for k in ("kl_forward", "kl_reverse")])


def discs(n, side):
    rng, place = np.random.default_rng(0), np.linspace(0, 1, side)
    x, y, radius = rng.uniform([0.3, 0.3, 0.1], [0.7, 0.7, 0.3], (n, 3)).T[..., None, None]
    inside = np.hypot(place - x, place[:, None] - y) < radius
    return np.where(inside[..., None], *rng.integers(0, 256, (2, n, 1, 1, 3), dtype=np.uint8))


def untrained(name):
    folder = fresh(f"untrained-{name}")
    timm.models.save_for_hf(timm.create_model(name), folder, safe_serialization=True)
    return str(folder)


PARTS = {"tests": tests, "steps": step_times, "quality": quality}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--data", help="images, as train reads them")
    parser.add_argument("--encoder", help="a folder with the timm model that readings use")
    parser.add_argument("--pull-encoder", help="and with the one that training uses")
    parser.add_argument("--seconds", type=float, default=45, help="of each training run")
    parser.add_argument("--device", type=find_device, default="auto")
    parser.add_argument("--quick", action="store_true", help="only check that it all runs")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    name = torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else args.device
    print(f"{name}, torch {torch.__version__}", flush=True)
    return any([PARTS[part](args) for part in args.parts])  # noqa: C419  (all must run)


if __name__ == "__main__":
    sys.exit(main())
