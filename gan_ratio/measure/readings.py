"""A run's readings as plain records."""

from typing import Any

from gan_ratio.ratio.divergences import js_as_seen
from gan_ratio.ratio.estimate import DIVERGENCES
from gan_ratio.ratio.measure import Comparison

# Primitives only, so that it can live in a checkpoint.
Reading = dict[str, Any]


def as_reading(result: Comparison, step: int) -> Reading:
    seen, error = js_as_seen(result.fit.held_out)
    extras = {"step": step, "samples": result.samples, "js_seen": seen, "js_error": error}
    return result.to_dict() | extras


def scalars(reading: Reading) -> dict[str, float]:
    """By the tags that they are logged under."""
    tagged = {tag: value for tag, value in reading.items() if "/" in tag}
    for name in DIVERGENCES:
        estimate = reading[name]
        bound = estimate["status"] == "lower_bound"
        tagged |= {
            f"{name}/probe": estimate["value"],
            f"probe_interval/{name}_low": estimate["low"],
            f"probe_interval/{name}_high": estimate["value"] if bound else estimate["high"],
            f"probe_is_lower_bound/{name}": float(bound),
        }
    checks = reading["diagnostics"] | {k: reading[k] for k in ("p_value", "covered", "plausible")}
    return tagged | {f"probe_checks/{name}": value for name, value in checks.items()}
