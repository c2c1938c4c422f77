"""A loss that pulls the generator's images toward the data's, in a frozen encoder's features.

Take the features of p and q as normals, along the principal axes of p's. To second order, the map
that carries q onto p at the least cost moves a sample u by minus

    d(u) = m_q + A (u - m_q),    A_ij = (S_q - S_p)_ij / (v_i + v_j),

where m_p = 0, S are the covariances, and v is the mean of their two diagonals. d is half the
gradient of the Frechet distance. It needs no decomposition of a matrix during training.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import torch
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import seeded
from gan_ratio.gan.glance import Glance
from gan_ratio.gan.step import Step
from gan_ratio.gan.terms import Term

ENCODER = "resnet18"
_AXES = 512  # kept of each stage
_MEMORY = 1000  # samples behind q's normal
_CLASS_MEMORY = 50  # and behind the mean of each class
_PIXELS = 5000 * 64**2  # of the data that is encoded, counting a small image as 64x64
_LEAST = 2000  # images, however large


@dataclass
class Normals:
    """One stage's normal for the data, and a running one for the generator."""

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
        rate, centred = min(len(u) / _MEMORY, 0.25), u - self.mean
        self.gap.addmm_(centred.T, centred, beta=1 - rate, alpha=rate / len(u))
        self.gap.diagonal().sub_(self.variances, alpha=rate)
        self.mean.lerp_(u.mean(0), rate)
        if y is not None:
            members = (y == torch.arange(len(self.class_means), device=y.device)[:, None]).float()
            errors = u - self.class_means[y] - self.class_gaps[y]
            shares = members / (_CLASS_MEMORY + members.sum(1, keepdim=True))
            self.class_gaps.addmm_(shares, errors)


class FeaturePull(Term):
    """Adds the root mean square of d, averaged over the encoder's stages, to the generator's loss.

    Args:
        data: batches of images in [-1, 1], each x or (x, y), such as a DataLoader. A few thousand
            are read, once, at step `start`.
        weight: of the term.
        start: the generator update at which it begins. Until then it costs nothing.
        encoder: a timm model's name or folder. Its weights are not saved with the model.
    """

    def __init__(
        self, data: Iterable[Any], weight: float = 1.0, start: int = 0, encoder: str = ENCODER
    ) -> None:
        super().__init__()
        self.data, self.weight, self.start, self.encoder = data, weight, start, encoder
        self._glance: Glance | None = None
        self._stages: list[Normals] = []

    def generator_loss(self, step: Step) -> Tensor | None:
        """None before `start`."""
        if step.number < self.start or not (step.training or self._stages):
            return None
        self._prepare(step)
        assert self._glance
        y = step.given if step.gan.classes else None
        features = self._glance(step.fake)
        us = [stage.project(each) for stage, each in zip(self._stages, features, strict=True)]
        losses = []
        for stage, u in zip(self._stages, us, strict=True):
            # Before `follow`, or each sample would be pulled away from itself, toward the mean.
            d = stage.displacement(u.detach(), y)
            size = d.square().mean().sqrt()
            losses.append(size + ((u - u.detach()) * d).mean() / (size + 1e-8))
        if step.training:
            y = None if y is None else _of_all_ranks(step, y)
            for stage, u in zip(self._stages, us, strict=True):
                stage.follow(_of_all_ranks(step, u.detach()), y)
        return self.weight * torch.stack(losses).mean()

    def _prepare(self, step: Step) -> None:
        self._glance = self._glance or Glance(self.encoder)
        if not self._stages:
            # One rank's, since eigenvectors are not the same on every machine.
            state = self._fit(step) if step.gan.global_rank == 0 else None
            self.set_extra_state(step.gan.trainer.strategy.broadcast(state))
        if self._stages[0].mean.device != (device := step.fake.device):
            self._stages = [Normals(**_to(vars(stage), device)) for stage in self._stages]

    @torch.no_grad()
    def _fit(self, step: Step) -> list[dict[str, Tensor]]:
        assert self._glance
        shape, device, classes = step.fake.shape, step.fake.device, step.gan.classes
        if len(shape) != 4 or shape[1] not in (1, 3, 4):
            raise InputError(
                f"FeaturePull takes images (N, C, H, W) with 1, 3 or 4 channels, not {tuple(shape)}"
            )
        wanted = max(_PIXELS // max(shape[2] * shape[3], 64**2), _LEAST)
        features, labels = [], []
        with seeded(step.gan.seed, device):
            for x, y in map(step.gan.unpack, _endless(self.data)):
                features.append(self._glance(x.to(device)))
                labels.append(y)
                if (wanted := wanted - len(x)) <= 0:
                    break
        y = torch.cat(labels).cpu() if classes else None  # type: ignore[arg-type]
        with torch.autocast(device.type, enabled=False):
            stages = (torch.cat(each).cpu() for each in zip(*features, strict=True))
            return [vars(Normals.fit(each, y, classes)) for each in stages]

    def get_extra_state(self) -> list[dict[str, Tensor]]:
        """The normals. As buffers they would need sizes before the encoder is loaded."""
        return [dict(vars(stage)) for stage in self._stages]

    def set_extra_state(self, state: list[dict[str, Tensor]]) -> None:
        """Takes copies, since the normals are changed in place."""
        self._stages = [Normals(**{k: v.clone() for k, v in each.items()}) for each in state]


def _to(tensors: dict[str, Tensor], device: torch.device) -> dict[str, Tensor]:
    return {name: each.to(device) for name, each in tensors.items()}


def _of_all_ranks(step: Step, x: Tensor) -> Tensor:
    """So that every rank holds the same normals, and a checkpoint from one serves them all."""
    trainer = step.gan.trainer
    return trainer.strategy.all_gather(x).flatten(0, 1) if trainer.world_size > 1 else x


def _endless(data: Iterable[Any]) -> Iterator[Any]:
    """A small data set is read several times, since the encoder sees it differently each time."""
    for batches in map(iter, repeat(data)):
        if (first := next(batches, None)) is None:
            raise InputError("FeaturePull's data ran out; give batches that can be read again")
        yield first
        yield from batches
