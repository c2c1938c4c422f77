"""The one curve by which a run is judged, alone or beside others."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from gan_ratio.measure import plots
from gan_ratio.measure.readings import Reading
from gan_ratio.monitor.trend import alike, score
from gan_ratio.ratio.divergences import Z
from gan_ratio.report.result import RunResult

# Okabe and Ito's, which readers with any colour vision can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def run_curve(run: RunResult) -> np.ndarray:
    """Pixels: the quick readings with their band, and the thorough one where it is comparable."""
    figure, (ax,) = plots.panels(1, 4.6)
    curve = alike(run.curve)
    _draw(ax, curve, plots.PROBE, "quick readings, 95% band")
    final = run.final
    if final and final.reading and not curve[-1].get("in_features"):
        js = final.reading["js"]
        bound = js["status"] != "ok"
        label = "thorough reading" + ": at least" * bound
        ax.plot(final.step, js["value"], "^" if bound else "D", color="k", label=label)
    if final and final.weights:
        ax.axvline(final.step, color=plots.MODEL, linestyle=":", label="generator in use")
    _label(ax, curve[-1])
    ax.legend(frameon=False, fontsize=8)
    return plots.pixels(figure)


def curves_together(curves: Sequence[list[Reading]], colours: Sequence[str]) -> np.ndarray:
    """Pixels. The curves must have one kind of score."""
    figure, (ax,) = plots.panels(1, 6.4)
    for curve, colour in zip(curves, colours, strict=True):
        _draw(ax, curve, colour)
    _label(ax, curves[0][-1])
    return plots.pixels(figure)


def _draw(ax: Axes, curve: list[Reading], colour: str, label: str | None = None) -> None:
    steps = [reading["step"] for reading in curve]
    value, error = np.array([(each.value, each.error) for each in map(score, curve)]).T
    low, high = ((value + sign * Z * error).clip(0) for sign in (-1, 1))
    ax.fill_between(steps, low, high, color=colour, alpha=0.18, linewidth=0)
    ax.plot(steps, value.clip(0), "o-", color=colour, markersize=3, label=label, clip_on=False)


def _label(ax: Axes, reading: Reading) -> None:
    title = "KL in features" if reading.get("in_features") else "JS"
    ax.set(title=f"{title}: lower is better", xlabel="generator updates", ylabel="nats")
    ax.locator_params("x", integer=True)
    low, high = ax.dataLim.intervaly
    if high > max(3, 4 * low):  # the untrained start would flatten all the rest
        ax.set_yscale("symlog", linthresh=0.5)
        ax.set_yticks([0, *np.outer(10.0 ** np.arange(-1, np.log10(high)), [5, 10, 20]).flat])
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(0.7 * low, 1.2 * high)
    else:
        ax.set_ylim(0, max(1.1 * high, 0.02))
