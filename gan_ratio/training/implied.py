"""The readings that the training discriminator implies, and the check that all is finite."""

from collections import deque
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from gan_ratio.errors import TrainingError
from gan_ratio.objectives import Objective
from gan_ratio.ratio.plugin import missing_constant, plug_in
from gan_ratio.training.board import Board

_WINDOW = 16  # batches behind one reading
_POINTS = 128  # at most, for each doubling of the step, so that event files stay small
NOT_FINITE = (
    "the {what} stopped being finite by step {step}. The likely cause is a learning rate that is "
    "too high (lr_g, lr_d), a penalty that is too weak (r1, r2), or NaN in the data or a network"
)


class ImpliedReadings(pl.Callback):
    """Logs losses, histograms of g and plug-in divergences from the last few training batches."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.window: deque[dict[str, Tensor]] = deque(maxlen=_WINDOW)
        self.history: list[dict[str, float]] = []

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, terms: Any, *_: Any
    ) -> None:
        if "loss_g" not in terms:
            return
        self.window.append(terms)
        step, every = trainer.global_step, trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        if (
            step in (1, trainer.max_steps)
            or step % (every << (step // (every * _POINTS)).bit_length()) == 0
        ):
            self._read(trainer)

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.window:
            self._read(trainer)

    def _read(self, trainer: pl.Trainer) -> None:
        step, board = trainer.global_step, Board(trainer)
        terms = {
            name: torch.cat([each[name].reshape(-1) for each in self.window]).cpu().double()
            for name in self.window[0]
        }
        self.window.clear()
        if not all(values.isfinite().all() for values in terms.values()):
            raise TrainingError(NOT_FINITE.format(what="loss", step=step))
        scalars = {
            "loss/discriminator": terms["loss_d"].mean().item(),
            "loss/generator": terms["loss_g"].mean().item(),
        }
        real, fake = (self.objective.log_ratio(terms[name]) for name in ("d_real", "d_fake"))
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
        return {"window": list(self.window), "history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.window.extend(state["window"])
        self.history = state["history"]

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        restored = [{k: v.to(module.device) for k, v in each.items()} for each in self.window]
        self.window = deque(restored, maxlen=_WINDOW)


def implied_history(trainer: pl.Trainer) -> list[dict[str, float]]:
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return next((each.history for each in callbacks if isinstance(each, ImpliedReadings)), [])
