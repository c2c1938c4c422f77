"""Batches by indexing one tensor, in an order that depends only on the seed and the step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count

import pytorch_lightning as pl
import torch
from torch import Tensor

from gan_ratio.core.randomness import CPU, derive


@dataclass(frozen=True)
class Batches:
    """An endless stream that goes through `rows` in a new order on each pass.

    Ranks take turns along the one stream. It begins at batch `start`, so resuming repeats nothing.
    """

    stored: Tensor
    rows: Tensor
    labels: Tensor | None
    to_network: Callable[[Tensor], Tensor]
    size: int
    seed: int
    device: torch.device = CPU
    start: int = 0
    rank: int = 0
    world: int = 1

    def on(self, trainer: pl.Trainer) -> "Batches":
        """This rank's stream, with the data on its device if there is room to spare."""
        device = trainer.strategy.root_device
        fits = device.type == "cuda" and self.stored.nbytes < torch.cuda.mem_get_info(device)[0] / 4
        home = device if fits else CPU
        labels = None if self.labels is None else self.labels.to(home)
        place = {"device": device, "rank": trainer.global_rank, "world": trainer.world_size}
        return replace(self, stored=self.stored.to(home), labels=labels, **place)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        # Small data sets are gone through several times in a pass, so that it holds whole batches.
        repeats = -(-16 * self.size * self.world // len(self.rows))
        per_pass = repeats * len(self.rows) // (self.size * self.world)
        first, skip = divmod(self.start, per_pass)
        for number in count(first):
            rng = torch.Generator().manual_seed(derive(self.seed, "order", number))
            order = torch.cat(
                [torch.randperm(len(self.rows), generator=rng) for _ in range(repeats)]
            )
            batches = self.rows[order[: per_pass * self.world * self.size]].to(self.stored.device)
            for rows in batches.view(per_pass, self.world, self.size)[skip:, self.rank]:
                yield self.take(rows)
            skip = 0

    def take(self, rows: Tensor) -> tuple[Tensor, ...]:
        x = self.to_network(self.stored[rows].to(self.device))
        return (x,) if self.labels is None else (x, self.labels[rows].to(self.device))


class BatchesModule(pl.LightningDataModule):
    """Asked for its loader only once the ranks and devices are known."""

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self.batches = batches

    def train_dataloader(self) -> Batches:
        assert self.trainer is not None
        return self.batches.on(self.trainer)
