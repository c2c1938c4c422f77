"""A generator with all that turns its output into the user's data."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.data.base import Data, Values, joined
from gan_ratio.gan.batches import send
from gan_ratio.runs.record import Record

Given = Tensor | Data | None  # class codes or a condition's items, one for each sample
Batch = tuple[Tensor, Given]  # samples in network space, and what they were given
_ON_A_DEVICE = 2**22  # numbers in a batch of samples


def rows_of(given: Given, rows: np.ndarray) -> Given:
    if given is None:
        return None
    return given.subset(rows) if isinstance(given, Data) else given[rows]


@dataclass(frozen=True)
class Sampler:
    generator: nn.Module
    record: Record
    latents: Callable[[int], Tensor] | None = None

    @property
    def device(self) -> torch.device:
        return next(self.generator.parameters()).device

    @property
    def _block(self) -> int:
        """Small enough for a processor's cache, and a multiple of torch's block of 16 normals."""
        return 16 * int(np.clip(8192 // np.prod(self.record.encoding.shape), 1, 256))

    @property
    def batch_size(self) -> int:
        """Whole blocks, which are drawn alike on every device."""
        if self.device.type == "cpu":
            return self._block
        numbers = self._block * max(int(np.prod(self.record.encoding.shape)), 64)
        return self._block * max(_ON_A_DEVICE // numbers, 1)

    @cached_property
    def output_layer(self) -> nn.Module:
        def draw(n: int) -> Tensor:
            return torch.cat([x for x, _ in self.batches(n, derive("correction"))]).cpu()

        return self.record.encoding.output_layer(None if self.record.given_encoding else draw)

    def batches(
        self,
        n: int | None,
        seed: int,
        given: Given = None,
        latents: Tensor | None = None,
        truncation: float = 1.0,
    ) -> Iterator[Batch]:
        """n samples, or with None, samples without end. One class code may stand for all."""
        rng, blocks = torch.Generator().manual_seed(seed), _blocks(n, self._block)
        size = self.batch_size if n else min(self.batch_size, 4096)  # few may be needed
        while some := list(islice(blocks, size // self._block)):
            start, stop = some[0].start, some[-1].stop
            rows = np.arange(start, stop)
            with seeded(derive(seed, start), self.device), evaluating(self.generator):
                drawn = [self._draw(len(some[0]), rng, given)]
                for block in some[1:]:
                    with seeded(derive(seed, block.start)):
                        drawn.append(self._draw(len(block), rng, given))
                z = torch.cat([z for z, _ in drawn]) if latents is None else latents[start:stop]
                codes = [y for _, y in drawn if y is not None]
                places = rows if given is None else rows % len(given)
                part = torch.cat(codes) if codes else rows_of(given, places)
                x = self._generate(send(z, self.device), self.condition(part), truncation)
            yield x.float(), part

    def _draw(self, n: int, rng: torch.Generator, given: Given) -> tuple[Tensor, Tensor | None]:
        width, classes = self.record.settings.latent_dim or 0, self.record.classes
        z = self.latents(n) if self.latents else torch.randn(n, width, generator=rng)
        return z, classes.draw(n) if classes and given is None else None

    def draw_latents(self, n: int, seed: int = 0) -> Tensor:
        """On the CPU."""
        with seeded(seed, self.device):
            return self._draw(n, torch.Generator().manual_seed(seed), None)[0].cpu()

    def condition(self, given: Given) -> tuple[Tensor, ...]:
        """The generator's arguments after z, on its device."""
        if not isinstance(given, Data):
            return () if given is None else (send(given, self.device),)
        encoding = self.record.given_encoding
        assert encoding is not None
        stored = encoding.encode(given.values, jitter=False)
        return (encoding.to_network(send(stored, self.device)),)

    def _generate(self, z: Tensor, condition: tuple[Tensor, ...], psi: float) -> Tensor:
        if psi == 1:
            return self.generator(z, *condition)
        truncated: Any = getattr(self.generator, "truncated", None)
        return (
            truncated(z, *condition, psi=psi) if truncated else self.generator(psi * z, *condition)
        )

    def decode(self, x: Tensor, given: Given = None) -> Values:
        # This copy lands with the one below, so the host waits once.
        finite = x.sum().isfinite().to("cpu", non_blocking=x.is_cuda)
        # A layer with tables of its own stays on the CPU, where float64 is sure to work.
        output = self.output_layer(x.to(next(self.output_layer.buffers(), x).device)).cpu()
        if not finite:
            raise InputError("the generator gave NaN or infinity; its weights have diverged")
        values, classes = self.record.encoding.from_output(output), self.record.classes
        if classes is None or not isinstance(given, Tensor):
            return values
        return self.record.encoding.with_labels(values, np.asarray(classes.names)[given.numpy()])

    def values(self, n: int, given: Given, seed: int) -> Values:
        """Rounded as they would be saved."""
        return self.gathered(self.batches(n, seed, given))

    def gathered(self, batches: Iterable[Batch]) -> Values:
        return joined([self.decode(*batch) for batch in batches])


def _blocks(n: int | None, size: int) -> Iterator[range]:
    """No last block of under 16, so that z is what one call of `torch.randn` would give."""
    for start in count(0, size) if n is None else range(0, max(n - 15, 1), size):
        yield range(start, start + size if n is None or n - start >= size + 16 else n)
