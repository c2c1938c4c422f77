"""One self-contained HTML page. Users' text is escaped, and the page runs no script."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Data
from gan_ratio.measure import plots
from gan_ratio.measure.evidence import shown_values
from gan_ratio.measure.readings import Reading, as_reading
from gan_ratio.ratio.estimate import Estimate
from gan_ratio.ratio.measure import Comparison
from gan_ratio.report.verdict import judge_comparison, judge_run


def run_page(
    title: str,
    about: list[str],
    readings: Sequence[Reading],
    implied: Sequence[dict[str, float]],
    final: dict[str, Any],
    rows: Data | None,
) -> str:
    verdict = judge_run(readings, final)
    if final.get("weights"):
        note = f" The run got worse later, so samples come from step {final['step']:,}."
        verdict = replace(verdict, evidence=verdict.evidence + note)
    return _render(
        final.get("evidence"),
        rows,
        title=title,
        about=about if final else [*about, "not finished"],
        verdict=verdict,
        reading=final.get("reading") or (readings[-1] if readings else None),
        curves=plots.pixels(plots.curves(readings, implied)),
        final=final,
    )


def comparison_page(
    names: list[str], result: Comparison, evidence: dict[str, Any], rows: Data | None
) -> str:
    reading = as_reading(result, 0)
    return _render(
        evidence,
        rows,
        title=f"{names[0]} against {names[1]}",
        about=[f"p is {names[0]}", f"q is {names[1]}", f"measured in the {result.space}"],
        verdict=judge_comparison(reading),
        reading=reading,
        curves=None,
        final={},
    )


def _render(evidence: dict[str, Any] | None, rows: Data | None, **context: Any) -> str:
    if evidence:
        checks = plots.critic_checks(**evidence["calibration"], **evidence["precision_recall"])
        evidence = evidence | {"checks": plots.pixels(checks)}
        if rows is not None and "hash" in evidence["missed"]:
            missed = np.array(evidence["missed"]["rows"])
            if (
                missed.max() >= len(rows)
                or int(rows.subset(missed).row_hashes().sum()) != evidence["missed"]["hash"]
            ):
                raise InputError("these rows are not the run's held-out data; give the same file")
            evidence["missed"] = evidence["missed"] | shown_values(rows, missed)
    pages = Environment(
        loader=PackageLoader("gan_ratio", "report"), autoescape=True, trim_blocks=True
    )
    pages.filters |= {"png": plots.data_url, "estimate": Estimate.from_dict}
    return pages.get_template("page.html").render(evidence=evidence, titles=plots.TITLES, **context)
