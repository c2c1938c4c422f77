"""A critic for wide features in named blocks, which is quick to fit and can be saved.

Each view of the features gets one ridge regression of the side on it. That has a closed form, and
so has each row's score with that row left out. Those scores choose the ridge, and a logistic
regression on a bent line of each turns them into one logit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from gan_ratio.core.randomness import seeded
from gan_ratio.ratio.critics.base import Critic, Family, Sample, one_by_one
from gan_ratio.ratio.critics.logistic import logistic

Blocks = dict[str, np.ndarray]  # by name: (N, D) float32
Form = Literal["linear", "kernel", "quadratic", "link"]
# A form, and the blocks that it reads. A link relates the blocks named "given ..." to the others.
View = tuple[Form, Sequence[str]]
_RIDGES = 10.0 ** torch.arange(-3, 3.1, 0.5)  # times the mean eigenvalue
_KNOTS = (0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
_AXES, _CENTRES, _PAIRS = 64, 600, 16
_MOST_ROWS = 30_000


@dataclass(frozen=True)
class RidgeCritic:
    """g = bias + the sum over views of a bent line of the view's score."""

    views: list[dict[str, Any]]  # each holds its form, its blocks and the tensors of its score
    knots: Tensor
    slopes: Tensor
    bias: float

    @classmethod
    def of(cls, views: list[dict[str, Any]], left_out: Tensor, y: np.ndarray) -> Self:
        """From some or all of what `fit_views` gives."""
        knots = left_out.quantile(torch.tensor(_KNOTS), dim=0).T.contiguous()
        slopes, bias = _logistic(_bent(left_out, knots).double().numpy(), y, len(views))
        return cls(views, knots, torch.from_numpy(slopes).float(), bias)

    def __call__(self, blocks: Blocks) -> np.ndarray:
        """g for each row."""
        scores = [_basis(view, blocks) @ view["weights"] + view["offset"] for view in self.views]
        return (
            _bent(torch.stack(scores, 1), self.knots) @ self.slopes
        ).double().numpy() + self.bias

    def inputs(self, blocks: Blocks) -> Tensor:
        """The standardised features that the first view reads."""
        return _standard(self.views[0], blocks)


def fit_views(
    blocks: Blocks, y: np.ndarray, views: Sequence[View]
) -> tuple[list[dict[str, Any]], Tensor]:
    """The views that these blocks allow, and each row's left-out scores. y is true for p's rows."""
    fitted, scores = [], []
    for form, names in views:
        names = [name for name in names if name in blocks]
        if names and (form != "link" or 0 < len(_given(names)) < len(names)):
            view = _fit_view(form, names, blocks)
            weights, left_out = _ridge(_basis(view, blocks), torch.from_numpy(y).float())
            fitted.append(view | weights)
            scores.append(left_out)
    return fitted, torch.stack(scores, 1)


def ridge_family(like: Blocks, views: Sequence[View]) -> Family:
    """For rows that hold blocks of these names and widths, side by side."""
    names, cuts = list(like), np.cumsum([block.shape[1] for block in like.values()])[:-1]

    def split(x: np.ndarray) -> Blocks:
        return dict(zip(names, np.split(x, cuts, axis=1), strict=True))

    def fit(sample: Sample) -> Critic:
        step = 1 + len(sample.x) // _MOST_ROWS
        x, y = sample.x[::step], sample.y[::step]
        critic = RidgeCritic.of(*fit_views(split(x), y, views), y)
        return lambda x: critic(split(x))[:, None]

    return one_by_one(fit)


def _given(names: Sequence[str]) -> list[str]:
    return [name for name in names if name.startswith("given")]


def _joined(names: Sequence[str], blocks: Blocks) -> Tensor:
    return torch.from_numpy(np.hstack([blocks[name] for name in names], dtype=np.float32))


def _standard(view: dict[str, Any], blocks: Blocks) -> Tensor:
    return _joined(view["blocks"], blocks).sub_(view["mean"]).div_(view["sd"]).clamp_(-8, 8)


