"""Time for a step, against a plain Lightning GAN with the same networks, batch and loss.

python experiments/steps.py [--device cpu] [--rounds 5] [--compile]
"""

import argparse
import logging
import time
import warnings
from statistics import median

import pytorch_lightning as pl
import torch
from baselines import PlainGAN, dcgan_pair, mlp_pair
from common import fresh, header, row
from judges import fashion
from pytorch_lightning.loggers import TensorBoardLogger
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

from gan_ratio import GAN
from gan_ratio.core.devices import has_bf16
from gan_ratio.gan.batches import Batches


def now(device):
    torch.get_device_module(device).synchronize()
    return time.perf_counter()


class Stopwatch(pl.Callback):
    """Leaves out the first fifth of the steps."""

    def __init__(self, count):
        self.first, self.last = count // 5, count - 1

    def on_train_batch_end(self, trainer, model, output, batch, index):
        if index == self.first:
            self.start = now(model.device)
        if index == self.last:
            self.seconds = (now(model.device) - self.start) / (self.last - self.first)


def per_step(model, batches, count, device, precision="32-true"):
    watch = Stopwatch(count)
    pl.Trainer(
        accelerator=device.type,
        devices=1,
        max_epochs=1,
        limit_train_batches=count,
        precision=precision,
        callbacks=[watch],
        logger=TensorBoardLogger(fresh("steps")),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, batches)
    return watch.seconds


def peak(device, dtype):
    """Operations a second in a large matrix product. On a CPU, the better of MKL and oneDNN."""
    square, times = torch.randn(2048, 2048, device=device, dtype=dtype), []
    for each in 6 * [square, *([square.to_mkldnn()] if device.type == "cpu" else [])]:
        start = now(device)
        torch.nn.functional.linear(each, each)
        times.append(now(device) - start)
    return 2 * 2048**3 / min(times)


def measure(name, pair, latent, x, batch, count, device, args):
    loader = DataLoader(TensorDataset(x), batch, shuffle=True)
    stream = Batches(x.to(device), torch.arange(len(x)), None, lambda x: x, batch, 0, device)

    def ours(batches, count=count, precision="32-true", compiled=False, gamma=0):
        networks = pair()
        for network in networks if compiled else ():
            network.compile()
        model = GAN(*networks, latent, r1=gamma, r2=gamma)
        return per_step(model, batches, count, device, precision)

    ways = {
        "plain": lambda: per_step(PlainGAN(*pair(), latent), loader, count, device),
        "ours": lambda: ours(stream),
        "ours, from the same DataLoader": lambda: ours(loader),
        "ours, with the default penalties": lambda: ours(stream, gamma=None),
    }
    if has_bf16(device):
        ways["ours, in bf16"] = lambda: ours(stream, precision="bf16-mixed")
    if args.compile:
        ways["ours, compiled"] = lambda: ours(stream, compiled=True)
    with FlopCounterMode(display=False) as flops:
        ours(stream, 5)
    # In turns, so that a busy spell on the machine slows all alike.
    rounds = [{way: run() for way, run in ways.items()} for _ in range(args.rounds)]
    for way in ways:
        best = peak(device, torch.bfloat16 if "bf16" in way else torch.float32)
        seconds = median(each[way] for each in rounds)
        ratio = median(each["plain"] / each[way] for each in rounds)
        share = f"{flops.get_total_flops() / 5 / seconds / best:.0%} of {best / 1e9:.0f} GFLOP/s"
        row(name, way, f"{1e3 * seconds:.1f}", f"{ratio:.2f}", share)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("pairs", nargs="*", default=["mlp", "dcgan"])
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action="store_true", help="time torch.compile as well")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    images = torch.tensor(fashion()[0][:10_000])[:, None] / 127.5 - 1
    pairs = {
        "mlp": ("3x128 MLP", mlp_pair, 16, torch.randn(256_000, 2), 256, 400),
        "dcgan": ("width-64 DCGAN", lambda: dcgan_pair(64), 100, images, 64, 21),
    }
    header("networks", "way", "ms a step", "ratio", "share of the peak")
    for name in args.pairs:
        measure(*pairs[name], args.device, args)


if __name__ == "__main__":
    main()
