"""The monitor's core, which needs no Trainer."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.core.randomness import CPU, derive, seeded
from gan_ratio.data.base import Data, Encoding, joined
from gan_ratio.data.datasets import own_randomness
from gan_ratio.data.images.layout import RANGES
from gan_ratio.data.options import ReadKeywords, ReadOptions
from gan_ratio.data.pairing import paired, read_given
from gan_ratio.data.read import read
from gan_ratio.measure.encoders import EncoderChoice
from gan_ratio.measure.items import Items, grouped, take
from gan_ratio.measure.measurement import Measurement
from gan_ratio.measure.method import Method, samples_for
from gan_ratio.measure.own_features import own_features
from gan_ratio.measure.profiles import profile_of
from gan_ratio.measure.yardsticks import Yardsticks, unresized, was_resized
from gan_ratio.ratio.critics.families import CriticChoice
from gan_ratio.ratio.measure import Comparison

Sample = Callable[[Any], Any]  # from a number, or from conditions, to samples
_PLENTY = 1000  # samples in a quick reading, where there are few real items


class Probe:
    """Compares held-out data, which the model must never have trained on, with its samples.

    Args:
        held_out: anything that `compare` reads, or a DataLoader.
        given: a condition for each held-out item. The sampler is then called with some of them,
            as a tensor if they are one, and returns one sample for each.
        groups: an id for each held-out item, shared by related ones.
        samples: how many to draw for a reading. By default up to four for each held-out item.
        batch_size: how many to ask of the sampler at once.
        fitted: a table's encoding, fitted on other rows, whose residuals the critics also see.
        critic, features, encoder, yardsticks, seed, reading: as for `compare`.
    """

    def __init__(
        self,
        held_out: Any,
        *,
        given: Any = None,
        groups: Any = None,
        samples: int | None = None,
        batch_size: int = 500,
        critic: CriticChoice = "auto",
        features: Callable[[Any], Any] | None = None,
        encoder: EncoderChoice = "auto",
        yardsticks: Sequence[str] = (),
        fitted: Encoding | None = None,
        seed: int = 0,
        **reading: Unpack[ReadKeywords],
    ) -> None:
        options = build(ReadOptions, reading)
        source = _contents(held_out) if isinstance(held_out, DataLoader) else held_out
        self.held_out = grouped(read(source, options), groups)
        self.given = None if given is None else paired(self.held_out, read_given(given))
        # The sampler gets its conditions in the form in which they came.
        self._conditions = given if isinstance(given, Tensor | np.ndarray) else self.given
        if self.given is not None and not isinstance(given, Tensor | np.ndarray | Data):
            self._conditions = self.given.shared_encoding(self.given).present(self.given.values)
        form = getattr(self.held_out, "form", None)
        if form and form.dtype.startswith("float"):
            # An untrained model's output says nothing about its range: it is that of the data.
            names = {ends: name for name, ends in RANGES.items()}
            options = replace(options, value_range=names.get(form.value_range))  # type: ignore[arg-type]
        self.samples, self.batch_size, self.seed = samples, batch_size, int(seed)
        own = own_features(features, source)
        options = replace(options, label=None)
        self.method = Method(
            critic, own, encoder, Yardsticks(yardsticks), self.seed, options, fitted
        )
        self.method.prepare(Items(self.held_out, self.given))

    def read(self, sample: Sample, thorough: bool = False) -> Comparison:
        """One reading of the sampler. The global random streams are left as they were."""
        return self.measure(sample, thorough).comparison

    def measure(
        self,
        sample: Sample,
        thorough: bool = False,
        device: torch.device | None = None,
        budget: int | None = None,
    ) -> Measurement:
        """A reading with the items behind it.

        Networks run on `device`, by default that of the samples. `budget` is the number of samples
        that the model has trained on, and limits the work of a thorough reading.
        """
        data, options = self.held_out, self.method.options
        profile = profile_of(data.kind)
        most = profile.thorough_rows(data, budget) if thorough else profile.quick_rows(data)
        real = Items(data, self.given).some(most)
        n = self.samples or samples_for(len(real), most if thorough else min(most, _PLENTY))
        if self.given is not None:
            real = real.some(n)
            n -= n % len(real)  # or some conditions would weigh more among the samples
        # One seed for all readings: they then differ by the model alone, and so do the pictures.
        with _own_streams(derive(self.seed, "probe"), device):
            with torch.no_grad():
                drawn = self._draw(sample, real.partners(n), device)
            fake = read(drawn, options, like=data)
            if self.given is not None and len(fake) != n:
                raise InputError(
                    f"the sampler gave {len(fake):,} samples for {n:,} conditions; "
                    "return one for each"
                )
            as_given = None
            if self.method.yardsticks.names and was_resized(fake) and options.size is None:
                as_given = real.gathered()[0], unresized(drawn, fake, options)
            where = device or (drawn.device if isinstance(drawn, Tensor) else CPU)
            return self.method.measure(real, fake, not thorough, budget, where, as_given)

    def _draw(self, sample: Sample, partners: np.ndarray, device: torch.device | None) -> Any:
        def asked(rows: np.ndarray) -> Any:
            if self.given is None:
                return len(rows)
            conditions = take(self._conditions, rows)
            return conditions.to(device) if device and torch.is_tensor(conditions) else conditions

        starts = range(0, len(partners), self.batch_size)
        batches = [sample(asked(partners[start : start + self.batch_size])) for start in starts]
        if isinstance(batches[0], Data):
            return batches[0].holding(joined([batch.values for batch in batches]))
        # Tensors are joined on their device, so that they are copied to the host once.
        return torch.cat(batches) if isinstance(batches[0], Tensor) else joined(batches)


def _contents(loader: DataLoader) -> Any:
    """Through the loader itself, whose sampler may pick only a part of its data set."""
    with own_randomness():
        return joined([batch[0] if isinstance(batch, list | tuple) else batch for batch in loader])


@contextmanager
def _own_streams(seed: int, device: torch.device | None) -> Iterator[None]:
    """Seed every global random stream that a sampler may use, and put them all back afterwards."""
    devices = [device or CPU]
    if device is None and torch.accelerator.is_available():  # the sampler may use any of them
        kind = torch.accelerator.current_accelerator()
        assert kind is not None
        devices = [torch.device(kind.type, i) for i in range(torch.accelerator.device_count())]
    with ExitStack() as stack:
        stack.enter_context(own_randomness())
        random.seed(seed)
        np.random.seed(seed)
        for each in devices:
            stack.enter_context(seeded(seed, each))
        yield
