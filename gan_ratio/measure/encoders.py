"""Images to features: those of a pretrained network, if there is one, and of the pixels."""

import copy
import logging
import math
import os
from collections.abc import Callable, Collection

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.pretrained import Backbone, Unavailable, load_backbone
from gan_ratio.core.randomness import CPU
from gan_ratio.data.storage import chunks, hash_rows
from gan_ratio.measure import pixels
from gan_ratio.ratio.critics.ridge import Blocks

log = logging.getLogger("gan_ratio")
type EncoderChoice = str | os.PathLike | nn.Module | Encoder | None
DEFAULTS = ("mobilenetv3_large_100", "efficientnet_b0")  # the second if training uses the first
# The sides to which a pretrained network's input is brought. The larger costs three times as much,
# and tells one kind of object from another far better.
COARSE, FINE = 64, 128
_MOST_KEPT = 30_000  # images whose features are remembered, at about 8 kB each


def side_for(quick: bool, budget: int | None) -> int:
    """The finer side is for thorough readings, after a run that is long enough to pay for it."""
    return COARSE if quick or (budget is not None and budget < 5_000_000) else FINE


class Encoder:
    """Gives images their features in named blocks, and remembers those of real images."""

    def __init__(self, network: nn.Module | None = None, name: str = "none") -> None:
        self.network, self.name = network, name
        self._kept: dict[tuple, Blocks] = {}

    def __call__(
        self, images: np.ndarray, side: int, device: torch.device = CPU, keep: bool = False
    ) -> Blocks:
        """The features of uint8 (N, H, W, C) images. Equal images get exactly equal rows."""
        hashes = hash_rows(images[part] for part in chunks(images)).tolist()
        keys = [(side, images.shape[1:], each) for each in hashes]
        new = {key: row for row, key in enumerate(keys) if key not in self._kept}
        found: dict[tuple, Blocks] = {}
        if new:
            if self.network is not None:
                self.network.to(device)
            rows = np.array(list(new.values()))
            blocks = in_batches(lambda x: self._blocks(x, side), [images], device, side, rows)
            found = {key: {n: b[i] for n, b in blocks.items()} for i, key in enumerate(new)}
            if keep and len(self._kept) + len(found) <= _MOST_KEPT:
                self._kept |= found
        each = [found.get(key) or self._kept[key] for key in keys]
        return {name: np.stack([item[name] for item in each]) for name in each[0]}

    def _blocks(self, x: Tensor, side: int) -> dict[str, Tensor]:
        blocks = {
            "texture": pixels.texture(x),
            "thumbnail": pixels.thumbnail(x),
            "layout": pixels.layout(x),
        }
        if self.network is None:
            return blocks
        out = self.network(self._input(x, side))
        maps = out if isinstance(out, list | tuple) else [out]
        if not all(
            torch.is_tensor(each) and each.ndim > 1 and len(each) == len(x) for each in maps
        ):
            raise InputError(
                f"the encoder {self.name} must give features for each image: a tensor of shape "
                "(N, D) or (N, C, H, W), or a list of them"
            )
        pooled = [each.mean((2, 3)) if each.ndim == 4 else each.flatten(1) for each in maps]
        return blocks | {"encoder": torch.cat(pooled, 1).float()}

    def _input(self, x: Tensor, side: int) -> Tensor:
        """RGB in [0, 1]. Transparency is laid over grey, on which white and black both show."""
        x = x / 255
        if x.shape[1] == 4:
            x = x[:, :3] + (1 - x[:, 3:]) / 2
        if not isinstance(self.network, Backbone):
            return x.expand(-1, 3, -1, -1).contiguous()
        scale = side / math.sqrt(x.shape[2] * x.shape[3])
        height, width = (max(round(scale * each / 32), 1) * 32 for each in x.shape[2:])
        x = pixels.resized(x, height, width).expand(-1, 3, -1, -1)
        faster = x.device.type in ("cpu", "cuda")
        return x.contiguous(memory_format=torch.channels_last) if faster else x.contiguous()


def in_batches(
    describe: Callable[..., dict[str, Tensor]],
    sources: list[np.ndarray],
    device: torch.device,
    side: int = 0,
    rows: np.ndarray | None = None,
) -> Blocks:
    """`describe` of (N, C, H, W) floats from 0 to 255, gathered on the device and copied once.

    `side` is that to which `describe` enlarges them, and `rows` picks among the images.
    """
    rows = np.arange(len(sources[0])) if rows is None else rows
    area = max(side**2, *(images.shape[1] * images.shape[2] for images in sources))
    size = min(max((2**18 if device.type == "cpu" else 2**22) // area, 1), 512)

    def batch(images: np.ndarray, part: np.ndarray) -> Tensor:
        return torch.tensor(images[part]).to(device).permute(0, 3, 1, 2).contiguous().float()

    with torch.no_grad(), torch.autocast(device.type, enabled=False):
        parts = [
            describe(*(batch(images, rows[start : start + size]) for images in sources))
            for start in range(0, len(rows), size)
        ]
    blocks = {name: torch.cat([part[name] for part in parts]).cpu().numpy() for name in parts[0]}
    if not all(np.isfinite(block).all() for block in blocks.values()):
        raise InputError("the encoder gave NaN or infinity; check its weights, or choose another")
    return blocks


def load_encoder(setting: EncoderChoice = "auto", avoid: Collection[str] = ()) -> Encoder:
    """The encoder for "auto", a timm name, a folder, a module, or "none".

    `avoid` names the networks that training pushes against, which can no longer measure it.
    Without its weights, this says so in one line and gives the pixels' features alone.
    """
    if isinstance(setting, Encoder):
        return setting
    if isinstance(setting, nn.Module):
        own = copy.deepcopy(setting).float().eval().requires_grad_(False)
        return Encoder(own, f"module {type(setting).__name__}")
    if not isinstance(setting, str | os.PathLike | None):
        raise InputError(
            f"the encoder cannot be a {type(setting).__name__}; give a timm name, a folder, an "
            "nn.Module or none, or pass a function as features="
        )
    taken = {_architecture(name) for name in avoid}
    if setting == "auto":
        setting = next((name for name in DEFAULTS if name not in taken), None)
    if setting is None or str(setting).lower() == "none":
        return Encoder()
    try:
        network = load_backbone(setting)
    except Unavailable:
        log.warning(
            "The encoder %s is not cached and could not be downloaded, so images are read by "
            "their pixels alone.",
            setting,
        )
        return Encoder()
    if network.architecture in taken or str(setting) in avoid:
        raise InputError(
            f"training pushes against {network.architecture}, which therefore cannot measure it; "
            "choose another encoder"
        )
    return Encoder(network, str(setting))


def _architecture(name: str) -> str:
    return name.removeprefix("timm/").partition(".")[0]
