"""Keeps Lightning's EarlyStopping and ModelCheckpoint from judging by a stale reading.

Both look up a metric whenever their own time has come, however old it is, and neither has a hook
to pass. So the one method in which each of them judges is made to ask the monitor first.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pytorch_lightning as pl

# By name, since either of Lightning's two packages may have made the callback.
_JUDGING = ("_run_early_stopping_check", "_save_topk_checkpoint")


@contextmanager
def asking_first(
    trainer: pl.Trainer, is_ours: Callable[[str], bool], ready: Callable[[Any], bool]
) -> Iterator[None]:
    """A callback that monitors a tag of ours judges only when `ready(callback)` is true."""

    def judge(callback: Any, method: Callable[..., None], _: pl.Trainer, *copies: dict) -> None:
        if ready(callback):
            for metrics in copies:  # ModelCheckpoint made its copy before the reading
                metrics.update({k: v for k, v in trainer.callback_metrics.items() if is_ours(k)})
            method(trainer, *copies)

    judges = [
        (callback, name)
        for callback in trainer.callbacks  # type: ignore[attr-defined]
        for name in _JUDGING
        if hasattr(callback, name) and is_ours(callback.monitor or "")
    ]
    for callback, name in judges:
        setattr(callback, name, partial(judge, callback, getattr(callback, name)))
    try:
        yield
    finally:
        for callback, name in judges:
            delattr(callback, name)
