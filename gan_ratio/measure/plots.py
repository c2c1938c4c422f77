"""Arrays to figures."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

LogRatio = Callable[[np.ndarray], np.ndarray]
DATA, MODEL, PROBE, FAINT = "#0072b2", "#d55e00", "#009e73", "#999999"
FEATURES = "#cc79a7"
TITLES = {"kl_forward": "KL(p‖q)", "kl_reverse": "KL(q‖p)", "js": "JS"}


def panels(count: int, width: float = 4.2) -> tuple[Figure, list[Axes]]:
    figure = Figure((width * count, 3.6), dpi=100)
    # Fixed margins, since automatic layout takes longer than the drawing.
    side = 0.7 / (width * count)
    figure.subplots_adjust(left=side, right=1 - side / 3, bottom=0.14, top=0.91, wspace=0.27)
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.locator_params(nbins=5)  # ticks are most of the time that a figure takes
    return figure, axes


def pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def data_url(image: Any) -> str:
    """(H, W, C) uint8 pixels as a PNG that a page can hold."""
    image, file = np.asarray(image), io.BytesIO()
    Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def two_samples(p: np.ndarray, q: np.ndarray, log_ratio: LogRatio) -> Figure:
    """The best view of rows p and q for their number of columns."""
    if p.shape[1] == 1:
        return _on_a_line(p[:, 0], q[:, 0], log_ratio)
    if p.shape[1] == 2:
        return _on_a_plane(p, q, log_ratio)
    scale = np.where(p.std(0) > 0, p.std(0), np.inf)
    z_p, z_q = ((x[:1500] - p.mean(0)) / scale for x in (p, q))
    axes = np.linalg.svd(z_p[:500], full_matrices=False)[2][:2].T
    figure, (ax,) = panels(1, 4.6)
    _scatter(ax, z_p @ axes, z_q @ axes)
    ax.set(title="The data's two main axes")
    return figure


def samples_alone(x: np.ndarray) -> Figure:
    figure, (ax,) = panels(1, 4.6)
    if x.shape[1] == 1:
        ax.hist(x[:, 0], 80, density=True, color=MODEL)
    else:
        ax.scatter(x[:, 0], x[:, 1], 3, MODEL, alpha=0.5, linewidths=0)
    ax.set(title="Samples" if x.shape[1] <= 2 else "Samples: the first two columns")
    return figure


def _span(*samples: np.ndarray, points: int) -> np.ndarray:
    low, high = np.quantile(np.concatenate(samples), [0.002, 0.998])
    margin = 0.08 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, points)


def _on_a_line(p: np.ndarray, q: np.ndarray, log_ratio: LogRatio) -> Figure:
    figure = Figure((3.6, 4.4), dpi=100)
    figure.subplots_adjust(left=0.17, right=0.96, bottom=0.1, top=0.93, hspace=0.3)
    above, below = figure.subplots(2, sharex=True)
    x = _span(p, q, points=301)
    for sample, colour, label in ((p, DATA, "data p"), (q, MODEL, "generator q")):
        counts, edges = np.histogram(sample, x[::4])
        density = counts / len(sample) / np.diff(edges)
        above.stairs(density, edges, fill=True, alpha=0.5, color=colour, label=label)
    above.set(title="Densities")
    above.legend(frameon=False, fontsize=8)
    g = log_ratio(x[:, None])
    below.axhline(0, color=FAINT, linewidth=0.8)
    below.plot(x, g, color=PROBE)
    below.set(
        title="log p/q (probe)", xlabel="x", ylim=np.clip([g.min() - 1, g.max() + 1], -10, 10)
    )
    return figure


def _on_a_plane(p: np.ndarray, q: np.ndarray, log_ratio: LogRatio) -> Figure:
    figure, (ax,) = panels(1, 4.8)
    x, y = (_span(p[:, j], q[:, j], points=56) for j in (0, 1))
    g = log_ratio(np.stack(np.meshgrid(x, y), -1).reshape(-1, 2)).reshape(len(y), len(x))
    extent = (x[0], x[-1], y[0], y[-1])
    heat = ax.imshow(
        g,
        "RdBu",
        vmin=-6,
        vmax=6,
        extent=extent,
        origin="lower",
        aspect="auto",
        alpha=0.6,
        interpolation="bilinear",
    )
    figure.colorbar(heat, label="log p/q (probe)")
    _scatter(ax, p, q)
    ax.set(xlim=extent[:2], ylim=extent[2:], title="Samples over log p/q")
    return figure


def _scatter(ax: Axes, p: np.ndarray, q: np.ndarray) -> None:
    for x, colour, label in ((p, DATA, "data p"), (q, MODEL, "generator q")):
        ax.scatter(x[:1500, 0], x[:1500, 1], 4, colour, alpha=0.6, linewidths=0, label=label)
    ax.legend(loc="upper right", markerscale=3, fontsize=8)


def curves(readings: Sequence[Mapping[str, Any]], implied: Sequence[Mapping[str, float]]) -> Figure:
    """Each divergence over a run: implied, probe with its band, and exact where it is known."""
    figure, axes = panels(3)
    for ax, name in zip(axes, TITLES, strict=True):
        curve(ax, name, readings, implied)
    axes[0].set(ylabel="nats")
    return figure


def curve(
    ax: Axes,
    name: str,
    readings: Sequence[Mapping[str, Any]],
    implied: Sequence[Mapping[str, float]],
) -> None:
    lines = [
        (f"{name}/implied", implied, FAINT, "implied"),
        (f"{name}/exact", readings, "k", "exact"),
    ]
    for tag, rows, colour, label in lines:
        if points := [(row["step"], row[tag]) for row in rows if tag in row]:
            ax.plot(*zip(*points, strict=True), color=colour, linewidth=1, label=label)
    fitted = [row for row in readings if name in (row.get("in_features") or ())]
    if points := [(row["step"], row["in_features"][name]["value"]) for row in fitted]:
        ax.plot(*zip(*points, strict=True), ".-", color=FEATURES, label="in features: no bound")
    steps = np.array([row["step"] for row in readings])
    value, low, high = (
        np.array([row[name][key] for row in readings], float) for key in ("value", "low", "high")
    )
    ok = ~np.isnan(high)
    if ok.any():
        ax.fill_between(steps, low, high, color=PROBE, alpha=0.25, linewidth=0)
        ax.plot(
            steps,
            np.where(ok, value, np.nan),
            "o-",
            color=PROBE,
            markersize=3,
            label="probe, 95% band",
        )
    if not ok.all():
        ax.plot(steps[~ok], value[~ok], "^", color=PROBE, fillstyle="none", label="probe: at least")
    ax.set(title=TITLES[name], xlabel="generator updates")
    if name != "js" and ax.get_ylim()[1] > 15:
        ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(bottom=max(ax.get_ylim()[0], -0.05))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize=8, loc="best")


def critic_checks(
    predicted: Sequence[float],
    observed: Sequence[float],
    precision: Sequence[float] = (),
    recall: Sequence[float] = (),
) -> Figure:
    """The critic's calibration, and precision against recall if they are given."""
    figure, (left, *others) = panels(2 if precision else 1)
    left.plot([0, 1], [0, 1], color=FAINT, linewidth=0.8)
    left.plot(predicted, observed, "o-", color=PROBE, markersize=4)
    left.set(title="Calibration", xlabel="critic's probability of p", ylabel="share that is from p")
    for right in others:
        right.fill([0, *recall, 0], [0, *precision, precision[-1]], color=PROBE, alpha=0.25)
        right.plot(recall, precision, color=PROBE)
        right.set(title="Precision and recall", xlim=(0, 1.03), ylim=(0, 1.03))
        right.set(xlabel="recall: data covered", ylabel="precision: samples plausible")
    return figure
