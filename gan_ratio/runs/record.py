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
from gan_ratio.runs.defaults import default_networks
from gan_ratio.runs.folder import FORMAT
from gan_ratio.runs.sampler import Classes
from gan_ratio.runs.settings import Settings


@dataclass
class Record:
    settings: Settings
    encoding: Encoding
    classes: Classes | None
    description: str
    fingerprint: str  # of the data
    rows: int  # trained on
    spacing: float  # of the training data, in network space
    world: int
    own: list[str]  # the pieces that the user supplied, which no file can hold
    final: dict[str, Any] | None = None  # what `finish` found, once the budget is spent

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "format": FORMAT,
            "settings": dataclasses.asdict(self.settings),
            "encoding": {"kind": self.encoding.kind, "state": self.encoding.state()},
            "classes": self.classes and dataclasses.asdict(self.classes),
        }

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> Self:
        fields = {k: v for k, v in checkpoint["gan_ratio"].items() if k != "format"}
        fields["settings"] = build(Settings, fields["settings"])
        fields["encoding"] = restore_encoding(**fields["encoding"])
        fields["classes"] = fields["classes"] and Classes(**fields["classes"])
        return cls(**fields)

    @property
    def class_count(self) -> int:
        return len(self.classes.names) if self.classes else 0

    def networks(self) -> tuple[nn.Module, nn.Module]:
        """The default generator and discriminator, as they start."""
        with seeded(derive(self.settings.seed, "weights")):
            return default_networks(
                self.settings, self.encoding, self.class_count, self.rows, self.spacing
            )


def weights_of(checkpoint: dict[str, Any], network: str) -> dict[str, Any]:
    state, prefix = checkpoint["state_dict"], f"{network}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}


def load_weights(network: nn.Module, weights: dict[str, Any], name: str) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:200]
        raise InputError(f"the saved weights do not fit this {name}: {detail}") from None
