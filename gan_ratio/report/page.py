"""Self-contained HTML pages. Users' text is escaped, and a page runs no script."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Data
from gan_ratio.measure import plots
from gan_ratio.measure.evidence import shown_values
from gan_ratio.measure.readings import Reading, as_reading
from gan_ratio.monitor.trend import score
from gan_ratio.ratio.estimate import Estimate
from gan_ratio.ratio.measure import Comparison
from gan_ratio.report.curves import run_curve
from gan_ratio.report.numbers import numbers_of, shows_shares
from gan_ratio.report.result import Final, RunResult
from gan_ratio.report.verdict import judge_comparison, judge_run


def run_page(run: RunResult, rows: Data | None = None) -> str:
    """The report on a run. `rows` is a table whose real rows it may show."""
    final, curve = run.final, run.curve
    about = [*run.description.splitlines()[:1], f"{run.step:,} generator updates"]
    return _findings(
        run.reading,
        final,
        final.evidence if final else None,
        rows,
        title=run.name,
        about=about if final else [*about, "not finished"],
        sides=("Real", "Samples"),
        verdict=judge_run(run),
        curve=curve and {"pixels": run_curve(run), "of": score(curve[-1]).name},
        curves=curve and {"pixels": plots.pixels(plots.curves(curve, run.implied))},
    )


def comparison_page(
    names: list[str], result: Comparison, evidence: dict[str, Any], rows: Data | None
) -> str:
    """The report on two data sets. `rows` is the table p, if its rows may be shown."""
    reading = as_reading(result, 0)
    named = [f"{side} is {name}" for side, name in zip("pq", names, strict=True) if name != side]
    return _findings(
        reading,
        None,
        evidence,
        rows,
        title=f"{names[0]} against {names[1]}",
        about=[*named, f"measured in the {result.space}"],
        sides=("p", "q"),
        verdict=judge_comparison(reading),
    )


def render(template: str, **context: Any) -> str:
    """Fill in one of this folder's templates."""
    pages = Environment(
        loader=PackageLoader("gan_ratio", "report"), autoescape=True, trim_blocks=True
    )
    pages.filters |= {"png": plots.data_url, "estimate": Estimate.from_dict, "unlike": _unlike}
    return pages.get_template(template).render(titles=plots.TITLES, **context)


def _unlike(columns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A table's columns, with those whose histograms differ most first."""
    return sorted(columns, key=lambda column: -sum(abs(p - q) for _, p, q in column["bins"]))


def _findings(
    reading: Reading | None,
    final: Final | None,
    evidence: dict[str, Any] | None,
    rows: Data | None,
    **context: Any,
) -> str:
    if evidence and reading:
        trade_off = evidence["precision_recall"] if shows_shares(reading) else None
        checks = plots.critic_checks(**evidence["calibration"], **trade_off or {})
        evidence = evidence | {"checks": plots.pixels(checks), "trade_off": bool(trade_off)}
        if rows is not None and "hash" in evidence["missed"]:
            evidence["missed"] = _with_values(evidence["missed"], rows)
    numbers = list(numbers_of(reading, final)) if reading else []
    return render(
        "page.html", reading=reading, final=final, evidence=evidence, numbers=numbers, **context
    )


def _with_values(items: dict[str, Any], table: Data) -> dict[str, Any]:
    rows = np.array(items["rows"])
    if rows.max() >= len(table) or int(table.subset(rows).row_hashes().sum()) != items["hash"]:
        raise InputError("these rows are not the run's held-out data; give the same file")
    return items | shown_values(table, rows)
