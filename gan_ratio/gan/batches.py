"""Batches by indexing one tensor, in an order that depends only on the seed and the step."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import count

import pytorch_lightning as pl
import torch
from torch import Tensor

from gan_ratio.core.randomness import CPU, derive


def _room(device: torch.device) -> float:
    """The bytes of data that a device may hold. Only CUDA tells how many are free."""
    return torch.cuda.mem_get_info(device)[0] / 4 if device.type == "cuda" else 2**30


def _unchanged(x: Tensor) -> Tensor:
    return x


@dataclass(frozen=True)
class Batches:
    """An endless stream of (x,) or (x, given) that goes through `rows` in a new order on each pass.

    Ranks take turns along the one stream. It begins at batch `start`, so resuming repeats nothing.
    """

    stored: Tensor
    rows: Tensor
    given: Tensor | None  # class codes, or a condition as it is stored
    to_network: Callable[[Tensor], Tensor]
    size: int
    seed: int
    given_to_network: Callable[[Tensor], Tensor] = _unchanged
    device: torch.device = CPU
    start: int = 0
    rank: int = 0
    world: int = 1
    # Shared by all streams that are made from this one, so that a device holds the data once.
    copies: dict[torch.device, list[Tensor]] = field(default_factory=dict)

    def on(self, trainer: pl.Trainer) -> Batches:
        """This rank's stream, with the data on its device if there is room to spare."""
        device, tensors = trainer.strategy.root_device, self._tensors()
        if device not in self.copies:
            fits = sum(each.nbytes for each in tensors) < _room(device)
            self.copies[device] = [each.to(device) for each in tensors] if fits else tensors
        return replace(self, device=device, rank=trainer.global_rank, world=trainer.world_size)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        home = self._tensors()[0].device
        if home.type == self.device.type:
            yield from map(self.take, self._order(home))
            return
        # The next batch is gathered, perhaps from disk, while the device works on this one.
        with ThreadPoolExecutor(1) as pool:
            coming = (pool.submit(self._gather, rows) for rows in self._order(home))
            ready = next(coming)
            for following in coming:
                yield self._deliver(ready.result())
                ready = following

    def take(self, rows: Tensor) -> tuple[Tensor, ...]:
        return self._deliver(self._gather(rows))

    def _tensors(self) -> list[Tensor]:
        own = [self.stored] if self.given is None else [self.stored, self.given]
        return self.copies.get(self.device, own)

    def _order(self, home: torch.device) -> Iterator[Tensor]:
        # Small data sets are gone through several times in a pass, so that it holds whole batches.
        repeats = -(-16 * self.size * self.world // len(self.rows))
        per_pass = repeats * len(self.rows) // (self.size * self.world)
        first, skip = divmod(self.start, per_pass)
        for number in count(first):
            rng = torch.Generator().manual_seed(derive(self.seed, "order", number))
            order = torch.cat(
                [torch.randperm(len(self.rows), generator=rng) for _ in range(repeats)]
            )
            batches = send(self.rows[order[: per_pass * self.world * self.size]], home)
            yield from batches.view(per_pass, self.world, self.size)[skip:, self.rank]
            skip = 0

    def _gather(self, rows: Tensor) -> list[Tensor]:
        return [each[rows] for each in self._tensors()]

    def _deliver(self, parts: list[Tensor]) -> tuple[Tensor, ...]:
        maps = (self.to_network, self.given_to_network)
        return tuple(to(send(part, self.device)) for to, part in zip(maps, parts, strict=False))


def send(x: Tensor, device: torch.device) -> Tensor:
    """To a device, without waiting for the work that it has queued."""
    if x.device.type == "cpu" and device.type == "cuda":
        return x.pin_memory().to(device, non_blocking=True)
    return x.to(device)


class BatchesModule(pl.LightningDataModule):
    """Asked for its loader only once the ranks and devices are known."""

    def __init__(self, batches: Batches) -> None:
        super().__init__()
        self.batches = batches

    def train_dataloader(self) -> Batches:
        assert self.trainer is not None
        return self.batches.on(self.trainer)
