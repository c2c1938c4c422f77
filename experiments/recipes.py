"""The recipes that time to quality is measured against, each in a bare float32 loop."""

import copy
import math
import time
from itertools import pairwise

import torch
from baselines import PlainGAN, dcgan_pair
from torch import nn
from torch.nn import functional as F

BATCH = 64


class DCGAN:
    """Radford et al. 2016: Adam at 2e-4 with momentum 0.5."""

    latent = 100

    def __init__(self, shape, width):
        self.model = PlainGAN(*dcgan_pair(width, shape), self.latent)
        self.optimizer_g, self.optimizer_d = self.model.configure_optimizers()
        self.sample = self.model.generator

    def step(self, real, number):
        model, fake = self.model, self.sample(torch.randn(BATCH, self.latent))
        self.optimizer_d.zero_grad()
        (model.judged(real, 1) + model.judged(fake.detach(), 0)).backward()
        self.optimizer_d.step()
        self.optimizer_g.zero_grad()
        model.judged(fake, 1).backward()
        self.optimizer_g.step()


class _Block(nn.Module):
    """An inverted bottleneck around a grouped convolution, which starts as the identity."""

    def __init__(self, channels):
        super().__init__()
        wide = 2 * channels
        self.branch = nn.Sequential(
            *(nn.Conv2d(channels, wide, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(wide, wide, 3, padding=1, groups=max(wide // 16, 1)), nn.LeakyReLU(0.2)),
            nn.Conv2d(wide, channels, 1, bias=False),
        )
        nn.init.zeros_(self.branch[-1].weight)

    def forward(self, h):
        return h + self.branch(h)


class R3GAN:
    """After Huang et al. 2024, with one block at each scale so that a CPU can train it.

    The relativistic loss with R1 and R2 at every step, no normalisation, bilinear resampling, no
    momentum, and an averaged generator. The paper's rate of 2e-4 is for long runs of wide networks.
    """

    latent, gamma, lr = 64, 0.05, 1e-3

    def __init__(self, shape, width):
        channels, side, _ = shape
        count = math.ceil(math.log2(side / 4)) + 1
        scales = [(math.ceil(side / 2**i), width << min(i, 2)) for i in range(count)]
        top = scales[-1][1]

        def stages(scales):
            layers = [_Block(scales[0][1])]
            for (_, a), (size, b) in pairwise(scales):
                resize, mix = nn.Upsample(size, mode="bilinear"), nn.Conv2d(a, b, 1, bias=False)
                layers += [*((mix, resize) if b < a else (resize, mix)), _Block(b)]
            return layers

        self.generator = nn.Sequential(
            *(nn.Linear(self.latent, top * 16), nn.Unflatten(1, (top, 4, 4))),
            *(*stages(scales[::-1]), nn.Conv2d(width, channels, 1)),
        ).to(memory_format=torch.channels_last)
        self.discriminator = nn.Sequential(
            *(nn.Conv2d(channels, width, 1), *stages(scales)),
            *(nn.Flatten(), nn.Linear(top * 16, 1)),
        ).to(memory_format=torch.channels_last)
        self.sample = copy.deepcopy(self.generator).requires_grad_(False)
        self.optimizer_g, self.optimizer_d = (
            torch.optim.Adam(each.parameters(), self.lr, (0.0, 0.99))
            for each in (self.generator, self.discriminator)
        )

    def step(self, real, number):
        fake = self.generator(torch.randn(BATCH, self.latent))
        x = torch.cat([real, fake.detach()]).requires_grad_()
        d = self.discriminator(x)
        (slope,) = torch.autograd.grad(d.sum(), x, create_graph=True)
        penalty = self.gamma / 2 * slope.square().sum() / BATCH
        self.optimizer_d.zero_grad()
        (F.softplus(d[BATCH:] - d[:BATCH]).mean() + penalty).backward()
        self.optimizer_d.step()
        self.optimizer_g.zero_grad()
        loss = F.softplus(self.discriminator(real).detach() - self.discriminator(fake)).mean()
        loss.backward(inputs=list(self.generator.parameters()))
        self.optimizer_g.step()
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
