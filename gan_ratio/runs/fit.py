"""One call of Lightning's `fit` for a run folder."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.loggers import TensorBoardLogger

from gan_ratio.gan.batches import Batches, BatchesModule
from gan_ratio.runs import folder
from gan_ratio.runs.record import Record
from gan_ratio.runs.supervision import WholeOrNothing


class _Events(TensorBoardLogger):
    def save(self) -> None:
        """No hparams.yaml: the run has its settings file."""


def events_in(out: Path, first_step: int = 0) -> TensorBoardLogger:
    """`first_step` hides what a killed process logged after its last checkpoint."""
    # TensorBoard reads files in the order of their names, which hold the time in whole seconds.
    if any(out.glob(f"events.out.tfevents.{int(time.time())}.*")):
        time.sleep(1 - time.time() % 1)
    return _Events(out, "", "", default_hp_metric=False, purge_step=first_step, flush_secs=10)


@contextmanager
def hushed() -> Iterator[None]:
    """Lightning's banners and advice are about choices that were made for the user."""
    logs = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(pytorch_)?lightning")
        warnings.filterwarnings("ignore", r"(Grad strides do not match|find_unused_parameters)")
        try:
            for log in logs:
                log.setLevel(logging.ERROR)
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)


def fit(
    gan: pl.LightningModule,
    batches: Batches,
    callbacks: list[pl.Callback],
    record: Record,
    out: Path,
    start: int,
    arguments: dict[str, Any],
) -> None:
    """`arguments` are the Trainer's for the hardware."""
    arguments["plugins"].append(WholeOrNothing())
    with hushed():
        trainer = pl.Trainer(
            max_steps=record.settings.steps or -1,
            max_epochs=-1,
            logger=events_in(out, start and start + 1),
            callbacks=callbacks,
            default_root_dir=out,
            log_every_n_steps=25,
            enable_progress_bar=False,
            enable_model_summary=False,
            **arguments,
        )
        # Lightning's SIGTERM handler exits without saving, and hangs DDP. It has no switch.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        checkpoint = out / folder.CHECKPOINT if start else None
        trainer.fit(gan, datamodule=BatchesModule(batches), ckpt_path=checkpoint)
