"""Time for a step, against a plain Lightning GAN.

Both sides have the same networks, DataLoader, loss and logger, and the default lazy R1 and R2.
The data is noise of the right shape, since a step takes as long whatever the numbers are.

python experiments/steps.py [mlp] [dcgan] [--device cpu] [--rounds 5] [--compile]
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
from pytorch_lightning.loggers import TensorBoardLogger
from torch.utils.data import DataLoader, TensorDataset

from gan_ratio import GAN

GAMMA, LAZY = 0.1, 8
WARM_UP = 2 * LAZY  # steps that are not timed, in which any compiling is done
# The title, the networks, the latents' width, a batch's shape, and the steps to time on a CPU.
CASES = {
    "mlp": ("3x128 MLP", mlp_pair, 16, (256, 2), 320),
    "dcgan": ("width-64 DCGAN", lambda: dcgan_pair(64), 100, (64, 1, 28, 28), 16),
}
# The model, its keywords and the precision.
WAYS = {
    "plain": (PlainGAN, {}, "32-true"),
    "plain, fused Adam": (PlainGAN, {"fused": True}, "32-true"),
    "ours": (GAN, {}, "32-true"),
    "plain, bf16": (PlainGAN, {}, "bf16-mixed"),
    "ours, bf16": (GAN, {}, "bf16-mixed"),
    "ours, compiled": (GAN, {"compile": True}, "32-true"),
    "ours, CUDA graphs": (GAN, {"cuda_graphs": True}, "32-true"),
}


class Stopwatch(pl.Callback):
    def on_train_batch_end(self, trainer, model, output, batch, index):
        if index + 1 in (WARM_UP, trainer.num_training_batches):
            torch.get_device_module(model.device).synchronize()
            if index + 1 == WARM_UP:
                self.start = time.perf_counter()
            else:
                self.seconds = (time.perf_counter() - self.start) / (index + 1 - WARM_UP)


def seconds_per_step(case, way, device, steps):
    (_, pair, latent, (batch, *shape), _), (kind, keywords, precision) = CASES[case], WAYS[way]
    penalties = {"r1": GAMMA, "r2": GAMMA} if kind is GAN else {"gamma": GAMMA}
    model, watch = kind(*pair(), latent, lazy=LAZY, **penalties, **keywords), Stopwatch()
    x = torch.rand((WARM_UP + steps) * batch, *shape) * 2 - 1
    torch.compiler.reset()  # or earlier models use up torch's allowance of compiled variants
    pl.Trainer(
        accelerator=device.type,
        devices=1 if device.index is None else [device.index],
        max_epochs=1,
        precision=precision,
        callbacks=[watch],
        logger=TensorBoardLogger(fresh("steps")),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, DataLoader(TensorDataset(x), batch, shuffle=True))
    return watch.seconds


def ways_for(device, compiled):
    """Without `compiled`, only the eager ones. CUDA graphs need CUDA."""
    left_out = [] if compiled else ["ours, compiled"]
    left_out += [] if compiled and device.type == "cuda" else ["ours, CUDA graphs"]
    return [way for way in WAYS if way not in left_out]


def print_table(device, cases=tuple(CASES), ways=None, rounds=5, steps=None):
    """`steps` are timed in each round, and should be a multiple of `LAZY`."""
    device = torch.device(device)
    ways = ways or ways_for(device, compiled=False)
    header("networks", "way", "ms a step", f"times as fast as {ways[0]}")
    for case in cases:
        count = steps or (CASES[case][-1] if device.type == "cpu" else 320)
        # In turns, so that a busy spell on the machine slows all alike.
        times = [
            {way: seconds_per_step(case, way, device, count) for way in ways} for _ in range(rounds)
        ]
        for way in ways:
            ratio = median(each[ways[0]] / each[way] for each in times)
            seconds = median(each[way] for each in times)
            row(CASES[case][0], way, f"{1e3 * seconds:.2f}", f"{ratio:.2f}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compile", action="store_true", help="time torch.compile as well")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    print_table(args.device, args.cases, ways_for(args.device, args.compile), args.rounds)


if __name__ == "__main__":
    main()
