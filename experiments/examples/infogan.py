"""InfoGAN (Chen et al. 2016): with no labels, a discrete code finds the ring's eight modes."""

import torch
from pytorch_lightning import Trainer
from torch import nn
from torch.nn import functional as F

from gan_ratio import GAN


def mlp(a, b):
    return nn.Sequential(
        nn.Linear(a, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, b)
    )


def latents(n):
    """One of eight codes, then eight numbers of noise."""
    return torch.cat([F.one_hot(torch.randint(8, (n,)), 8), torch.randn(n, 8)], 1)


class InfoGAN(GAN):
    def __init__(self, weight):
        super().__init__(mlp(16, 2), mlp(2, 1), 16, latents=latents, lr_d=1e-2, lr_g=2e-3)
        self.head, self.weight = mlp(2, 8), weight  # the generator's optimiser trains the head

    def generator_losses(self, step):
        info = F.cross_entropy(self.head(step.fake), step.z[:, :8].argmax(1))
        return super().generator_losses(step) | {"info": self.weight * info}


def main(steps=3000, seed=0):
    angles = torch.arange(8) * torch.pi / 4
    modes = 2 * torch.stack([angles.cos(), angles.sin()], 1)
    for weight in (0.0, 1.0):
        torch.manual_seed(seed)
        ring = (modes[torch.randint(8, (128,))] + 0.2 * torch.randn(128, 2) for _ in range(steps))
        gan = InfoGAN(weight)
        Trainer(max_steps=steps, barebones=True).fit(gan, ring)
        z = latents(8000)
        distance, mode = torch.cdist(gan(z), modes).min(1)
        counts = torch.bincount(8 * z[:, :8].argmax(1) + mode, minlength=64).view(8, 8)
        most, favourite = counts.max(1)
        print(
            f"info weight {weight}: the codes pick {len(favourite.unique())} modes, "
            f"{most.sum() / len(z):.0%} of samples go to their code's mode, "
            f"and {(distance < 0.6).float().mean():.0%} lie within 3 sd of a mode"
        )


if __name__ == "__main__":
    main()
