"""A saved run: sample from it, score with it, report on it. It needs the folder alone."""

import copy
import logging
import os
import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import starmap
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core import files
from gan_ratio.core.devices import find_device
from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.core.randomness import seeded
from gan_ratio.data.base import Data, Values
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read
from gan_ratio.gan.penalties import add_spectral_norm
from gan_ratio.ratio.estimate import DIVERGENCES, Estimate
from gan_ratio.ratio.refine import DRAWS, Refiner, Scored
from gan_ratio.runs import folder
from gan_ratio.runs.export import export
from gan_ratio.runs.record import Record, load_weights, weights_of
from gan_ratio.runs.sampler import Sampler
from gan_ratio.runs.scorer import Scorer

log = logging.getLogger("gan_ratio")
Batches = Iterator[tuple[Tensor, Tensor | None]]


def load(
    run: "str | os.PathLike | Run",
    generator: nn.Module | None = None,
    discriminator: nn.Module | None = None,
    latents: Callable[[int], Tensor] | None = None,
    device: str = "auto",
) -> "Run":
    """Open a run folder or a snapshot. Networks and latents of your own must be given again."""
    path = run.path if isinstance(run, Run) else Path(run).expanduser()
    own = {"generator": generator, "discriminator": discriminator, "latents": latents}
    return Run(path, folder.load_checkpoint(path), own, find_device(device))


