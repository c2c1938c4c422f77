"""What a run found, as verdicts and pages need it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from gan_ratio.data.base import Kind
from gan_ratio.measure.readings import Reading


@dataclass(frozen=True, kw_only=True)
class Final:
    """What was measured and fitted once, when a run ended. What was not is None or empty."""

    step: int  # of the generator that samples come from
    weights: dict[str, Tensor] | None = None  # of that generator, unless it is the last one
    last: Reading | None = None  # the quick reading of the last step
    reading: Reading | None = None  # the thorough one, of the generator of `step`
    evidence: dict[str, Any] | None = None  # see `gather_evidence`
    by_class: list[dict[str, Any]] = field(default_factory=list)
    overfitting: float | None = None  # how often a training item outscores a held-out one
    memorising: dict[str, Any] | None = None  # the fields of `Memorising`, and "flagged"
    scorer: dict[str, Any] | None = None
    out_of_patience: bool = False  # patience ended the run, and not its budget
    failures: list[str] = field(default_factory=list)  # why parts of the above are missing

    def to_dict(self) -> dict[str, Any]:
        """Primitives and tensors, for a checkpoint."""
        return dict(vars(self))

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_dict`, in any format's checkpoint."""
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """All that a verdict or a page needs to know of a run."""

    path: str = "RUN"  # as the user gave it, since commands repeat it
    data: str | None = None  # the path or name that it was trained on; None if unknown
    description: str = ""  # of the data
    kind: Kind = "array"  # of the data
    fingerprint: str = ""  # of the data and its split: runs that share it can be ranked
    settings: dict[str, Any] = field(default_factory=dict)
    in_python: bool = False  # it was given objects that no command line can name
    step: int = 0
    seconds: float = 0.0
    readings: list[Reading] = field(default_factory=list)
    implied: list[dict[str, float]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # why readings are missing
    final: Final | None = None  # None until the run has finished

    @property
    def curve(self) -> list[Reading]:
        """The quick readings alone, which can be held against each other."""
        if not (self.final and (last := self.final.last)):
            return self.readings
        return [*(each for each in self.readings if each["step"] < last["step"]), last]

    @property
    def name(self) -> str:
        """That of its folder."""
        return Path(self.path).resolve().name

    @property
    def reading(self) -> Reading | None:
        """The best account of the samples: the thorough reading, or else the latest."""
        if self.final and self.final.reading:
            return self.final.reading
        return self.curve[-1] if self.curve else None

    def to_dict(self) -> dict[str, Any]:
        """Primitives and tensors."""
        return vars(self) | {"final": self.final and self.final.to_dict()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        final = fields.get("final")
        return replace(cls(**fields), final=Final.from_dict(final) if final else None)
