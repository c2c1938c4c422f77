"""A run's readings as plain records."""

from typing import Any

import numpy as np

from gan_ratio.ratio.divergences import js_as_seen
from gan_ratio.ratio.estimate import DIVERGENCES
from gan_ratio.ratio.measure import Comparison

# Primitives only, so that it can live in a checkpoint.
Reading = dict[str, Any]
_KLS = ("kl_forward", "kl_reverse")
_NO_FINDING = 0.9  # an upper limit on a share that is this high may only show a weak critic


def as_reading(result: Comparison, step: int) -> Reading:
    """`features_seen` is the mean of the two KLs in the encoder's features, where there are any."""
    seen, error = js_as_seen(result.fit.held_out)
    extras = {"step": step, "samples": result.samples, "js_seen": seen, "js_error": error}
    reading = result.to_dict() | extras
    if result.js.status == "lower_bound":
        reading |= {k: None for k in ("covered", "plausible") if reading[k] >= _NO_FINDING}
    if result.in_features:
        parts = result.in_features["parts"]
        seen, error = _mean_and_error(parts)
        reading |= {"features_seen": seen, "features_error": error, "features_parts": parts}
    return reading


def error_of_gap(a: Reading, b: Reading) -> float:
    """The standard error of the difference in `features_seen` between two readings of one probe.

    They share their real images and their latents, so much of their noise cancels.
    """
    if len(a["features_parts"]) != len(b["features_parts"]):
        return float(np.hypot(a["features_error"], b["features_error"]))
    return _mean_and_error(np.subtract(a["features_parts"], b["features_parts"]))[1]


def _mean_and_error(parts: Any) -> tuple[float, float]:
    return float(np.mean(parts)), float(np.std(parts, ddof=1) / np.sqrt(len(parts)))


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
    for name in _KLS if reading.get("in_features") else ():
        estimate = reading["in_features"][name]
        tagged[f"{name}/features"] = estimate["value"]
        tagged |= {f"features_interval/{name}_{end}": estimate[end] for end in ("low", "high")}
    tagged |= {f"yardsticks/{name}": value for name, value in reading["yardsticks"].items()}
    checks = reading["diagnostics"] | {k: reading[k] for k in ("p_value", "covered", "plausible")}
    return tagged | {f"probe_checks/{k}": value for k, value in checks.items() if value is not None}
