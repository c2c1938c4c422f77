"""The readings that the training discriminator implies, and the check that all is finite."""

from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from gan_ratio.core.errors import TrainingError
from gan_ratio.gan.board import Board
from gan_ratio.gan.objectives import Objective
from gan_ratio.gan.players import Losses, total
from gan_ratio.gan.transfer import Transfer
from gan_ratio.ratio.plugin import missing_constant, plug_in

_WINDOW = 16  # batches behind one reading
_POINTS = 128  # at most, for each doubling of the step, so that event files stay small
NOT_FINITE = (
    "the {what} stopped being finite by step {step}. The likely cause is a learning rate that is "
    "too high (lr_g, lr_d), a penalty that is too weak (r1, r2), or NaN in the data or a network"
)


def outputs_of(logits: dict[str, Tensor], of_d: Losses, of_g: Losses) -> dict[str, Tensor]:
    """A step's outputs. loss_d and loss_g are the objective's terms, or else the sums."""
    outputs = dict(logits)
    for key, own, losses in (("loss_d", "discriminator", of_d), ("loss_g", "generator", of_g)):
        if losses:
            outputs[key] = losses[own] if own in losses else total(losses)
            outputs |= {f"{key}/{name}": loss for name, loss in losses.items() if name != own}
    return outputs


def loss_tags(outputs: Collection[str], logged: Collection[str] = ()) -> dict[str, str]:
    """Each loss's name. Where both networks have a term of one name, the generator's keeps it."""
    tags = {"loss_d": "discriminator", "loss_g": "generator"}
    for key in outputs:
        side, _, name = key.partition("/")
        shared = f"loss_g/{name}" in outputs or f"loss/{name}_discriminator" in logged
        if name:
            tags[key] = f"{name}_discriminator" if side == "loss_d" and shared else name
    return {key: tag for key, tag in tags.items() if key in outputs}


class ImpliedReadings(pl.Callback):
    """Logs losses, histograms of g and plug-in divergences from the last few training batches."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.window: deque[dict[str, Tensor]] = deque(maxlen=_WINDOW)
        self.latest: dict[str, Tensor] = {}  # a lazy term may have left the window
        self.history: list[dict[str, float]] = []
        self._on_the_way: deque[tuple[Board, Transfer]] = deque()

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, *_: Any
    ) -> None:
        if not outputs:
            return
        self.window.append(outputs)
        self.latest |= outputs
        if "loss_g" not in outputs:
            return
        step, every = trainer.global_step, trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        if (
            step in (1, trainer.max_steps)
            or step % (every << (step // (every * _POINTS)).bit_length()) == 0
        ):
            self._send(trainer)
        self.catch_up(wait=step == trainer.max_steps)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.latest:
            self._send(trainer)
        self.catch_up()

    def _send(self, trainer: pl.Trainer) -> None:
        terms = {}
        for name, latest in self.latest.items():
            recent = [each[name] for each in self.window if name in each] or [latest]
            terms[name] = torch.cat(recent) if latest.ndim else torch.stack(recent)
        self.window.clear()
        self.latest = {}
        self._on_the_way.append((Board(trainer), Transfer(terms)))

    def catch_up(self, wait: bool = True) -> None:
        """Log what has reached the host, each at the step that it describes."""
        while self._on_the_way and (wait or self._on_the_way[0][1].done()):
            board, transfer = self._on_the_way.popleft()
            self._log(board, {name: x.double() for name, x in transfer.result().items()})

    def _log(self, board: Board, terms: dict[str, Tensor]) -> None:
        step = board.step
        if not all(values.isfinite().all() for values in terms.values()):
            raise TrainingError(NOT_FINITE.format(what="loss", step=step))
        tags = loss_tags(terms, self.history[-1] if self.history else ())
        scalars = {f"loss/{tag}": terms[key].mean().item() for key, tag in tags.items()}
        real, fake = (
            self.objective.log_ratio(terms[name]) if name in terms else None
            for name in ("d_real", "d_fake")
        )
        if real is not None and fake is not None:
            g_p, g_q = np.asarray(real), np.asarray(fake)
            if self.objective.relative:
                constant = missing_constant(g_p, g_q)
                g_p, g_q = g_p + constant, g_q + constant
            scalars |= {f"{name}/implied": value for name, value in plug_in(g_p, g_q).items()}
            board.histograms({"log_ratio/real": g_p, "log_ratio/fake": g_q})
        board.scalars(scalars)
        self.history.append({"step": step} | scalars)

    def state_dict(self) -> dict[str, Any]:
        self.catch_up()
        return {"window": list(self.window), "latest": self.latest, "history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.window.extend(state["window"])
        self.latest = state.get("latest", {})
        self.history = state["history"]

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        restored = [{k: v.to(module.device) for k, v in each.items()} for each in self.window]
        self.window = deque(restored, maxlen=_WINDOW)
        self.latest = {k: v.to(module.device) for k, v in self.latest.items()}


def implied_history(trainer: pl.Trainer) -> list[dict[str, float]]:
    """All of it, so this waits for the device."""
    for each in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(each, ImpliedReadings):
            each.catch_up()
            return each.history
    return []
