"""Speed, as ratios against baselines run on the same machine.

python experiments/speed.py [steps] [quality] [overhead] [sampling]
"""

import argparse
import logging
import subprocess
import sys
import time
import warnings

import pytorch_lightning as pl
import torch
from baselines import PlainGAN, dcgan_pair, dcgan_recipe, mlp_pair
from common import fresh, header, row
from judges import FASHION_TRAIN, fashion, fashion_distance
from pytorch_lightning.loggers import TensorBoardLogger
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

from gan_ratio import GAN, load
from gan_ratio.runs.hardware import has_bf16
from gan_ratio.training.batches import Batches


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


class StepTimer(pl.Callback):
    def __init__(self):
        self.ends = []

    def on_train_batch_end(self, *_):
        self.ends.append(time.perf_counter())


def per_step(model, batches, count, precision="32-true"):
    """Seconds, leaving out the first fifth."""
    timer = StepTimer()
    pl.Trainer(
        accelerator="cpu",
        max_epochs=1,
        limit_train_batches=count,
        precision=precision,
        callbacks=[timer],
        logger=TensorBoardLogger(fresh("steps")),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, batches)
    ends = timer.ends[count // 5 :]
    return (ends[-1] - ends[0]) / (len(ends) - 1)


def steps():
    """The same networks, batch and loss. Ours has no penalty here, but still averages and logs."""
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    square = torch.randn(2048, 2048)
    peak = 2 * 2048**3 / min(timed(lambda: square @ square) for _ in range(5))
    header("networks", "precision", "plain, ms", "ours, ms", "ratio", "share of float32 peak")
    images = torch.tensor(fashion()[0][:10_000])[:, None] / 127.5 - 1
    for name, pair, latent, x, batch, count in (
        ("3x128 MLP", mlp_pair, 16, torch.randn(256_000, 2), 256, 1000),
        ("width-64 DCGAN", lambda: dcgan_pair(64), 100, images, 64, 60),
    ):
        loader = DataLoader(TensorDataset(x), batch, shuffle=True)
        plain = per_step(PlainGAN(*pair(), latent), loader, count)
        batches = Batches(x, torch.arange(len(x)), None, lambda x: x, batch, 0)

        def ours(pair=pair, latent=latent):
            return GAN(*pair(), latent, r1=0, r2=0)

        with FlopCounterMode(display=False) as flops:
            per_step(ours(), batches, 5)
        for precision in ["32-true", "bf16-mixed"][: 1 + has_bf16(torch.device("cpu"))]:
            fast = per_step(ours(), batches, count, precision)
            share = f"{flops.get_total_flops() / 5 / fast / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
            row(
                name,
                precision,
                round(1e3 * plain, 1),
                round(1e3 * fast, 1),
                round(plain / fast, 2),
                share,
            )


def whole_process(out, *flags):
    command = [sys.executable, "-m", "gan_ratio", "train", FASHION_TRAIN, "--out", out, "--quiet"]
    return timed(lambda: subprocess.run([*command, *map(str, flags)], check=True))


def quality(minutes, seeds, widths):
    """Our Frechet distance after a whole process, and DCGAN's at up to six times as long."""
    header("recipe", "seconds", "Frechet distance")
    for seed in range(seeds):
        seconds = whole_process(out := fresh("quality"), "--minutes", minutes, "--seed", seed)
        row(f"ours, seed {seed}", round(seconds), fashion_distance(load(out).sample(5000, seed=0)))
    marks = [seconds * multiple for multiple in range(1, 7)]
    for width in widths:
        for mark, samples in zip(marks, dcgan_recipe(fashion()[0], width, marks), strict=True):
            row(f"DCGAN, width {width}", round(mark), fashion_distance(samples))


def overhead(count=8000):
    on, off = (
        whole_process(fresh("overhead"), "--steps", count, flag)
        for flag in ("--monitor", "--no-monitor")
    )
    print(f"\n{count:,} steps: {on:.0f} s with the monitor and report, {off:.0f} s without")


def sampling():
    whole_process(out := fresh("sampling"), "--steps", 1, "--no-monitor")
    run, n = load(out), 20_000
    batches = torch.randn(n, run.settings.latent_dim).split(run.sampler.batch_size)
    bare = min(timed(lambda: [run.sampler.generator(z) for z in batches]) for _ in range(3))
    ours = min(timed(lambda: run.sample(n)) for _ in range(3))
    print(f"\nSampling {n:,} images: {ours:.2f} s, {ours / bare:.2f} times the bare generator's")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["steps", "quality", "overhead", "sampling"])
    parser.add_argument("--minutes", type=float, default=0.75, help="our budget, for quality")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--widths", type=int, nargs="*", default=[32, 64])
    args = parser.parse_args()
    for part in args.parts:
        quality(args.minutes, args.seeds, args.widths) if part == "quality" else globals()[part]()


if __name__ == "__main__":
    main()
