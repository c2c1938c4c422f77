"""Images to and from the networks' space, [-1, 1].

There colour is multiplied by alpha. A faint pixel's colour then matters as little as it shows,
edges are smooth in every channel, and an empty background is -1 in all four.
"""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Draw, Encoding
from gan_ratio.data.images import channels
from gan_ratio.data.images.decoding import sample_mark
from gan_ratio.data.images.form import Form
from gan_ratio.data.images.grid import grid
from gan_ratio.data.storage import allocate, chunks, write_npy

MAX_GRID_PIXELS = 64_000_000


@dataclass(frozen=True)
class ImageEncoding(Encoding):
    kind = "image"
    form: Form

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.form.channels, *self.form.size)

    def encode(self, values: np.ndarray, jitter: bool = True) -> Tensor:
        with warnings.catch_warnings():
            # The user's own file is mapped read-only, and nothing writes to this tensor.
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            return torch.from_numpy(values).permute(0, 3, 1, 2)

    def to_network(self, stored: Tensor) -> Tensor:
        x = stored.float()
        if self.form.channels == 4:
            alpha = x[:, 3] / 255
            for colour in x[:, :3].unbind(1):  # a broadcast over three numbers is slower
                colour *= alpha
        return x.div_(127.5).sub_(1)

    def _source_channels(self, values: np.ndarray) -> np.ndarray:
        """With the alpha channel back, if the user's array had one that was all opaque."""
        return channels.convert(values, 4) if self.form.source_channels == 4 else values

    def present(self, values: np.ndarray) -> np.ndarray:
        values = self._source_channels(values)
        if self.form.channel_axis == "first":
            values = values.transpose(0, 3, 1, 2)
        elif self.form.channel_axis is None:
            values = _squeeze(values)
        if self.form.dtype == "uint8":
            return np.ascontiguousarray(values)
        levels = np.linspace(*self.form.value_range, 256)
        levels = levels if self.form.dtype.startswith("float") else levels.round()
        return np.ascontiguousarray(levels.astype(self.form.dtype)[values])

    def features(self, values: np.ndarray) -> np.ndarray:
        if self.form.channels < 4:
            return values
        out = allocate(values.shape, np.uint8)
        for part in chunks(values):
            out[part] = channels.premultiply(values[part])
        return out

    @property
    def feature_names(self) -> list[str]:
        return []

    def input_layer(self) -> nn.Module:
        return FromPixels()

    def output_layer(self, draw: Draw | None = None) -> nn.Module:
        return ToPixels()

    def write(self, batches: Iterable[np.ndarray], n: int, out: Path) -> None:
        suffix = out.suffix.lower()
        if suffix == ".npy":
            batches = map(self._source_channels, batches)
            keep_axis = self.form.channel_axis == "last"
            write_npy(batches if keep_axis else map(_squeeze, batches), n, out)
        elif suffix == ".png":
            most = MAX_GRID_PIXELS // (self.form.size[0] * self.form.size[1])
            if n > most:
                raise InputError(f"a grid holds {most:,} such images; save to .npy or a folder")
            _save(grid(np.concatenate(list(batches))), out)
        elif not suffix:
            out.mkdir()
            digits = max(5, len(str(n - 1)))
            for i, pixels in enumerate(chain.from_iterable(batches)):
                _save(pixels, out / f"{i:0{digits}}.png")
        else:
            raise InputError(
                f"images cannot be saved as {out.suffix}; end --out in .npy, in .png for a grid, "
                "or in no suffix for a folder"
            )

    def state(self) -> dict[str, Any]:
        return asdict(self.form)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in state.items()
        }
        return cls(Form(**fields))


class FromPixels(nn.Module):
    """(N, H, W, C) uint8 to (N, C, H, W) network space."""

    def forward(self, pixels: Tensor) -> Tensor:
        x = pixels.permute(0, 3, 1, 2).float()
        if x.shape[1] == 4:
            x = torch.cat([x[:, :3] * (x[:, 3:] / 255), x[:, 3:]], dim=1)
        return x / 127.5 - 1


class ToPixels(nn.Module):
    """(N, C, H, W) network output to (N, H, W, C) uint8."""

    def forward(self, x: Tensor) -> Tensor:
        levels = (x.float().permute(0, 2, 3, 1) + 1).mul_(127.5).clamp_(0, 255)
        if x.shape[1] == 4:
            alpha = levels[..., 3].contiguous()
            gain = alpha.round().sign_().mul_(255).div_(alpha.clamp(min=0.5))
            for channel in range(3):  # a broadcast over three numbers is slower
                levels[..., channel].mul_(gain)
            levels.clamp_(max=255)
        return levels.round_().to(torch.uint8).contiguous()


def _save(pixels: np.ndarray, path: Path) -> None:
    Image.fromarray(_squeeze(pixels)).save(path, exif=sample_mark())


def _squeeze(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[-1] == 1 else pixels
