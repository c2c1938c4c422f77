"""The monitor on a model that is no GAN: flow matching (Lipman et al. 2023) on two moons.

The loss levels off far above 0 and says little of the samples. The monitor reads how far they are
from the data, and needs only a `sample` method.
"""

import torch
from pytorch_lightning import LightningModule, Trainer
from sklearn.datasets import make_moons
from torch import nn

from gan_ratio import RatioMonitor


class Flow(LightningModule):
    def __init__(self):
        super().__init__()
        hidden = [layer for n in (3, 96, 96) for layer in (nn.Linear(n, 96), nn.SiLU())]
        self.velocity = nn.Sequential(*hidden, nn.Linear(96, 2))

    def training_step(self, x):
        noise, t = torch.randn_like(x), torch.rand_like(x[:, :1])
        velocity = self.velocity(torch.cat([noise.lerp(x, t), t], 1))
        return (velocity - (x - noise)).square().mean()

    def configure_optimizers(self):
        adam = torch.optim.Adam(self.parameters(), 1e-2)
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, self.trainer.max_steps)
        return [adam], [{"scheduler": cosine, "interval": "step"}]

    def sample(self, n):
        x = torch.randn(n, 2, device=self.device)
        for t in (torch.arange(50) / 50).tolist():
            x = x + self.velocity(torch.cat([x, torch.full_like(x[:, :1], t)], 1)) / 50
        return x


def main(steps=3000, rows=2000):
    torch.manual_seed(0)
    moons = torch.tensor(make_moons(20_000 + rows, noise=0.1, random_state=0)[0]).float()
    data, held_out = moons.split(20_000)
    monitor = RatioMonitor(held_out, every=max(steps // 5, 2), thorough=False)
    batches = (data[torch.randint(len(data), (256,))] for _ in range(steps))
    Trainer(max_steps=steps, callbacks=[monitor], barebones=True).fit(Flow(), batches)
    for reading in monitor.readings:
        print(
            f"step {reading['step']}: JS {reading['js']['value']:.3f} ({reading['js']['status']})"
        )
    print("At the end, KL(p||q):", monitor.result.kl_forward)


if __name__ == "__main__":
    main()