class Run:
    def __init__(
        self, path: Path, checkpoint: dict[str, Any], own: dict[str, Any], device: torch.device
    ) -> None:
        self.path, self._checkpoint, self._own, self._device = path, checkpoint, own, device
        self.record = Record.of(checkpoint)
        self.settings, self.encoding = self.record.settings, self.record.encoding
        self.final: dict[str, Any] = self.record.final or {}
        self.step: int = checkpoint["global_step"]
        self.sampled_step: int = self.final.get("step", self.step)  # earlier if the run collapsed
        self.seconds: float = checkpoint["callbacks"]["Clock"]["seconds"]
        self.readings: list[dict[str, Any]] = checkpoint["callbacks"]["Watcher"]["readings"]
        self.implied: list[dict[str, float]] = checkpoint["callbacks"]["ImpliedReadings"]["history"]
        self.acceptance_rate: float | None = None  # of the last refined sample

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, step={self.step})"

    @property
    def divergences(self) -> dict[str, Estimate]:
        """The final reading; empty if the run has none."""
        reading = self.final.get("reading")
        return {name: Estimate.from_dict(reading[name]) for name in DIVERGENCES if reading}

    def sample(
        self,
        n: int,
        seed: int | None = None,
        *,
        label: Any = None,
        refine: bool = False,
        draws: int = DRAWS,
    ) -> Any:
        """n samples in the data's own form.

        `label` is one class, or one for each sample. `refine` corrects them toward the data, at a
        cost of up to `draws` generator draws each.
        """
        batches = self._batches(n, seed, label, refine, draws)
        return self.encoding.present(self.sampler.gathered(batches)[0])

    def stream(
        self, n: int, seed: int | None, label: Any, refine: bool, draws: int
    ) -> Iterator[Values]:
        batches = self._batches(n, seed, label, refine, draws)
        return (self.sampler.decode(x, y) for x, y in batches)

    def weighted_sample(
        self, n: int, seed: int | None = None, *, label: Any = None
    ) -> tuple[Any, np.ndarray, float]:
        """Samples, their importance weights toward p (mean 1), and the effective sample size."""
        values, y = self.sampler.gathered(self._batches(n, seed, label, False, 1))
        g = self.scorer(values, y)
        weights = np.exp(g - g.max())
        weights /= weights.mean()
        return self.encoding.present(values), weights, float(n / np.square(weights).mean())

    def log_ratio(self, x: Any, label: Any = None, **reading: Any) -> np.ndarray:
        """log p/q for each item, in order. A conditional run needs each item's class."""
        if label is not None and self.record.classes and hasattr(x, "assign"):
            x = x.assign(**{str(self.settings.label): label})  # a table holds its own labels
        return self.score(self.read(x, label is None, **reading), label)

    def read(self, source: Any, labelled: bool = True, **reading: Any) -> Data:
        """More data, read as the run's own was."""
        options = vars(self.settings.part(ReadOptions)) | reading
        checked = build(ReadOptions, options)
        if not labelled and self.encoding.kind != "table":
            checked = replace(checked, label=None)
        return read(source, checked, like=self.encoding)

    def score(self, data: Data, label: Any = None) -> np.ndarray:
        y = self._codes(data.labels if label is None else label, len(data))
        if self.record.classes and y is None:
            raise InputError("the run is conditional, so give each item's class as label")
        parts = np.array_split(
            np.arange(len(data)), 1 + len(data) // (16 * self.sampler.batch_size)
        )
        y = None if y is None else y.expand(len(data))
        return np.concatenate(
            [self.scorer(data.take(r), None if y is None else y[r]) for r in parts]
        )

    def report(self, out: str | os.PathLike | None = None, rows_from: Any = None) -> Path:
        """Write the HTML report. For a table, `rows_from` is the data whose rows it may show."""
        from gan_ratio.report.page import run_page  # plotting is slow to import

        rows = None if rows_from is None else self.read(rows_from)
        home = self.path if self.path.is_dir() else self.path.parent
        target = Path(out) if out else home / folder.REPORT
        about = [*self.record.description.splitlines()[:1], f"{self.step:,} generator updates"]
        page = run_page(home.resolve().name, about, self.readings, self.implied, self.final, rows)
        files.write(target, page.encode())
        return target

    def readings_table(self) -> Any:
        """A DataFrame with a row for each reading and divergence, and its interval and status."""
        import pandas as pd

        rows = [
            {"step": reading["step"], "divergence": name, **reading[name]}
            for reading in self.readings
            for name in DIVERGENCES
        ]
        return pd.DataFrame(rows, columns=["step", "divergence", *Estimate.__annotations__])

    def export(self, out: str | os.PathLike) -> Path:
        """Write the generator for `torch.export.load`."""
        return export(self.sampler, Path(out))

    @cached_property
    def sampler(self) -> Sampler:
        if self.final.get("weights"):
            log.warning(
                "Sampling from the generator of step %d, since the run got worse by step %d.",
                self.sampled_step,
                self.step,
            )
        weights = self.final.get("weights") or weights_of(self._checkpoint, "averaged")
        generator, latent_dim = self._network("generator", weights), self.settings.latent_dim or 0
        return Sampler(
            generator, latent_dim, self.encoding, self.record.classes, self._piece("latents")
        )

    @cached_property
    def scorer(self) -> Scorer:
        if not (saved := self.final.get("scorer")):
            cause = (
                "too little held-out data" if self.final else "not finished; --resume finishes it"
            )
            raise InputError(f"{self.path} has no fitted ratio, since it has {cause}")
        return Scorer.from_state(saved, self.encoding, partial(self._network, "discriminator"))

    def _piece(self, name: str) -> Any:
        if name in self.record.own and self._own[name] is None:
            raise InputError(
                f"the run was trained with your own {name}; open it with load(run, {name}=...)"
            )
        return self._own[name]

    def _network(self, name: str, weights: dict[str, Tensor]) -> nn.Module:
        network = copy.deepcopy(self._piece(name))
        if network is None:
            network = self.record.networks()[name == "discriminator"]
        if name == "discriminator" and self.settings.spectral_norm:
            with seeded(0):
                add_spectral_norm(network)
        load_weights(network, weights, name)
        return network.to(self._device).requires_grad_(False).eval()

    def _codes(self, label: Any, n: int) -> Tensor | None:
        if label is None:
            return None
        if self.record.classes is None:
            raise InputError("the run has no classes; train with label to make it conditional")
        codes = self.record.classes.codes(label)
        if len(codes) not in (1, n):
            raise InputError(f"there are {len(codes)} labels for {n} items; give one, or one each")
        return codes

    def _batches(self, n: int, seed: int | None, label: Any, refine: bool, draws: int) -> Batches:
        for name, number in (("n", n), ("draws", draws)):
            if not isinstance(number, Integral) or number < 1:
                raise InputError(f"{name} must be a whole number of 1 or more, not {number!r}")
        seed = secrets.randbits(31) if seed is None else int(seed) % 2**63
        codes = self._codes(label, n)
        if not refine:
            return self.sampler.batches(int(n), seed, codes)
        if codes is not None and len(codes) > 1:
            raise InputError("refining takes one label at a time")
        return self._refined(int(n), seed, codes, draws)

    def _refined(self, n: int, seed: int, codes: Tensor | None, draws: int) -> Batches:
        scorer, refiner = self.scorer, Refiner(np.random.default_rng(seed), draws)
        if scorer.regions and codes is None:  # the shares are those of all classes together
            refiner.shares = scorer.regions.shares.numpy()

        def scored(x: Tensor, y: Tensor | None) -> Scored:
            return (x, y), *scorer.for_refining(self.sampler.decode(x, y), y, codes is None)

        drawn = starmap(scored, self.sampler.batches(None, seed, codes))
        for (x, y), rows in refiner.select(drawn, n):
            self.acceptance_rate = refiner.acceptance_rate
            yield x[rows], None if y is None else y[rows]
