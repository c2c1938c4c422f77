"""The monitor's core, which needs no Trainer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng
from torch.utils.data import DataLoader

from gan_ratio.core.options import build
from gan_ratio.core.randomness import CPU, derive, seeded
from gan_ratio.data.base import Data, Encoding, joined
from gan_ratio.data.images.grid import grid
from gan_ratio.data.images.layout import RANGES
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read
from gan_ratio.measure import plots
from gan_ratio.measure.space import Encoder, Space
from gan_ratio.ratio.critics.families import CriticChoice
from gan_ratio.ratio.measure import Comparison, measure

Sampler = Callable[[int], Any]
_THOROUGH_ROWS = 50_000


@dataclass(frozen=True)
class Look:
    """One reading, with the samples behind it."""

    comparison: Comparison
    real: Data
    fake: Data
    space: Space
    rows: np.ndarray  # of the held-out data, that make up `real`

    def picture(self) -> np.ndarray:
        """uint8 pixels: a grid of images, or the samples with the ratio."""
        if self.fake.kind == "image":
            return grid(self.fake.values[:64])
        p, q = (self.space.of(side.values[:10_000]) for side in (self.real, self.fake))
        return plots.pixels(plots.two_samples(p, q, self.comparison.fit.log_ratio))


class Probe:
    """Compares held-out data, which the model must never have trained on, with its samples.

    Args:
        held_out: anything that `compare` reads, or a DataLoader.
        samples: how many to draw for a reading. By default, as many as there are held-out rows.
        batch_size: how many to ask of the sampler at once.
        critic, features, seed, reading: as for `compare`.
    """

    def __init__(
        self,
        held_out: Any,
        *,
        samples: int | None = None,
        batch_size: int = 500,
        critic: CriticChoice = "auto",
        features: Encoder | None = None,
        seed: int = 0,
        **reading: Any,
    ) -> None:
        options = build(ReadOptions, reading)
        source = _contents(held_out) if isinstance(held_out, DataLoader) else held_out
        self.held_out = read(source, options)
        form = getattr(self.held_out, "form", None)
        if form and form.dtype.startswith("float"):
            # An untrained model's output says nothing about its range: it is that of the data.
            names = {ends: name for name, ends in RANGES.items()}
            options = replace(options, value_range=names.get(form.value_range))  # type: ignore[arg-type]
        self.options = replace(options, label=None)
        self.device = source.device if torch.is_tensor(source) else None
        self.samples, self.batch_size = samples, batch_size
        self.critic, self.features, self.seed = critic, features, int(seed)
        self.fitted: Encoding | None = None  # see `Space`

    def read(self, sample: Sampler, thorough: bool = False) -> Comparison:
        """One reading of `sample(n)`. The global random streams are left as they were."""
        device = torch.device("cuda") if torch.cuda.is_initialized() else CPU
        return self.look(sample, thorough, device).comparison

    def look(
        self, sample: Sampler, thorough: bool, device: torch.device = CPU, steps: int | None = None
    ) -> Look:
        """`steps` limits the training of a thorough reading's network, and so its images too."""
        real = self.held_out
        most = _THOROUGH_ROWS if thorough else _quick_rows(real)
        if steps and real.kind == "image":
            most = min(most, 25 * steps)
        rows = np.sort(np.random.default_rng(0).permutation(len(real))[:most])
        real = real.subset(rows)
        n = self.samples or max(len(real), min(4 * len(real), 1000, most))
        # One seed for all readings: they then differ by the model alone, and so do the pictures.
        with _own_randomness(derive(self.seed, "probe"), device):
            sizes = np.diff([*range(0, n, self.batch_size), n]).tolist()
            with torch.no_grad():
                fake = read(joined([sample(size) for size in sizes]), self.options, like=real)
            space = Space(
                real,
                real.shared_encoding(fake),
                self.options,
                self.features,
                self.device,
                self.fitted,
            )
            p, q = space.of(real.values), space.of(fake.values)
            result = measure(
                p, q, self.critic, self.seed, not thorough, steps, device, real.kind == "table"
            )
        return Look(replace(result, to_features=space, space=space.name), real, fake, space, rows)


def _quick_rows(data: Data) -> int:
    if data.kind == "image":  # fewer of the larger ones, which cost more to draw and to read
        return int(3000 * np.clip(np.sqrt(28**2 / data.values[0].size), 0.07, 1))
    return 10_000 if data.kind == "array" else 3000


def _contents(loader: DataLoader) -> Any:
    """Through the loader itself, whose sampler may pick only a part of its data set."""
    with _own_randomness(0, CPU):
        return joined([batch[0] if isinstance(batch, list | tuple) else batch for batch in loader])


@contextmanager
def _own_randomness(seed: int, device: torch.device) -> Iterator[None]:
    with isolate_rng(include_cuda=False), seeded(seed, device):
        yield
