"""The recipes that time to quality is measured against, each in a bare float32 loop.

The networks and their settings are the built-in ones. No Lightning, monitor or report is timed.
"""

import copy
import time

import torch
from torch.nn.functional import softplus

from gan_ratio.gan.networks.registry import NETWORKS, Task

BATCH = 64


class _Recipe:
    def __init__(self, name, shape, width, **changes):
        network, task = NETWORKS[name], Task(shape=tuple(shape), images=True)
        self.settings = settings = network.defaults(task) | changes
        self.latent = settings["latent_dim"]
        self.generator, self.discriminator = network.build(task, self.latent, width)
        self.optimizer_g, self.optimizer_d = (
            torch.optim.Adam(each.parameters(), lr, (settings["beta1"], settings["beta2"]))
            for each, lr in (
                (self.generator, settings["lr_g"]),
                (self.discriminator, settings["lr_d"]),
            )
        )

    @staticmethod
    def descend(optimizer, loss):
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.param_groups[0]["params"])
        optimizer.step()


class DCGAN(_Recipe):
    """Radford et al. 2016, as published."""

    def __init__(self, shape, width):
        super().__init__("dcgan", shape, width)
        self.sample = self.generator

    def step(self, real, number):
        d, fake = self.discriminator, self.generator(torch.randn(BATCH, self.latent))
        self.descend(self.optimizer_d, (softplus(-d(real)) + softplus(d(fake.detach()))).mean())
        self.descend(self.optimizer_g, softplus(-d(fake)).mean())


class R3GAN(_Recipe):
    """Huang et al. 2024. The paper's rate of 2e-4 is for long runs of wide networks."""

    def __init__(self, shape, width):
        super().__init__("r3gan", shape, width, lr_g=1e-3, lr_d=1e-3, beta2=0.99)
        self.sample = copy.deepcopy(self.generator).requires_grad_(False)

    def step(self, real, number):
        fake = self.generator(torch.randn(BATCH, self.latent))
        x = torch.cat([real, fake.detach()]).requires_grad_()
        d = self.discriminator(x)
        (slope,) = torch.autograd.grad(d.sum(), x, create_graph=True)
        penalty = self.settings["r1"] / 2 * slope.square().sum() / BATCH
        self.descend(self.optimizer_d, softplus(d[BATCH:] - d[:BATCH]).mean() + penalty)
        with torch.no_grad():
            d_real = self.discriminator(real)
        self.descend(self.optimizer_g, softplus(d_real - self.discriminator(fake)).mean())
        for mean, live in zip(self.sample.parameters(), self.generator.parameters(), strict=True):
            mean.lerp_(live.detach(), 1 / max(1, 0.1 * number))


def run(recipe, width, images, marks, n):
    """Train on uint8 (N, H, W, C), and yield the steps and n samples at each of `marks` seconds.

    Only the steps are timed.
    """
    x = torch.tensor(images).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
    model, spent, steps = recipe(x.shape[1:], width), 0.0, 0
    for mark in marks:
        start = time.perf_counter() - spent
        while (spent := time.perf_counter() - start) < mark:
            model.step(x[torch.randint(len(x), (BATCH,))], steps := steps + 1)
        with torch.no_grad():
            made = torch.cat([model.sample(z) for z in torch.randn(n // 100, 100, model.latent)])
        yield steps, ((made.clamp(-1, 1) + 1) * 127.5).round().byte().permute(0, 2, 3, 1).numpy()