def principal_axes(z: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The leading axes of centred rows, as columns, and the standard deviation along each."""
    z = z[:: 1 + len(z) // 4000]
    with seeded(0):
        _, spread, axes = torch.svd_lowrank(z, min(count + 8, *z.shape))
    return axes[:, :count].contiguous(), spread[:count] / len(z) ** 0.5


def _fit_view(form: Form, names: list[str], blocks: Blocks) -> dict[str, Any]:
    """All that a view needs before it sees the sides."""
    if form == "link":
        names = [*_given(names), *(name for name in names if name not in _given(names))]
    x = _joined(names, blocks)
    sd = x.std(0)
    view: dict[str, Any] = {"form": form, "blocks": names, "mean": x.mean(0)}
    view["sd"] = torch.where(sd > 1e-5 * view["mean"].abs() + 1e-12, sd, torch.inf)
    if form == "linear":
        return view
    z = _standard(view, blocks)
    if form == "link":
        width = sum(blocks[name].shape[1] for name in _given(names))
        return view | {"axes": _canonical_axes(z[:, :width], z[:, width:])}
    axes, spread = principal_axes(z, _AXES if form == "kernel" else _PAIRS + 8)
    # Half whitened, so that the first few axes do not decide alone.
    axes = axes / (spread + 1e-6).sqrt() / (spread.sum() + 1e-6).sqrt()
    if form == "quadratic":
        return view | {"axes": axes * axes.shape[1] ** 0.5}
    centres = z[:: max(1 + len(z) // _CENTRES, 4)] @ axes
    values, vectors = torch.linalg.eigh(_kernel(centres, centres).double())
    root = (vectors / values.clamp(min=1e-4).sqrt()).float()  # Nystrom's features
    return view | {"axes": axes, "centres": centres, "root": root}


def _kernel(u: Tensor, centres: Tensor) -> Tensor:
    squared = torch.cdist(u, centres).square_()
    return torch.exp(-squared / 2) + torch.exp(-2 * squared) / 2


def _canonical_axes(a: Tensor, b: Tensor) -> Tensor:
    """Maps [a, b] to [u, v], whose columns are the pairs of directions that agree most."""
    whiten = []
    for z in (a, b):
        axes, spread = principal_axes(z, min(_AXES, max(len(z) // 10, 2)))
        # Faint axes stay faint, the more so with few rows, or they would agree by chance.
        whiten.append(axes / (spread + 8 * spread[0] / len(z) ** 0.5 + 1e-6))
    left, _, right = torch.linalg.svd((a @ whiten[0]).T @ (b @ whiten[1]), full_matrices=False)
    pairs = (whiten[0] @ left[:, :_PAIRS], whiten[1] @ right[:_PAIRS].T)
    return torch.block_diag(
        *(axes / ((z @ axes).std(0) + 1e-3) for z, axes in zip((a, b), pairs, strict=True))
    )


def _basis(view: dict[str, Any], blocks: Blocks) -> Tensor:
    z = _standard(view, blocks)
    if view["form"] == "linear":
        return z
    z = z @ view["axes"]
    if view["form"] == "kernel":
        return _kernel(z, view["centres"]) @ view["root"]
    if view["form"] == "quadratic":
        i, j = torch.triu_indices(z.shape[1], z.shape[1])
        return torch.cat([z, z[:, i] * z[:, j] / 4], 1)
    u, v = z.chunk(2, 1)
    apart = (u - v).square()
    distances = (apart.cumsum(1) + 0.01).log()
    return torch.cat([distances, apart.sqrt(), (u[:, :, None] * v[:, None]).flatten(1) / 4], 1)


def _ridge(x: Tensor, y: Tensor) -> tuple[dict[str, Any], Tensor]:
    """The weights under the best ridge, and each row's score from a fit without it."""
    (n, d), mean, y = x.shape, x.mean(0), y - y.mean()
    x = x - mean
    values, vectors = torch.linalg.eigh((x @ x.T if n < d else x.T @ x).double())
    values, vectors = values.clamp(min=0).float(), vectors.float()
    scores = vectors * values.sqrt() if n < d else x @ vectors  # along the principal axes
    inverse = 1 / (values[:, None] + _RIDGES * (values.sum() / d + 1e-12))
    fitted = scores @ (inverse * (y @ scores)[:, None])
    leverage = (scores.square() @ inverse + 1 / n).clamp(max=0.999)
    # The last term undoes the shift of the mean, which alone would give a row's side away.
    left_out = (fitted - leverage * y[:, None]) / (1 - leverage) + y[:, None] / (n - 1)
    best = (left_out - y[:, None]).square().sum(0).argmin()
    solved = vectors @ (inverse[:, best] * ((y if n < d else y @ x) @ vectors))
    weights = solved @ x if n < d else solved
    # A score that foretells nothing is left small, so that no slope can make much of it.
    # One that foretells the wrong side has only found rows with a near copy on the other.
    scale = float(left_out[:, best] @ y > 0) / max(float(left_out[:, best].std()), 0.05)
    found = {"weights": weights * scale, "offset": float(-mean @ weights * scale)}
    return found, left_out[:, best] * scale


def _bent(score: Tensor, knots: Tensor) -> Tensor:
    """Each score, and how far it lies beyond each of its knots on the side away from the middle."""
    outward = torch.tensor([-1.0 if share < 0.5 else 1.0 for share in _KNOTS])
    beyond = ((score[:, :, None] - knots) * outward).relu() * outward
    return torch.cat([score, beyond.flatten(1) / 3], 1)


def _logistic(x: np.ndarray, y: np.ndarray, views: int) -> tuple[np.ndarray, float]:
    """The slopes and the bias. Each score, and each score's bends, has a ridge of its own."""
    cuts = np.r_[np.arange(1, views), np.arange(views, x.shape[1], len(_KNOTS))]
    (critic,) = logistic(lambda _: lambda rows: np.split(rows, cuts, axis=1))([Sample(x, y, 0)])
    at_corners = critic(np.eye(x.shape[1] + 1, x.shape[1], -1))[:, 0]  # it is linear in the rows
    return at_corners[1:] - at_corners[0], float(at_corners[0])
