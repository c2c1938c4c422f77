"""A divergence with its interval and how far to trust it."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

DIVERGENCES = ("kl_forward", "kl_reverse", "js")


@dataclass(frozen=True)
class Estimate:
    """A divergence in nats.

    With status "ok", `low` and `high` bound a 95% interval around `value`. With "lower_bound" the
    truth may be far higher, for the given `reason`: `value` is then a one-sided 95% bound and
    `high` is infinite.
    """

    value: float
    low: float
    high: float
    status: Literal["ok", "lower_bound"] = "ok"
    reason: str = ""

    @classmethod
    def at_least(cls, bound: float, reason: str) -> Estimate:
        bound = max(float(bound), 0.0)
        return cls(bound, bound, math.inf, "lower_bound", reason)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Estimate:
        high = math.inf if fields["high"] is None else fields["high"]
        return cls(fields["value"], fields["low"], high, fields["status"], fields["reason"])

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON, which has no infinity."""
        return asdict(self) | {"high": self.high if math.isfinite(self.high) else None}

    def __str__(self) -> str:
        if self.status == "lower_bound":
            return f"at least {self.value:.3f}"
        return f"{self.value:.3f} [{self.low:.3f}, {self.high:.3f}]"
