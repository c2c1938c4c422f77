"""The GANs that ours is timed against, written the way they usually are."""

import time

import pytorch_lightning as pl
import torch
from torch import nn
from torch.nn import functional as F


def mlp_pair(d=2, latent=16, width=128):
    def mlp(a, b):
        hidden = [m for n in (a, width, width) for m in (nn.Linear(n, width), nn.LeakyReLU(0.2))]
        return nn.Sequential(*hidden, nn.Linear(width, b))

    return mlp(latent, d), mlp(d, 1)


def dcgan_pair(width, latent=100):
    """Radford et al. 2016, for 28x28 grey images."""
    generator = nn.Sequential(
        nn.Unflatten(1, (latent, 1, 1)),
        *(
            nn.ConvTranspose2d(latent, 4 * width, 4, bias=False),
            nn.BatchNorm2d(4 * width),
            nn.ReLU(),
        ),
        *(
            nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, bias=False),
            nn.BatchNorm2d(2 * width),
            nn.ReLU(),
        ),
        *(
            nn.ConvTranspose2d(2 * width, width, 4, 2, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
        ),
        *(nn.ConvTranspose2d(width, 1, 4, 2, 1, bias=False), nn.Tanh()),
    )
    discriminator = nn.Sequential(
        *(nn.Conv2d(1, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2)),
        *(
            nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False),
            nn.BatchNorm2d(2 * width),
            nn.LeakyReLU(0.2),
        ),
        *(
            nn.Conv2d(2 * width, 4 * width, 3, 2, 1, bias=False),
            nn.BatchNorm2d(4 * width),
            nn.LeakyReLU(0.2),
        ),
        *(nn.Conv2d(4 * width, 1, 4, bias=False), nn.Flatten()),
    )
    for layer in (*generator, *discriminator):
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0, 0.02)
    return generator, discriminator


class PlainGAN(pl.LightningModule):
    """Two toggled Adam optimisers and logged losses, as Lightning's tutorial teaches."""

    def __init__(self, generator, discriminator, latent):
        super().__init__()
        self.automatic_optimization = False
        self.generator, self.discriminator, self.latent = generator, discriminator, latent

    def update(self, optimizer, name, loss_of):
        self.toggle_optimizer(optimizer)
        loss = loss_of()
        self.log(name, loss, prog_bar=True)
        self.manual_backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        self.untoggle_optimizer(optimizer)

    def judged(self, x, target):
        logit = self.discriminator(x)
        return F.binary_cross_entropy_with_logits(logit, torch.full_like(logit, target))

    def training_step(self, batch):
        (real,), (optimizer_g, optimizer_d) = batch, self.optimizers()

        def generator_loss():
            self.fake = self.generator(torch.randn(len(real), self.latent, device=real.device))
            return self.judged(self.fake, 1)

        self.update(optimizer_g, "g_loss", generator_loss)
        self.update(
            optimizer_d, "d_loss", lambda: self.judged(real, 1) + self.judged(self.fake.detach(), 0)
        )

    def configure_optimizers(self):
        networks = (self.generator, self.discriminator)
        return [torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999)) for each in networks]


def dcgan_recipe(images, width, marks):
    """Train in a bare float32 loop, and yield 5,000 uint8 samples at each of `marks` seconds."""
    torch.manual_seed(0)
    x, model = torch.tensor(images)[:, None] / 127.5 - 1, PlainGAN(*dcgan_pair(width), 100)
    (optimizer_g, optimizer_d), spent = model.configure_optimizers(), 0.0
    for mark in marks:
        start = time.perf_counter() - spent
        while (spent := time.perf_counter() - start) < mark:
            real, fake = x[torch.randint(len(x), (64,))], model.generator(torch.randn(64, 100))
            optimizer_d.zero_grad()
            (model.judged(real, 1) + model.judged(fake.detach(), 0)).backward()
            optimizer_d.step()
            optimizer_g.zero_grad()
            model.judged(fake, 1).backward()
            optimizer_g.step()
        with torch.no_grad():
            samples = torch.cat([model.generator(z) for z in torch.randn(20, 250, 100)])
        yield ((samples[:, 0] + 1) * 127.5).round().byte().numpy()
