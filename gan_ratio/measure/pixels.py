"""Statistics of an image's pixels, which show what encoders are trained to ignore.

Noise, blur and compression change the spectrum and the small differences between neighbours. Grids
repeat from block to block. Colour shifts and clipping change the histogram. All functions take
(N, C, H, W) floats from 0 to 255, on any device, and return one row for each image.
"""

from functools import lru_cache

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

_BLOCK = 8  # JPEG's, and a multiple of the period that upsampling layers leave
_WINDOW = 128  # texture is read at full resolution, in a central window of this side
_LUMA_CHROMA = [[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]
_LEVELS = [1, 2, 4, 8, 16, 32, 64, 96, 128, 160, 192, 224, 240, 248, 253, 255]


def resized(x: Tensor, height: int, width: int, mode: str = "bilinear") -> Tensor:
    """With antialiasing, as two products, which every device computes alike."""
    rows = _resizing(x.shape[2], height, mode, x.device)
    return rows.T @ (x @ _resizing(x.shape[3], width, mode, x.device))


@lru_cache(64)
def _resizing(old: int, new: int, mode: str, device: torch.device) -> Tensor:
    identity = torch.eye(old)[None, None]
    return F.interpolate(identity, (old, new), mode=mode, antialias=mode != "area")[0, 0].to(device)


@lru_cache(8)
def _constants(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The colour transform, a block's cosine transform, and the bin of each of the 256 levels."""
    cosines = dct(np.eye(_BLOCK), norm="ortho")
    bins = np.eye(len(_LEVELS) + 1)[np.searchsorted(_LEVELS, np.arange(256), side="right")]
    colours, block, levels = (
        torch.tensor(each, dtype=torch.float32).to(device)
        for each in (_LUMA_CHROMA, np.kron(cosines, cosines), bins)
    )
    return colours, block, levels


def _planes(x: Tensor) -> Tensor:
    """Brightness first, then any two colour differences, then any alpha."""
    if x.shape[1] == 1:
        return x
    mixed = (_constants(x.device)[0] @ x[:, :3].flatten(2)).unflatten(2, x.shape[2:])
    return torch.cat([mixed, x[:, 3:]], 1)


def texture(x: Tensor) -> Tensor:
    """The spectrum, the differences between neighbours, and the histogram."""
    top, left = (max(side - _WINDOW, 0) // (4 * _BLOCK) * 2 * _BLOCK for side in x.shape[2:])
    x = x[..., top : top + _WINDOW, left : left + _WINDOW]
    padding = (0, -x.shape[3] % _BLOCK, 0, -x.shape[2] % _BLOCK)
    planes = F.pad(_planes(x), padding, mode="replicate")
    parts = [*_spectrum(planes), *_differences(planes), *_histogram(x)]
    return torch.cat([part.flatten(1) for part in parts], 1)


def _spectrum(planes: Tensor) -> list[Tensor]:
    blocks = planes.unfold(2, _BLOCK, _BLOCK).unfold(3, _BLOCK, _BLOCK).flatten(4).flatten(2, 3)
    waves = blocks @ _constants(planes.device)[1]  # (N, C, blocks, frequencies)
    size = (waves.abs() + 0.3).log().mean(2)
    # Signed means add up whatever repeats from block to block.
    repeated = waves[:, 0].clamp(-8, 8).mean(1)
    others = [size[:, 1:].mean(1)] if planes.shape[1] > 1 else []
    return [size[:, 0], (waves[:, 0].square().mean(1) + 0.1).log(), repeated, *others]


def _differences(planes: Tensor) -> list[Tensor]:
    across, down = planes.diff(dim=3), planes.diff(dim=2)
    found = []
    for residual in (across, down, across.diff(dim=2), across.diff(dim=3), down.diff(dim=2)):
        size = residual.abs().flatten(2)
        found += [(size.clamp(max=most).mean(2) + 0.02).log() for most in (1, 4, 16, 255)]
        found.append((size.amax(2) + 1).log())
    for steps in (across[:, 0].abs().log1p().mean(1), down[:, 0].abs().log1p().mean(2)):
        by_phase = F.pad(steps, (0, 1)).unflatten(1, (-1, _BLOCK)).mean(1)  # seams between blocks
        found.append(by_phase - by_phase.mean(1, keepdim=True))
    return found


def _histogram(x: Tensor) -> list[Tensor]:
    levels = x.flatten(2)
    counts = x.new_zeros(*x.shape[:2], 256).scatter_add(2, levels.long(), torch.ones_like(levels))
    shares = counts / levels.shape[2]
    roughness = shares[..., 1:-1].diff().abs().sum(2)  # high where levels are skipped
    return [(shares @ _constants(x.device)[2]).sqrt(), roughness, shares.sqrt().sum(2).log()]


def thumbnail(x: Tensor) -> Tensor:
    """Brightness in 8 x 8 cells, and the other planes in 4 x 4."""
    cells = _planes(resized(x, 8, 8))
    coarse = [F.avg_pool2d(cells[:, 1:], 2).flatten(1)] if x.shape[1] > 1 else []
    return torch.cat([cells[:, 0].flatten(1), *coarse], 1) / 255


def layout(x: Tensor) -> Tensor:
    """How much there is in the picture, where it lies, how far it spreads, and its colour.

    "There" is weighed twice: by the difference from the border's colour, and by the edges.
    """
    x = resized(x, 32, 32) / 255
    border = torch.cat([x[:, :, 0], x[:, :, -1], x[..., 0], x[..., -1]], 2).mean(2)
    figure = (x - border[..., None, None]).square().sum(1)
    edges = F.pad(x.diff(dim=3).square().sum(1), (0, 1))
    edges += F.pad(x.diff(dim=2).square().sum(1), (0, 0, 0, 1))
    place = torch.linspace(-1, 1, 32, device=x.device)
    found = [border, x.mean((2, 3)), x.amax((2, 3)), x.amin((2, 3))]
    for weight in (figure, edges):
        peak, total = weight.amax((1, 2)) + 1e-4, weight.sum((1, 2)) + 1e-4
        weight = weight / total[:, None, None]
        middles = weight.sum(1) @ place, weight.sum(2) @ place
        u, v = (place - middle[:, None] for middle in middles)
        spreads = (weight.sum(1) * u * u).sum(1), (weight.sum(2) * v * v).sum(1)
        tilt = (weight * v[:, :, None] * u[:, None]).sum((1, 2)) / (sum(spreads) + 1e-3)
        sizes = [(each + 1e-3).log() for each in (*spreads, total / peak, peak)]
        found += [torch.stack([*middles, tilt, *sizes], 1), (weight[:, None] * x).sum((2, 3))]
    return torch.cat(found, 1)


def agreement(x: Tensor, given: Tensor) -> Tensor:
    """How closely each image follows the image that it was made from, place by place."""
    height, width = (min(a, b, 32) for a, b in zip(x.shape[2:], given.shape[2:], strict=True))
    channels = min(x.shape[1], given.shape[1], 3)
    both, found = [_planes(each)[:, :channels] for each in (x, given)], []
    for mode in ("bicubic", "area", "bilinear"):  # any of them may have made the smaller one
        a, b = (resized(each, height, width, mode) for each in both)
        gap = (a - b).abs().mean(1, keepdim=True)
        found.append((gap.square().mean((2, 3)) + 0.1).log())
    found.append(resized((gap + 0.5).log(), 4, 4))
    edges = [
        F.pad(each.diff(dim=3).abs(), (0, 1)) + F.pad(each.diff(dim=2).abs(), (0, 0, 0, 1))
        for each in (a, b)
    ]
    for pair in ((a, b), edges):  # edges still line up where the two differ in kind
        u, v = (each.flatten(2) - each.mean((2, 3))[..., None] for each in pair)
        found.append((0.999 * F.cosine_similarity(u, v, dim=2, eps=1.0)).atanh())
    return torch.cat([part.flatten(1) for part in found], 1)
