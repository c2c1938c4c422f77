"""StyleGAN2 (Karras et al. 2020): z is mapped to a style w, which modulates every convolution.

Above 32 pixels this is the paper's configuration F, with 512 channels up to 64 pixels and half as
many with each doubling after that. Up to 32 it has the changes that StyleGAN2-ADA made for
CIFAR-10: two mapping layers, and no style mixing, path length term or residual discriminator.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.gan.networks.canvas import Canvas, blur, doubled, halved, on_canvas
from gan_ratio.gan.networks.heads import full_precision
from gan_ratio.gan.networks.task import Task

_KNEE, _SMALL = 64, 32  # pixels a side


def _activate(h: Tensor) -> Tensor:
    return F.leaky_relu(h, 0.2) * math.sqrt(2)


def _unit(h: Tensor) -> Tensor:
    return h * (h.square().mean(1, keepdim=True) + 1e-8).rsqrt()


class _Equalised(nn.Module):
    """A dense layer, or with `kernel` a convolution, whose weights are scaled as they are used.

    Adam then moves every layer at the same relative speed, times `rate`.
    """

    def __init__(self, a: int, b: int, *kernel: int, rate: float = 1, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(b, a, *kernel) / rate)
        self.bias = nn.Parameter(torch.zeros(b)) if bias else None
        self.rate, self.scale = rate, rate / math.sqrt(a * math.prod(kernel))

    def forward(self, h: Tensor, **placing: Any) -> Tensor:
        bias = None if self.bias is None else self.bias * self.rate
        apply: Any = F.linear if self.weight.ndim == 2 else F.conv2d
        return apply(h, self.weight * self.scale, bias, **placing)


class _Mapping(nn.Module):
    """From z, a class or both to `size` numbers. It learns a hundred times as slowly."""

    def __init__(self, latent_dim: int, classes: int, size: int, depth: int) -> None:
        super().__init__()
        self.classes, self.code = classes, _Equalised(classes, size) if classes else None
        sizes = [latent_dim + (size if classes else 0), *[size] * depth]
        self.layers = nn.ModuleList(_Equalised(a, b, rate=0.01) for a, b in pairwise(sizes))

    def forward(self, z: Tensor | None, y: Tensor | None) -> Tensor:
        inputs = [] if z is None else [z]
        if self.code is not None and y is not None:
            one_hot = y[:, None] == torch.arange(self.classes, device=y.device)
            inputs.append(self.code(one_hot.float()))
        h = torch.cat([_unit(each) for each in inputs], 1)
        for layer in self.layers:
            h = _activate(layer(h))
        return h


class _Styled(nn.Module):
    """A modulated 3x3 convolution, then noise. Scaling the maps equals scaling the weights."""

    def __init__(self, a: int, b: int, w_dim: int, up: bool = False) -> None:
        super().__init__()
        self.style, self.up = _Equalised(w_dim, a), up
        self.weight = nn.Parameter(torch.randn(b, a, 3, 3))
        self.bias, self.noise = nn.Parameter(torch.zeros(b, 1, 1)), nn.Parameter(torch.zeros(()))

    def forward(self, h: Tensor, w: Tensor) -> Tensor:
        with full_precision(h):
            style = self.style(w) + 1
            demodulation = (style.square() @ self.weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        h = h * style.to(h.dtype)[..., None, None]
        if self.up:
            h = blur(F.conv_transpose2d(h, self.weight.transpose(0, 1), stride=2), padding=1)
            demodulation = 4 * demodulation  # three in four of the pixels that it blurs were empty
        else:
            h = F.conv2d(h, self.weight, padding=1)
        noise = torch.randn_like(h[:, :1]) * self.noise
        h = torch.addcmul(noise, h, demodulation.to(h.dtype)[..., None, None])
        return _activate(h + self.bias.to(h.dtype))


class _Paint(nn.Module):
    """A modulated 1x1 convolution to colours, with no demodulation."""

    def __init__(self, channels: int, colours: int, w_dim: int) -> None:
        super().__init__()
        self.style, self.mix = _Equalised(w_dim, channels), _Equalised(channels, colours, 1, 1)

    def forward(self, h: Tensor, w: Tensor) -> Tensor:
        with full_precision(h):
            return self.mix(h * (self.style(w) + 1)[..., None, None])


class StyleGAN2Generator(nn.Module):
    """`synthesis(styles(z, y))`. The noise in its layers is drawn from torch at every call."""

    mean_w: Tensor

    def __init__(self, canvas: Canvas, latent_dim: int, width: int, classes: int) -> None:
        super().__init__()
        widths, small = canvas.tapered(width, _KNEE), canvas.side <= _SMALL
        self.canvas, self.mixing = canvas, 0.0 if small else 0.9
        self.mapping = _Mapping(latent_dim, classes, latent_dim, depth=2 if small else 8)
        self.register_buffer("mean_w", torch.zeros(latent_dim))
        self.constant = nn.Parameter(torch.randn(widths[0], *canvas.base))
        self.layers = nn.ModuleList([_Styled(widths[0], widths[0], latent_dim)])
        for a, b in pairwise(widths):
            self.layers.extend([_Styled(a, b, latent_dim, up=True), _Styled(b, b, latent_dim)])
        self.paints = nn.ModuleList(_Paint(each, canvas.shape[0], latent_dim) for each in widths)

    def styles(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        """w for each layer: (N, layers, latent_dim). In training, later layers may get another."""
        count = len(self.layers) + 1
        with full_precision(z):
            w = self.mapping(z, y)[:, None]
            if self.training:
                self.mean_w.lerp_(w.detach().mean((0, 1)), 0.05)
            if not (self.training and self.mixing):
                return w.repeat(1, count, 1)
            other = self.mapping(torch.randn_like(z), y)[:, None]
        later = torch.arange(count, device=z.device) >= torch.randint(1, count, (), device=z.device)
        mixed = later & (torch.rand((), device=z.device) < self.mixing)
        return torch.where(mixed[:, None], other, w)

    def synthesis(self, w: Tensor) -> Tensor:
        """Each scale adds to the image, painting with the style of the layer that follows it."""
        h = self.constant.expand(w.shape[0], -1, -1, -1)
        h, image = h.contiguous(memory_format=torch.channels_last), None
        for i, layer in enumerate(self.layers):
            h = layer(h, w[:, i])
            if i % 2 == 0:
                detail = self.paints[i // 2](h, w[:, i + 1])
                image = detail if image is None else doubled(image) + detail
        assert image is not None
        return self.canvas.crop(image)

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        return self.synthesis(self.styles(z, y))

    def truncated(self, z: Tensor, y: Tensor | None = None, *, psi: float) -> Tensor:
        """With each style at `psi` times its distance from the mean style."""
        return self.synthesis(self.mean_w.lerp(self.styles(z, y), psi))


class _Down(nn.Module):
    def __init__(self, a: int, b: int, residual: bool) -> None:
        super().__init__()
        self.first, self.second = _Equalised(a, a, 3, 3), _Equalised(a, b, 3, 3)
        self.shortcut = _Equalised(a, b, 1, 1, bias=False) if residual else None

    def forward(self, h: Tensor) -> Tensor:
        branch = _activate(self.first(h, padding=1))
        branch = _activate(self.second(blur(branch, padding=2), stride=2))
        if self.shortcut is None:
            return branch
        return (branch + self.shortcut(halved(h))) / math.sqrt(2)


class _WithSpread(nn.Module):
    """Adds a channel that holds the standard deviation within each group of samples.

    Outside training it holds the usual value, so that an image's score is its own.
    """

    usual: Tensor

    def __init__(self, group: int) -> None:
        super().__init__()
        self.group = group
        self.register_buffer("usual", torch.zeros(()))

    def forward(self, h: Tensor) -> Tensor:
        spread = self.usual
        if self.training:
            group = len(h) if len(h) % self.group else self.group
            variance = h.unflatten(0, (group, -1)).var(0, correction=0)
            spread = (variance + 1e-8).sqrt().mean((1, 2, 3), keepdim=True).repeat(group, 1, 1, 1)
            self.usual.lerp_(spread.detach().mean(), 0.05)
        return torch.cat([h, spread.expand_as(h[:, :1])], 1)


class StyleGAN2Discriminator(nn.Module):
    per_sample = False  # it sees the spread of a batch

    def __init__(self, canvas: Canvas, width: int, classes: int) -> None:
        super().__init__()
        widths, small = canvas.tapered(width, _KNEE)[::-1], canvas.side <= _SMALL
        top, self.canvas = widths[-1], canvas
        self.look = _Equalised(canvas.shape[0], width, 1, 1)
        self.blocks = nn.Sequential(*(_Down(a, b, not small) for a, b in pairwise(widths)))
        self.spread, self.conv = _WithSpread(32 if small else 4), _Equalised(top + 1, top, 3, 3)
        self.dense = _Equalised(top * math.prod(canvas.base), top)
        self.last = _Equalised(top, top if classes else 1)
        self.projection = _Mapping(0, classes, top, depth=8) if classes else None

    def forward(self, x: Tensor, y: Tensor | None = None) -> Tensor:
        h = self.blocks(_activate(self.look(self.canvas.pad(x))))
        with full_precision(h):
            h = _activate(self.conv(self.spread(h.float()), padding=1))
            h = self.last(_activate(self.dense(h.flatten(1))))
            if self.projection is not None:
                h = h * self.projection(None, y) / math.sqrt(h.shape[1])
            return h.sum(1)


def _defaults(task: Task) -> dict[str, Any]:
    side = Canvas(task.shape).side
    published = max(512 * _KNEE // max(side, _KNEE), 8)
    batch = max(min(4096 // side, 64), 4) if task.gpu else max(min(1024 // side, 32), 4)
    rate = 0.002 if side >= 1024 else 0.0025
    return {
        "width": published if task.gpu else max(published // 16, 8),
        "latent_dim": 512 if task.gpu else 128,
        "batch_size": batch,
        "objective": "logistic",
        "r1": 0.01 if side <= _SMALL else 0.0002 * side**2 / batch,  # StyleGAN2-ADA's rule
        "r2": 0.0,
        "path_length": 0.0 if side <= _SMALL else 2.0,
        "lazy": 16,
        "lr_g": rate,
        "lr_d": rate,
        "beta1": 0.0,
        "beta2": 0.99,
        "schedule": "constant",
        "average": 0.072,  # a half-life of a twentieth of the run so far,
        "average_steps": 11_271 if side <= _SMALL else 451,  # up to 7,812 or 312 steps
        "augment": None,  # adaptive, however many images there are
    }


STYLEGAN2 = on_canvas(StyleGAN2Generator, StyleGAN2Discriminator, _defaults)
