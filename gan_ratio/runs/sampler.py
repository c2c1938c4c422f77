"""A generator with all that turns its output into the user's data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.core.options import unknown
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.data.base import Encoding, Values, joined


def as_critic_sees(encoding: Encoding, values: Values) -> Tensor:
    """Network space, with no random tie-breaks: a row's score depends on that row alone."""
    return encoding.to_network(encoding.encode(values, jitter=False))


@dataclass(frozen=True)
class Classes:
    """The labels as the user knows them, and how many training rows have each."""

    names: list[Any]
    counts: list[int]

    def codes(self, labels: Any) -> Tensor:
        """Labels are matched as text, since that is how a flag or a file gives them."""
        places = {str(name): code for code, name in enumerate(self.names)}
        distinct, where = np.unique(np.asarray(labels).astype(str).ravel(), return_inverse=True)
        for label in distinct.tolist():
            if label not in places:
                raise unknown("label", label, self.names)
        return torch.tensor([places[label] for label in distinct], dtype=torch.long)[where]

    def draw(self, n: int) -> Tensor:
        return torch.multinomial(torch.tensor(self.counts, dtype=torch.float), n, replacement=True)


@dataclass(frozen=True)
class Sampler:
    generator: nn.Module
    latent_dim: int
    encoding: Encoding
    classes: Classes | None
    latents: Callable[[int], Tensor] | None = None

    @property
    def device(self) -> torch.device:
        return next(self.generator.parameters()).device

    @property
    def batch_size(self) -> int:
        """Small enough for the processor's cache, and a multiple of torch's block of 16 normals."""
        return 16 * int(np.clip(8192 // np.prod(self.encoding.shape), 1, 256))

    @cached_property
    def output_layer(self) -> nn.Module:
        def draw(n: int) -> Tensor:
            return torch.cat([x for x, _ in self.batches(n, derive("correction"))]).cpu()

        return self.encoding.output_layer(draw)

    def batches(
        self, n: int | None, seed: int, codes: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Samples in network space with their class codes: n of them, or without end.

        `codes` asks for one class, or for one for each sample.
        """
        rng, step = torch.Generator().manual_seed(seed), self.batch_size
        # No last batch of under 16, so that z is what one call of `torch.randn` would give.
        for start in count(0, step) if n is None else range(0, max(n - 15, 1), step):
            size = step if n is None or n - start >= step + 16 else n - start
            with seeded(derive(seed, start), self.device), evaluating(self.generator):
                if self.latents:
                    z = self.latents(size)
                else:
                    z = torch.randn(size, self.latent_dim, generator=rng)
                y = self.classes.draw(size) if self.classes and codes is None else codes
                if codes is not None:
                    y = codes.expand(size) if len(codes) == 1 else codes[start : start + size]
                x = self.generator(*(each.to(self.device) for each in (z, y) if each is not None))
            yield x.float(), y

    def decode(self, x: Tensor, y: Tensor | None) -> Values:
        if not x.sum().isfinite():
            raise InputError("the generator gave NaN or infinity; its weights have diverged")
        # A layer with tables of its own stays on the CPU, where float64 is sure to work.
        x = x.to(next(self.output_layer.buffers(), x).device)
        values = self.encoding.from_output(self.output_layer(x))
        if self.classes is None or y is None:
            return values
        return self.encoding.with_labels(values, np.asarray(self.classes.names)[y.numpy()])

    def values(
        self, n: int, seed: int, codes: Tensor | None = None
    ) -> tuple[Values, Tensor | None]:
        return self.gathered(self.batches(n, seed, codes))

    def gathered(
        self, batches: Iterator[tuple[Tensor, Tensor | None]]
    ) -> tuple[Values, Tensor | None]:
        parts = [(self.decode(x, y), y) for x, y in batches]
        y = torch.cat([y for _, y in parts if y is not None]) if self.classes else None
        return joined([values for values, _ in parts]), y
