"""What the published networks share: a pyramid that fits any image, and resampling along it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.gan.networks.task import Network, Pair, Task


@dataclass(frozen=True)
class Canvas:
    """A map of about 4x4, doubled until it covers an image of `shape` (C, H, W).

    Generators paint it whole and `crop`; discriminators `pad`. A square image whose side is a
    power of two is its own canvas.
    """

    shape: tuple[int, ...]

    @property
    def doublings(self) -> int:
        return max(1, round(math.log2(max(self.shape[1:]) / 4)))

    @property
    def side(self) -> int:
        """The power of two whose published network and settings this image gets."""
        return 4 << self.doublings

    @property
    def base(self) -> tuple[int, ...]:
        """The height and width of the coarsest map."""
        return tuple(math.ceil(side / 2**self.doublings) for side in self.shape[1:])

    def tapered(self, width: int, knee: int) -> list[int]:
        """Channels from the coarsest map on: level up to `knee` pixels, then halving to `width`."""
        widest = width * max(1, self.side // knee)
        return [min(widest, width << i) for i in range(self.doublings, -1, -1)]

    def pad(self, x: Tensor) -> Tensor:
        return F.pad(x, self._margins) if any(self._margins) else x

    def crop(self, x: Tensor) -> Tensor:
        (left, _, top, _), (_, height, width) = self._margins, self.shape
        return x[:, :, top : top + height, left : left + width]

    @property
    def _margins(self) -> list[int]:
        rows, columns = (
            (base << self.doublings) - side
            for base, side in zip(self.base, self.shape[1:], strict=True)
        )
        return [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]


def on_canvas(
    generator: Callable[[Canvas, int, int, int], nn.Module],
    discriminator: Callable[[Canvas, int, int], nn.Module],
    defaults: Callable[[Task], dict[str, Any]],
) -> Network:
    """The registry's row for two classes, made from the canvas, [latent_dim,] width and classes."""

    def build(task: Task, latent_dim: int, width: int) -> Pair:
        canvas, layout = Canvas(task.shape), torch.channels_last
        return (
            generator(canvas, latent_dim, width, task.classes).to(memory_format=layout),
            discriminator(canvas, width, task.classes).to(memory_format=layout),
        )

    return Network(
        takes="images, with classes or no condition",
        suits=lambda task: task.images and not task.given_shape,
        defaults=defaults,
        build=build,
    )


# Bilinear filters are repeated 2x2 means. As a depthwise convolution they would be slow under a
# gradient penalty, since torch takes its second derivative one channel at a time.
def blur(x: Tensor, padding: int, stride: int = 1) -> Tensor:
    """The filter [1, 3, 3, 1] / 8 along both axes, with zeros for 1 or 2 pixels around x."""
    x = F.avg_pool2d(x, 2, 1, padding=1)
    return F.avg_pool2d(F.avg_pool2d(x, 2, 1, padding=padding - 1), 2, stride)


def halved(x: Tensor) -> Tensor:
    return blur(x, padding=1, stride=2)


def doubled(x: Tensor) -> Tensor:
    x = F.interpolate(x, scale_factor=2.0)  # repeating each pixel is the first of the three means
    return F.avg_pool2d(F.avg_pool2d(x, 2, 1, padding=1), 2, 1)
