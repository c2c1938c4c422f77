"""Images as a frozen encoder sees them: from a slightly different place each time.

A pattern that fools the encoder at one position and scale seldom does at the next, so the moves
leave the generator little to gain by painting such patterns.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.core.pretrained import load_backbone
from gan_ratio.gan.resampling import interpolation

WEIGHTS = (2.0, 0.5, 1.0, 1.0, 1.0, 1.0)  # of the views
_STAGES = (1, 2, 3)
_STEM = ((7, 7), (2, 2), (3, 3))  # a ResNet's kernel, stride and padding
_SIDES = (64, 128)  # the least and the most that the encoder is shown, as a square's
_BLUR = 1.5  # in the encoder's pixels, to hide the finest patterns from it
_SHIFT, _ZOOM = 0.06, 0.1  # at most, as shares of a side


class Glance:
    """Maps images (N, C, H, W) in [-1, 1] to six views, each a matrix of features.

    They are an 8x8 thumbnail, the vividness and the roughness, which keep colour and texture
    true where the encoder cares little for them, and then the encoder's three stages.
    It is no `nn.Module`, so that its weights are neither saved with a model nor sent between ranks.
    """

    def __init__(self, encoder: str) -> None:
        self.backbone = load_backbone(encoder, _STAGES)
        stem = getattr(self.backbone.network, "conv1", None)
        if type(stem) is nn.Conv2d and (stem.kernel_size, stem.stride, stem.padding) == _STEM:
            self.backbone.network.conv1 = FoldedStem(stem)
        self.backbone.requires_grad_(False)
        self._place: tuple[torch.device, torch.dtype] | None = None

    def __call__(self, x: Tensor) -> list[Tensor]:
        """Each stage's map is averaged over its quarters, which keeps a little of the layout."""
        mixed = torch.is_autocast_enabled(x.device.type)
        dtype = torch.get_autocast_dtype(x.device.type) if mixed else torch.float32
        if self._place != (x.device, dtype):  # autocast would cast frozen weights at every call
            self._place = x.device, dtype
            # On a Mac, BatchNorm's gradient may be wrong for channels-last maps.
            layout = torch.contiguous_format if x.is_mps else torch.channels_last
            self.backbone.to(x.device).network.to(dtype, memory_format=layout)
        with torch.autocast(x.device.type, enabled=False):
            x = as_rgb(x.float().contiguous())
            seen = moved(x)
        thumbnail = F.avg_pool2d(seen, (seen.shape[2] // 8, seen.shape[3] // 8)).flatten(1)
        return [thumbnail, vividness(seen), roughness(x), *map(_quarters, self.backbone(seen))]


def as_rgb(x: Tensor) -> Tensor:
    """RGB in [0, 1]. Transparent images, with colour multiplied by alpha, are laid over white."""
    if x.shape[1] == 4:
        return ((x[:, :3] - x[:, 3:]) / 2 + 1).clamp(max=1)  # no colour is brighter than white
    return ((x + 1) / 2).expand(-1, 3, -1, -1)


def moved(x: Tensor) -> Tensor:
    """Each image resized for the encoder, and shifted, stretched and mirrored at random."""
    side = math.sqrt(x.shape[2] * x.shape[3])
    scale = min(max(side, _SIDES[0]), _SIDES[1]) / side
    # Multiples of 32, so that the coarsest map divides into quarters.
    height, width = (32 * max(1, round(each * scale / 32)) for each in x.shape[2:])
    return _resampling(x, 2, height, mirror=False) @ x @ _resampling(x, 3, width, mirror=True).mT


def _resampling(x: Tensor, axis: int, size: int, mirror: bool) -> Tensor:
    """(N, 1, size, old size), for one axis."""
    old = x.shape[axis]
    zoom, shift, side = torch.rand(3, len(x), 1, 1, 1, device=x.device) * 2 - 1
    places = (torch.arange(size, device=x.device)[:, None] + 0.5) / size - 0.5
    places = places * (1 + _ZOOM * zoom) * (side.sign() if mirror else 1) + _SHIFT * shift
    return interpolation((places + 0.5) * old, old, max(1, _BLUR * old / size))


def roughness(x: Tensor) -> Tensor:
    """(N, 6): the mean log curvature of green and of two colour differences, down and across.

    The log makes a faint pattern on a flat ground count for as much as an edge.
    """
    x = torch.cat([x[:, 1:2], x[:, ::2] - x[:, 1:2]], 1)
    down, across = ((x.diff(2, axis).abs() + 0.01).log().mean((2, 3)) for axis in (2, 3))
    return torch.cat([down, across], 1)


def vividness(x: Tensor) -> Tensor:
    """(N, 2): the saturation and the contrast.

    They are a view of their own, since fading is a cheap way to lower the roughness.
    """
    grey = x.mean(1, keepdim=True)
    spreads = (x - grey, grey - grey.mean((2, 3), keepdim=True))
    return torch.stack([each.abs().mean((1, 2, 3)) for each in spreads], 1)


def _quarters(h: Tensor) -> Tensor:
    pooled = F.avg_pool2d(h, (h.shape[2] // 2, h.shape[3] // 2))
    return pooled.permute(0, 2, 3, 1).flatten(1).float()


class FoldedStem(nn.Module):
    """A ResNet's first convolution, on 2x2 pixels folded into channels.

    The result is the same, and on a CPU the gradient takes a quarter of the time.
    """

    def __init__(self, stem: nn.Conv2d) -> None:
        super().__init__()
        weight = F.pixel_unshuffle(F.pad(stem.weight, (1, 0, 1, 0)), 2)
        self.weight, self.bias = nn.Parameter(weight), stem.bias

    def forward(self, x: Tensor) -> Tensor:
        """x has an even height and width."""
        folded = F.pixel_unshuffle(F.pad(x.to(self.weight.dtype), (4, 2, 4, 2)), 2)
        return F.conv2d(folded, self.weight, self.bias)
