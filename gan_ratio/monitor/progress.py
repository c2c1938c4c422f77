"""The readings in a few words, for a progress bar."""

from collections.abc import Mapping, Sequence
from typing import Any

from gan_ratio.measure.readings import Reading

_TITLES = {"kl_forward": "KL(p||q)", "js": "JS"}


def progress_text(readings: Sequence[Reading], metrics: Mapping[str, Any]) -> str:
    """The latest of `readings`, or with none, the implied ones in the Trainer's `metrics`."""
    if not readings:
        implied = ((title, metrics.get(f"{name}/implied")) for name, title in _TITLES.items())
        return ", ".join(f"implied {title} {x:.3f}" for title, x in implied if x is not None)
    latest = readings[-1]
    if features := latest.get("in_features"):
        forward, reverse = (features[name]["value"] for name in ("kl_forward", "kl_reverse"))
        return f"in features KL(p||q) {forward:.2f}, KL(q||p) {reverse:.2f}"
    signs = {"ok": "=", "lower_bound": ">="}
    return ", ".join(
        f"{title} {signs[latest[name]['status']]} {latest[name]['value']:.3f}"
        for name, title in _TITLES.items()
    )
