"""Critics of features that need no training. Each gives d(u), by which a sample u is off.

`Normals` takes p and q as normals, along the principal axes of p. To second order, the map that
carries q onto p at the least cost moves a sample u by minus

    d(u) = m_q + A (u - m_q),    A_ij = (S_q - S_p)_ij / (v_i + v_j),

where m_p = 0, S are the covariances, and v is the mean of their two diagonals. d is half the
gradient of the Frechet distance, and needs no decomposition of a matrix during training.

`Neighbours` sees what normals cannot, such as clusters. Its d(u) is the mean of the samples near u
minus the mean of the data near u, which points down a kernel estimate of log p/q.

`Classes` is a linear discriminant of the data's classes. Its d(u) is the gradient of a sample's
cross-entropy, until samples are somewhat easier to classify than the data is.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

_AXES = 512  # kept of each view
_MEMORY = 1000  # samples behind q's normal
_CLASS_MEMORY = 50  # and behind the mean of each class
_NEIGHBOURS = 2000  # candidates on each side
_REACH = 0.05  # of the kernel, where each axis has a mean variance of 1
_OTHER_CLASS = 4.0  # nats, by which a neighbour of another class counts for less
_RIDGE = 0.5  # added to the variance within classes, so that faint axes do not decide
_MARGIN = 0.5  # of the data's loss, since samples please the classifier that pushes them too easily
_CLEAR = 0.1  # nats, a floor on the data's loss, since a few images are classified perfectly


@dataclass
class Normals:
    """One view's normal for the data, and a running one for the generator."""

    centre: Tensor  # (d,)
    axes: Tensor  # (d, k), which standardise and rotate
    variances: Tensor  # (k,), of p along them; their mean is 1
    mean: Tensor  # (k,), of q
    gap: Tensor  # (k, k), S_q - S_p
    class_means: Tensor  # (classes, k), of p
    class_gaps: Tensor  # (classes, k), q's minus these

    @classmethod
    def fit(cls, features: Tensor, y: Tensor | None, classes: int) -> Self:
        """From the data's features (n, d). q's normal starts as the same one."""
        centre, variance = features.mean(0), features.var(0, correction=0)
        # The floors keep a feature that the data never shows from counting without bound.
        sd = (variance + 0.05 * variance.mean() + 1e-8).sqrt()
        standard = (features - centre) / sd
        variances, axes = torch.linalg.eigh((standard.T @ standard).double() / len(features))
        variances, axes = variances[-_AXES:].float().clamp(min=1e-4), axes[:, -_AXES:].float()
        axes, k = axes / sd[:, None] / variances.mean().sqrt(), len(variances)
        sums = torch.zeros(classes, k)
        if y is not None:
            sums.index_add_(0, y, (features - centre) @ axes)
            sums /= torch.bincount(y, minlength=classes)[:, None] + 1
        zeros = torch.zeros(k), torch.zeros(k, k)
        return cls(centre, axes, variances / variances.mean(), *zeros, sums, torch.zeros_like(sums))

    def project(self, features: Tensor) -> Tensor:
        """u, from features."""
        return ((features - self.centre) @ self.axes).float()

    def displacement(self, u: Tensor, y: Tensor | None) -> Tensor:
        """d(u), plus the gap between the means of each sample's class."""
        v = self.variances + self.gap.diagonal() / 2
        d = self.mean + (u - self.mean) @ (self.gap / (v[:, None] + v))
        return d if y is None else d + self.class_gaps[y]

    def follow(self, u: Tensor, y: Tensor | None) -> None:
        """Move q's normal toward this batch."""
        rate, centred = _rate(u), u - self.mean
        self.gap.addmm_(centred.T, centred, beta=1 - rate, alpha=rate / len(u))
        self.gap.diagonal().sub_(self.variances, alpha=rate)
        self.mean.lerp_(u.mean(0), rate)
        if y is not None:
            members = (y == torch.arange(len(self.class_means), device=y.device)[:, None]).float()
            errors = u - self.class_means[y] - self.class_gaps[y]
            shares = members / (_CLASS_MEMORY + members.sum(1, keepdim=True))
            self.class_gaps.addmm_(shares, errors)


@dataclass
class Neighbours:
    """Projected features of the data and of the latest samples, with their classes."""

    real: Tensor  # (n, k), in half precision to keep checkpoints small
    real_classes: Tensor
    recent: Tensor
    recent_classes: Tensor

    @classmethod
    def fit(cls, u: Tensor, y: Tensor | None) -> Self:
        """From the data, some of which stands in for samples until there are enough."""
        y = torch.zeros(len(u), dtype=torch.long) if y is None else y
        return cls(u.half(), y, u[:_NEIGHBOURS].clone(), y[:_NEIGHBOURS].clone())

    def displacement(self, u: Tensor, y: Tensor | None) -> Tensor:
        """d(u). Both sides offer equally many candidates, so that its mean is 0 where q is p."""
        rows = torch.randint(len(self.real), (len(self.recent),), device=u.device)
        of_q = _mean_near(u, y, self.recent, self.recent_classes)
        return of_q - _mean_near(u, y, self.real[rows].float(), self.real_classes[rows])

    def follow(self, u: Tensor, y: Tensor | None) -> None:
        """Put this batch in place of the oldest samples."""
        self.recent = torch.cat([u, self.recent])[: len(self.recent)]
        if y is not None:
            self.recent_classes = torch.cat([y, self.recent_classes])[: len(self.recent)]


@dataclass
class Classes:
    """A classifier of projected features, with its mean loss on the data and on recent samples."""

    weights: Tensor  # (k, classes)
    biases: Tensor
    real_loss: Tensor
    recent_loss: Tensor

    @classmethod
    def fit(cls, u: Tensor, y: Tensor, means: Tensor) -> Self:
        """Each class is a normal about its row of `means`, and all share one covariance."""
        within = (u - means[y]).T.cov(correction=0) + _RIDGE * torch.eye(u.shape[1])
        weights = torch.linalg.solve(within, means.T)
        biases = -(means.T * weights).sum(0) / 2
        loss = F.cross_entropy(u @ weights + biases, y).clamp(min=_CLEAR)
        return cls(weights, biases, loss, loss.clone())

    def displacement(self, u: Tensor, y: Tensor | None) -> Tensor:
        """d(u). Without the stop, samples would become caricatures of their classes."""
        chances = (u @ self.weights + self.biases).softmax(1)
        d = chances @ self.weights.T - self.weights.T[y]
        return d * (self.recent_loss > _MARGIN * self.real_loss)

    def follow(self, u: Tensor, y: Tensor | None) -> None:
        """Move the samples' loss toward this batch's."""
        assert y is not None
        loss = F.cross_entropy(u @ self.weights + self.biases, y)
        self.recent_loss.lerp_(loss, _rate(u))


def _rate(u: Tensor) -> float:
    """This batch's share in a running mean of samples."""
    return min(len(u) / _MEMORY, 0.25)


def _mean_near(u: Tensor, y: Tensor | None, others: Tensor, classes: Tensor) -> Tensor:
    squares = u.square().sum(1, keepdim=True) + others.norm(dim=1).square() - 2 * (u @ others.T)
    logits = -(squares.clamp(min=0) / u.shape[1]).sqrt() / _REACH
    if y is not None:
        logits = logits - _OTHER_CLASS * (y[:, None] != classes)
    return (logits.softmax(1) @ others).float()
