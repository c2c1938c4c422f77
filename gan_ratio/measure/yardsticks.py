"""The distances that papers report. All but the last need the `metrics` extra."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.core.randomness import seeded
from gan_ratio.data.base import Data
from gan_ratio.data.images.channels import premultiply
from gan_ratio.data.options import OWN_SIZE, ReadOptions
from gan_ratio.data.read import read
from gan_ratio.measure.space import Space
from gan_ratio.ratio.frechet import frechet_distance

_BATCH = 32


class _Inception(nn.Module):
    """torch-fidelity's own network, which also resizes as the papers do."""

    def __init__(self) -> None:
        from torch_fidelity import FeatureExtractorInceptionV3

        super().__init__()
        self.network = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"])

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)[0]


class _Dinov2(nn.Module):
    mean: Tensor
    sd: Tensor

    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.network = AutoModel.from_pretrained("facebook/dinov2-small")
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("sd", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = F.interpolate(x / 255, (224, 224), mode="bicubic", antialias=True).clamp(0, 1)
        return self.network((x - self.mean) / self.sd).pooler_output


def _kernel_distance(p: np.ndarray, q: np.ndarray) -> float:
    from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

    size = min(1000, len(p), len(q))
    subsets = 1 if len(p) == len(q) == size else 100  # they would all be the same
    sides = torch.from_numpy(p), torch.from_numpy(q)
    found = kid_features_to_metric(*sides, kid_subsets=subsets, kid_subset_size=size, verbose=False)
    return found[KEY_METRIC_KID_MEAN]


# By the name to ask for: the name in the result, the network and its package, and the distance.
YARDSTICKS: dict[str, tuple[str, Any, str, Callable[[np.ndarray, np.ndarray], float]]] = {
    "fid": ("fid", _Inception, "torch_fidelity", frechet_distance),
    "kid": ("kid", _Inception, "torch_fidelity", _kernel_distance),
    "dinov2": ("frechet_dinov2", _Dinov2, "transformers", frechet_distance),
    "frechet": ("frechet", None, "numpy", frechet_distance),
}


class Yardsticks:
    """Some of `YARDSTICKS`. It keeps their networks, and the features of the last real images."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = [names] if isinstance(names, str) else list(names)
        for name in self.names:
            if name not in YARDSTICKS:
                raise unknown("yardstick", name, YARDSTICKS)
        self._real: tuple[Any, dict[type, np.ndarray]] = (None, {})

    def prepare(self, pictures: bool) -> dict[type, nn.Module]:
        """Check that they suit the data, and load their networks."""
        for name in self.names:
            _, network, package, _ = YARDSTICKS[name]
            if network and not pictures:
                raise InputError(f"{name} is for images; for other data, ask for frechet")
            if not find_spec(package):
                raise InputError(
                    f'{name} needs the metrics extra: pip install ".[metrics]" in a clone'
                )
        return self._networks

    @cached_property
    def _networks(self) -> dict[type, nn.Module]:
        try:
            with seeded(0):
                kinds = {YARDSTICKS[name][1] for name in self.names} - {None}
                return {kind: kind().eval() for kind in kinds}
        except OSError as error:
            raise InputError(
                f"the weights for {', '.join(self.names)} could not be downloaded; "
                "try again when online"
            ) from error

    def measure(
        self, real: Data, fake: Data, space: Space, as_given: tuple[Data, Data] | None = None
    ) -> dict[str, float]:
        """If there is `as_given`, the networks see its images, each at its own size."""
        sides: dict[Any, Sequence[np.ndarray]] = {}
        if self._networks:
            (first, second), originals = as_given or (real, fake), as_given is not None
            key = (first.row_hashes().tobytes(), originals)
            if key != self._real[0]:
                self._real = (key, self._features(first, space.device, originals))
            made = self._features(second, space.device, originals)
            sides = {kind: (self._real[1][kind], made[kind]) for kind in made}
        found = {}
        for shown, kind, _, distance in (YARDSTICKS[name] for name in self.names):
            p, q = sides[kind] if kind else (space.plain(side.values) for side in (real, fake))
            found[shown] = distance(p.reshape(len(p), -1), q.reshape(len(q), -1))
        return found

    @torch.no_grad()
    def _features(self, data: Any, device: torch.device, originals: bool) -> dict[type, np.ndarray]:
        networks = {kind: network.to(device) for kind, network in self._networks.items()}
        with torch.autocast(device.type, enabled=False):
            batches = _rgb_batches(data.originals() if originals else iter(data.values), device)
            parts = [{kind: network(x) for kind, network in networks.items()} for x in batches]
        return {kind: torch.cat([each[kind] for each in parts]).cpu().numpy() for kind in networks}


def _rgb_batches(images: Iterator[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    """uint8 (N, 3, H, W), each of images of one size, with any transparency laid over black."""
    for _, alike in groupby(images, np.shape):
        while batch := list(islice(alike, _BATCH)):
            x = np.stack(batch)
            x = premultiply(x)[..., :3] if x.shape[3] == 4 else x
            yield torch.tensor(x).to(device).permute(0, 3, 1, 2).expand(-1, 3, -1, -1).contiguous()


def was_resized(data: Data) -> bool:
    """Whether these are images that had another size in their source."""
    form = getattr(data, "form", None)
    return form is not None and form.source_size != form.size


def unresized(source: Any, data: Data, options: ReadOptions) -> Data:
    """`data`, or if it was resized and has no files to go back to, its source read again."""
    if not was_resized(data) or getattr(data, "path", None):
        return data
    return read(source, replace(options, size=OWN_SIZE))
