"""pix2pix (Isola et al. 2017): a patch discriminator paints the texture that L1 averages away.

The condition is a mask, and the picture fills it with grain that the mask cannot foretell.
"""

import torch
from pytorch_lightning import Trainer
from torch import nn

from gan_ratio import GAN


def pictures(n):
    place = torch.stack(torch.meshgrid(*2 * [torch.arange(16.0)], indexing="ij"))
    mask = ((place - 4 - 8 * torch.rand(n, 2, 1, 1)).norm(dim=1, keepdim=True) < 5).float()
    return {"image": mask * (1.3 + 0.3 * torch.randn_like(mask)) - 1, "condition": mask}


class Convolutions(nn.Sequential):
    """From a map and the mask to one map: a picture from noise, or patch logits from a picture."""

    def __init__(self, stride):
        first, second = nn.Conv2d(2, 16, 3, padding=1), nn.Conv2d(16, 16, 3, stride, padding=1)
        super().__init__(first, nn.LeakyReLU(0.2), second, nn.LeakyReLU(0.2), nn.Conv2d(16, 1, 1))

    def forward(self, x, mask):
        return super().forward(torch.cat([x.view_as(mask), mask], 1))


class L1Alone(GAN):
    def generator_losses(self, step):
        return {"reconstruction": super().generator_losses(step)["reconstruction"]}


def main(steps=1500, seed=0):
    truth, mask = pictures(500).values()
    painted = {"the data": truth}
    for name, model in (("L1 alone", L1Alone), ("L1 and patches", GAN)):
        torch.manual_seed(seed)
        gan = model(
            Convolutions(1),
            Convolutions(2),
            256,
            given=True,
            reconstruction=0.3,
            r1=0.1,
            r2=0.1,
            lr_d=4e-3,
        )
        Trainer(max_steps=steps, barebones=True).fit(gan, (pictures(8) for _ in range(steps)))
        painted[name] = gan.sample(given=mask)
    for name, x in painted.items():
        agree = ((x > -0.7) == mask.bool()).float().mean()
        print(f"{name}: grain {x[mask == 1].std():.2f}, and {agree:.1%} of pixels follow the mask")


if __name__ == "__main__":
    main()
