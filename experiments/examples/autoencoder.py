"""An autoencoder with an adversarial loss: its output looks more like the data, at a cost in L1.

Each digit is its own condition, and there are no latents. Only the generator looks at the
condition, so the discriminator judges whether an output is a digit and not whether it is that one.
"""

import torch
from pytorch_lightning import Trainer
from sklearn.datasets import load_digits
from torch import nn

from gan_ratio import GAN, frechet_distance


def layers(a, b):
    return nn.Linear(a, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, b)


class Autoencoder(nn.Sequential):
    def forward(self, z, x):
        return super().forward(x)


class Judge(nn.Sequential):
    def forward(self, x, original):
        return super().forward(x)


class Weighted(GAN):
    def __init__(self, adversarial):
        networks = Autoencoder(*layers(64, 3), *layers(3, 64)), Judge(*layers(64, 1))
        super().__init__(*networks, latent_dim=0, given=True, reconstruction=1.0, lr_d=3e-3)
        self.adversarial = adversarial

    def generator_losses(self, step):
        losses = super().generator_losses(step)
        return losses | {"generator": self.adversarial * losses["generator"]}


def main(steps=2000, seed=0):
    torch.manual_seed(seed)
    digits = torch.tensor(load_digits().data).float() / 8 - 1
    data, held_out = digits[torch.randperm(len(digits))].split(1200)
    for adversarial in (0.0, 0.3):
        gan, batches = (
            Weighted(adversarial),
            (data[torch.randint(1200, (64,))] for _ in range(steps)),
        )
        Trainer(max_steps=steps, barebones=True).fit(gan, ((x, x) for x in batches))
        output = gan.sample(given=held_out)
        error, distance = (output - held_out).abs().mean(), frechet_distance(held_out, output)
        print(f"adversarial weight {adversarial}: L1 {error:.3f}, Frechet distance {distance:.2f}")


if __name__ == "__main__":
    main()
