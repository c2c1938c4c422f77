"""A loss that pulls the generator's images toward the data's, in a frozen encoder's features.

Only generated images pass the encoder during training, since the data is described once.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import seeded
from gan_ratio.gan.displacement import Classes, Neighbours, Normals
from gan_ratio.gan.glance import WEIGHTS, Glance
from gan_ratio.gan.step import Step
from gan_ratio.gan.terms import Term

ENCODER = "resnet18"
# Each view has its normals. The other critics look at the last view, and `Classes` needs classes.
_CRITICS = (*[Normals] * len(WEIGHTS), Neighbours, Classes)
_WEIGHTS = (*WEIGHTS, 3.0, 4.0)
_SCALE = 0.04  # of each sample's gradient in a view, which suits the discriminator's beside it
_PIXELS = 5000 * 64**2  # of the data that is encoded, counting a small image as 64x64
_LEAST = 2000  # images, however large


class FeaturePull(Term):
    """Adds how far each critic would move the samples, as a root mean square, to their loss.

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
        self._critics: list[Any] = []

    def generator_loss(self, step: Step) -> Tensor | None:
        """None before `start`."""
        if step.number < self.start or not (step.training or self._critics):
            return None
        self._prepare(step)
        assert self._glance
        y = step.given if step.gan.classes else None
        views = zip(self._critics, self._glance(step.fake), strict=False)
        us = [normals.project(features) for normals, features in views]
        losses = []
        for critic, u, weight in zip(self._critics, [*us, us[-1], us[-1]], _WEIGHTS, strict=False):
            # Before `follow`, or a sample would be pushed away from itself.
            d = critic.displacement(u.detach(), y)
            # The gradient has one length in every view, however near q has come in it.
            along = ((u - u.detach()) * d).sum() / ((d.norm() + 1e-8) * len(u) ** 0.5)
            losses.append(weight * (d.square().mean().sqrt() + _SCALE * along))
            if step.training:
                critic.follow(
                    _of_all_ranks(step, u.detach()), y if y is None else _of_all_ranks(step, y)
                )
        return self.weight * torch.stack(losses).sum()

    def _prepare(self, step: Step) -> None:
        self._glance = self._glance or Glance(self.encoder)
        if not self._critics:
            # One rank's, since eigenvectors are not the same on every machine.
            state = self._fit(step) if step.gan.global_rank == 0 else []
            self.set_extra_state(step.gan.trainer.strategy.broadcast(state))
        if self._critics[0].mean.device != (device := step.fake.device):
            self.set_extra_state(move_data_to_device(self.get_extra_state(), device))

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
            views = [torch.cat(each).cpu() for each in zip(*features, strict=True)]
            normals = [Normals.fit(each, y, classes) for each in views]
            u = normals[-1].project(views[-1])
            by_class = [] if y is None else [Classes.fit(u, y, normals[-1].class_means)]
            return [vars(each) for each in (*normals, Neighbours.fit(u, y), *by_class)]

    def get_extra_state(self) -> list[dict[str, Tensor]]:
        """The critics. As buffers they would need sizes before the encoder is loaded."""
        return [dict(vars(each)) for each in self._critics]

    def set_extra_state(self, state: list[dict[str, Tensor]]) -> None:
        """Takes copies, since the critics are changed in place."""
        copies = [{name: value.clone() for name, value in each.items()} for each in state]
        self._critics = [kind(**each) for kind, each in zip(_CRITICS, copies, strict=False)]


def _of_all_ranks(step: Step, x: Tensor) -> Tensor:
    """So that every rank holds the same critics, and a checkpoint from one serves them all."""
    trainer = step.gan.trainer
    return trainer.strategy.all_gather(x).flatten(0, 1) if trainer.world_size > 1 else x


def _endless(data: Iterable[Any]) -> Iterator[Any]:
    """A small data set is read several times, since the encoder sees it differently each time."""
    while True:
        batches = iter(data)
        if (first := next(batches, None)) is None:
            raise InputError("FeaturePull's data ran out; give batches that can be read again")
        yield first
        yield from batches
