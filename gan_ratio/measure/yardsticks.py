"""The distances that papers report. All but the last need the `metrics` extra."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.ratio.frechet import frechet_distance

# By the name to ask for: the name in the result, and the package behind it.
YARDSTICKS = {
    "fid": ("fid", "torch_fidelity"),
    "kid": ("kid", "torch_fidelity"),
    "dinov2": ("frechet_dinov2", "transformers"),
    "frechet": ("frechet", "numpy"),
}


def check_yardsticks(names: Sequence[str], kind: str) -> None:
    for name in names:
        if name not in YARDSTICKS:
            raise unknown("yardstick", name, YARDSTICKS)
        if name != "frechet" and kind != "image":
            raise InputError(f"{name} is for images; for other data, ask for frechet")
        if not find_spec(YARDSTICKS[name][1]):
            raise InputError(f'{name} needs the metrics extra: pip install ".[metrics]" in a clone')


def measure_yardsticks(
    names: Sequence[str], p: Any, q: Any, x_p: np.ndarray, x_q: np.ndarray, device: torch.device
) -> dict[str, float]:
    """p and q are the data's values, and x_p and x_q the features that the critics saw."""
    ways: dict[str, Callable[[], float]] = {
        "fid": lambda: _inception("fid", p, q, device),
        "kid": lambda: _inception("kid", p, q, device),
        "dinov2": lambda: _dinov2(p, q, device),
        "frechet": lambda: frechet_distance(*(x.reshape(len(x), -1) for x in (x_p, x_q))),
    }
    try:
        return {YARDSTICKS[name][0]: ways[name]() for name in names}
    except OSError as error:
        raise InputError(
            f"the weights for {', '.join(names)} could not be downloaded; try again when online"
        ) from error


def _rgb_batches(pixels: np.ndarray, device: torch.device) -> Iterator[Tensor]:
    """uint8 (N, 3, H, W), with any transparency laid over black."""
    for start in range(0, len(pixels), 64):
        x = torch.tensor(pixels[start : start + 64], device=device).permute(0, 3, 1, 2)
        if x.shape[1] == 4:
            x = (x[:, :3] * (x[:, 3:] / 255)).round().byte()
        yield x.expand(-1, 3, -1, -1).contiguous()


def _inception(name: str, p: np.ndarray, q: np.ndarray, device: torch.device) -> float:
    from torchmetrics.image import fid, kid

    subset = min(1000, len(p), len(q))
    metric = (
        fid.FrechetInceptionDistance()
        if name == "fid"
        else kid.KernelInceptionDistance(subset_size=subset)
    )
    metric.to(device)
    for pixels, real in ((p, True), (q, False)):
        for batch in _rgb_batches(pixels, device):
            metric.update(batch, real=real)
    value = metric.compute()
    return float(value[0] if isinstance(value, tuple) else value)


@torch.no_grad()
def _dinov2(p: np.ndarray, q: np.ndarray, device: torch.device) -> float:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small").to(device).eval()
    mean = torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1)
    sd = torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1)

    def features(batch: Tensor) -> Tensor:
        x = F.interpolate(batch / 255, (224, 224), mode="bicubic", antialias=True).clamp(0, 1)
        return model((x - mean) / sd).pooler_output.cpu().double()

    x_p, x_q = (torch.cat(list(map(features, _rgb_batches(x, device)))).numpy() for x in (p, q))
    return frechet_distance(x_p, x_q)
