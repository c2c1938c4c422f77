"""What a checkpoint holds beside Lightning's own state, in primitives and tensors."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from torch import nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.data.base import Encoding
from gan_ratio.data.read import restore_encoding
from gan_ratio.gan.networks.registry import network_named
from gan_ratio.gan.networks.task import Task
from gan_ratio.measure.profiles import profile_of
from gan_ratio.report.result import Final
from gan_ratio.runs.classes import Classes
from gan_ratio.runs.formats import FORMAT
from gan_ratio.runs.settings import Settings
from gan_ratio.runs.split import Split


@dataclass(kw_only=True)
class Record:
    settings: Settings
    encoding: Encoding
    given_encoding: Encoding | None
    classes: Classes | None
    source: str | None  # the data's path or name, if it had one
    in_python: bool  # some of its data was given as objects, which no command line can name
    description: str
    fingerprint: str  # of the data
    split: Split | None  # None only if a run of format 1 has lost its held_out.json
    rows: int  # trained on
    spacing: float  # of the training data, in network space
    world: int
    device: str  # the type that it last trained on
    own: list[str]  # the pieces that the user supplied, which no file can hold
    final: Final | None = None  # once the run has finished

    def to_dict(self) -> dict[str, Any]:
        encodings = {"encoding": self.encoding, "given_encoding": self.given_encoding}
        return vars(self) | {
            "format": FORMAT,
            "settings": dataclasses.asdict(self.settings),
            **{k: e and {"kind": e.kind, "state": e.state()} for k, e in encodings.items()},
            "classes": self.classes and dataclasses.asdict(self.classes),
            "split": self.split and self.split.to_dict(),
            "final": self.final and self.final.to_dict(),
        }

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> Self:
        fields = {k: v for k, v in checkpoint["gan_ratio"].items() if k != "format"}
        fields["settings"] = build(Settings, fields["settings"])
        for name in ("encoding", "given_encoding"):
            fields[name] = fields[name] and restore_encoding(**fields[name])
        fields["classes"] = fields["classes"] and Classes(**fields["classes"])
        fields["split"] = fields["split"] and Split.from_dict(fields["split"])
        fields["final"] = fields["final"] and Final.from_dict(fields["final"])
        return cls(**fields)

    @property
    def task(self) -> Task:
        profile, given = profile_of(self.encoding.kind), self.given_encoding
        return Task(
            shape=self.encoding.shape,
            images=profile.pictures,
            from_noise=profile.columns,
            classes=len(self.classes.names) if self.classes else 0,
            given_shape=given.shape if given else None,
            given_images=given is not None and profile_of(given.kind).pictures,
            rows=self.rows,
            spacing=self.spacing,
            gpu=self.device != "cpu",
        )

    def networks(self) -> dict[str, nn.Module]:
        """The built-in generator and discriminator, as they start."""
        settings, task = self.settings, self.task
        row = network_named(str(settings.network), task)
        with seeded(derive(settings.seed, "weights")):
            pair = row.build(task, settings.latent_dim or 0, settings.width or 0)
        return dict(zip(("generator", "discriminator"), pair, strict=True))


def weights_of(checkpoint: dict[str, Any], network: str) -> dict[str, Any]:
    state, prefix = checkpoint["state_dict"], f"{network}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def load_weights(network: nn.Module, weights: dict[str, Any], name: str) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:200]
        raise InputError(f"the saved weights do not fit this {name}: {detail}") from None
