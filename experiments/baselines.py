"""The GANs that ours is timed against, written the way they usually are."""

import math
from itertools import pairwise

import pytorch_lightning as pl
import torch
from torch import nn
from torch.nn import functional as F


def mlp_pair(d=2, latent=16, width=128):
    def mlp(a, b):
        hidden = [m for n in (a, width, width) for m in (nn.Linear(n, width), nn.LeakyReLU(0.2))]
        return nn.Sequential(*hidden, nn.Linear(width, b))

    return mlp(latent, d), mlp(d, 1)


def dcgan_pair(width, shape=(1, 28, 28), latent=100):
    """Radford et al. 2016, for square images. A side of 28 halves to 14, 7 and then 4."""
    sides = [shape[1]]
    while sides[-1] > 4:
        sides.append(math.ceil(sides[-1] / 2))
    channels = [shape[0], *(width << i for i in range(len(sides) - 1))]
    up, down = [], []
    for (a, b), side in zip(pairwise(channels), sides, strict=False):
        size, outer = 4 - side % 2, not down
        norm = [] if outer else [nn.BatchNorm2d(b)]
        down += [nn.Conv2d(a, b, size, 2, 1, bias=False), *norm, nn.LeakyReLU(0.2)]
        after = [nn.Tanh()] if outer else [nn.BatchNorm2d(a), nn.ReLU()]
        up = [nn.ConvTranspose2d(b, a, size, 2, 1, bias=False), *after, *up]
    generator = nn.Sequential(
        nn.Unflatten(1, (latent, 1, 1)),
        nn.ConvTranspose2d(latent, channels[-1], 4, bias=False),
        *(nn.BatchNorm2d(channels[-1]), nn.ReLU(), *up),
    )
    discriminator = nn.Sequential(*down, nn.Conv2d(channels[-1], 1, 4, bias=False), nn.Flatten())
    for layer in (*generator, *discriminator):
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0, 0.02)
    return generator, discriminator


class PlainGAN(pl.LightningModule):
    """Two toggled Adam optimisers and logged losses, as Lightning's tutorial teaches.

    With `gamma`, R1 and R2 are added at every `lazy`th step, from the logits that it already has.
    """

    def __init__(self, generator, discriminator, latent, gamma=0.0, lazy=8, fused=None):
        super().__init__()
        self.automatic_optimization = False
        self.generator, self.discriminator, self.latent = generator, discriminator, latent
        self.gamma, self.lazy, self.fused = gamma, lazy, fused

    def update(self, optimizer, name, loss_of):
        self.toggle_optimizer(optimizer)
        loss = loss_of()
        self.log(name, loss, prog_bar=True)
        self.manual_backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        self.untoggle_optimizer(optimizer)

    def judged(self, x, target, penalise=False):
        logit = self.discriminator(x.requires_grad_() if penalise else x)
        loss = F.binary_cross_entropy_with_logits(logit, torch.full_like(logit, target))
        if not penalise:
            return loss
        (slope,) = torch.autograd.grad(logit.sum(), x, create_graph=True)
        return loss + self.lazy * self.gamma / 2 * slope.square().flatten(1).sum(1).mean()

    def training_step(self, batch, index):
        (real,), (optimizer_g, optimizer_d) = batch, self.optimizers()
        penalise = self.gamma > 0 and index % self.lazy == 0

        def generator_loss():
            self.fake = self.generator(torch.randn(len(real), self.latent, device=real.device))
            return self.judged(self.fake, 1)

        def discriminator_loss():
            return self.judged(real, 1, penalise) + self.judged(self.fake.detach(), 0, penalise)

        self.update(optimizer_g, "g_loss", generator_loss)
        self.update(optimizer_d, "d_loss", discriminator_loss)

    def configure_optimizers(self):
        return [
            torch.optim.Adam(network.parameters(), 2e-4, (0.5, 0.999), fused=self.fused)
            for network in (self.generator, self.discriminator)
        ]
