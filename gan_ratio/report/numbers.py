"""Each number on a page, with a plain sentence that says what it means."""

from collections.abc import Iterator
from typing import NamedTuple

from gan_ratio.measure.plots import TITLES
from gan_ratio.measure.readings import Reading
from gan_ratio.monitor.trend import SATURATED
from gan_ratio.ratio.estimate import Estimate
from gan_ratio.report.result import Final
from gan_ratio.report.verdict import p_value_text

_MEANINGS = {
    "js": "How well a classifier can tell q from p, from 0 (not at all) to 0.693 (always).",
    "kl_forward": "High when q misses part of p. It is 0 when they match, and has no ceiling.",
    "kl_reverse": "High when some of q is unlike anything in p. It is 0 when they match.",
}


class Number(NamedTuple):
    """One row of a page's table."""

    title: str
    value: str
    meaning: str


def numbers_of(reading: Reading, final: Final | None = None) -> Iterator[Number]:
    """In the order in which to trust them."""
    if features := reading.get("in_features"):
        for name in ("kl_forward", "kl_reverse"):
            meaning = (
                f"{_MEANINGS[name]} It compares normal densities fitted in the features of "
                f"{features['encoder']}, so it ranks models, but is no bound on the true KL."
            )
            yield Number(f"{TITLES[name]} in features", _estimate(features[name]), meaning)
    told = set()
    for name, meaning in _MEANINGS.items():
        if reason := reading[name]["reason"]:
            why = ", for the same reason" if reason in told else f": {reason.rstrip('.')}"
            meaning += f" The truth may be higher{why}."
            told.add(reason)
        yield Number(TITLES[name], _estimate(reading[name]), meaning)
    yield Number(
        "p-value",
        p_value_text(reading["p_value"]),
        "The chance of so large a difference if p and q were the same. Under 0.05, they differ.",
    )
    if reading["js_seen"] < SATURATED:  # beyond it both shares are nil, however good q looks
        yield from _shares(reading)
    if reading.get("copied") or ("copied" in reading and not final):
        meaning = "The share of q that repeats an item of p, beyond what chance gives."
        yield Number("Copied from p", f"{reading['copied']:.0%}", meaning)
    for name, value in reading["yardsticks"].items():
        meaning = "Lower is better. It compares only with figures from as many items."
        yield Number(name, f"{value:.4g}", meaning)
    if final:
        yield from _checks(final)


def shows_shares(reading: Reading) -> bool:
    """Whether its precision and recall say more than how weak the critic is."""
    return reading["js"]["status"] == "ok"


def _estimate(fields: dict) -> str:
    return str(Estimate.from_dict(fields))


def _shares(reading: Reading) -> Iterator[Number]:
    for name, title, meaning in (
        ("covered", "Covered", "The share of p that q reaches. It falls when modes are dropped."),
        ("plausible", "Plausible", "The share of q that lies where p does. It falls as q strays."),
    ):
        share = reading[name]
        if shows_shares(reading):
            yield Number(title, f"{share:.0%}", meaning)
        elif share is not None and share < 0.8:  # even a weak critic's ceiling says something here
            yield Number(title, f"at most {share:.0%}", meaning)


def _checks(final: Final) -> Iterator[Number]:
    if final.memorising:
        yield Number(
            "Memorising",
            "flagged" if final.memorising["flagged"] else "not flagged",
            "Whether samples lie nearer to training items than held-out items do. It misses a few "
            "copies, and is no privacy guarantee.",
        )
    if final.overfitting is not None:
        yield Number(
            "Overfitting",
            f"{final.overfitting:.0%}",
            "How often the discriminator scores a training item above a held-out one. 50% is "
            "right, and over 70% is too high.",
        )
