"""What a checkpoint holds, as objects. `Run` adds what users do with them."""

import copy
import dataclasses
import logging
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import seeded
from gan_ratio.gan.penalties import add_spectral_norm
from gan_ratio.measure.scorer import Scorer
from gan_ratio.ratio.estimate import DIVERGENCES, Estimate
from gan_ratio.report.result import Final, RunResult
from gan_ratio.runs import folder, pieces
from gan_ratio.runs.formats import MONITOR
from gan_ratio.runs.record import Record, load_weights, weights_of
from gan_ratio.runs.sampler import Sampler
from gan_ratio.runs.settings import Settings

log = logging.getLogger("gan_ratio")


class Saved:
    def __init__(
        self, path: Path, checkpoint: dict[str, Any], own: dict[str, Any], device: torch.device
    ) -> None:
        self.path, self.device, self._checkpoint, self._own = path, device, checkpoint, own
        self.record, callbacks = Record.of(checkpoint), checkpoint["callbacks"]
        self.settings: Settings = self.record.settings
        self.encoding = self.record.encoding
        self.final: Final | None = self.record.final
        self.step: int = checkpoint["global_step"]
        self.sampled_step = self.final.step if self.final else self.step  # earlier if it collapsed
        self.seconds: float = callbacks["Clock"]["seconds"]
        self.readings: list[dict[str, Any]] = callbacks.get(MONITOR, {}).get("readings", [])
        self.implied: list[dict[str, float]] = callbacks["ImpliedReadings"]["history"]

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, step={self.step})"

    @property
    def divergences(self) -> dict[str, Estimate]:
        """The final reading, by the divergences' names. It is empty if the run has none."""
        reading = self.final and self.final.reading
        return {name: Estimate.from_dict(reading[name]) for name in DIVERGENCES} if reading else {}

    @property
    def result(self) -> RunResult:
        """All that the run's verdict and report rest on."""
        record, settings = self.record, self.settings
        named = [name for name in record.own if pieces.is_path(getattr(settings, name, None))]
        return RunResult(
            path=str(folder.home_of(self.path)),
            data=record.source,
            kind=record.encoding.kind,
            description=record.description,
            fingerprint=record.fingerprint,
            settings=dataclasses.asdict(settings),
            in_python=record.in_python or named != record.own,
            step=self.step,
            seconds=self.seconds,
            readings=self.readings,
            implied=self.implied,
            failures=self._checkpoint["callbacks"].get(MONITOR, {}).get("failures", []),
            final=self.final,
        )

    @cached_property
    def generator(self) -> nn.Module:
        """The averaged generator, `(z) -> x` or `(z, condition) -> x`, in evaluation mode.

        It works in network space, and gradients reach both its input and its weights.
        """
        if weights := self.final and self.final.weights:
            log.warning(
                "Sampling from the generator of step %d, since the run got worse by step %d.",
                self.sampled_step,
                self.step,
            )
        weights = weights or weights_of(self._checkpoint, "averaged")
        return self._network("generator", weights).requires_grad_()

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.generator, self.record, self._piece("latents"))

    @cached_property
    def scorer(self) -> Scorer:
        if not self.final:
            raise InputError(f"{self.path} has no fitted ratio yet; --resume finishes the run")
        if not self.final.scorer:
            cause = self.final.failures[0] if self.final.failures else "too little held-out data"
            raise InputError(f"{self.path} has no fitted ratio ({cause})")
        network, given = partial(self._network, "discriminator"), self.record.given_encoding
        return Scorer.from_state(self.final.scorer, self.encoding, network, given, self.device)

    def _piece(self, name: str) -> Any:
        if name in self.record.own and self._own[name] is None:
            raise pieces.missing(name, self.settings)
        if isinstance(piece := self._own[name], str):
            return pieces.imported({name: piece}, self.settings)[name]
        return copy.deepcopy(piece) if isinstance(piece, nn.Module) else piece

    def _network(self, name: str, weights: dict[str, Tensor]) -> nn.Module:
        network = self._piece(name)
        if network is None:
            network = self.record.networks()[name]
        if name == "discriminator" and self.settings.spectral_norm:
            with seeded(0):
                add_spectral_norm(network)
        load_weights(network, weights, name)
        return network.to(self.device).eval()
