"""A run's TensorBoard file, and Lightning's own messages."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import TensorBoardLogger


class Events(TensorBoardLogger):
    """Logs into `out`. `first_step` hides what a killed process logged after its last save."""

    def __init__(self, out: Path, first_step: int = 0) -> None:
        _wait_for_a_later_name(out)
        super().__init__(out, "", "", default_hp_metric=False, purge_step=first_step, flush_secs=10)

    def save(self) -> None:
        """No hparams.yaml: the run has its settings file."""

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Likewise."""

    def finalize(self, status: str) -> None:
        """The final reading comes after `fit`, and belongs in the same file."""
        if self._experiment is not None:
            self._experiment.flush()

    def close(self) -> None:
        if self._experiment is not None:
            self._experiment.close()

    def continue_in(self, out: Path) -> None:
        """Close the file, so that it can be moved to `out`, where the next will begin."""
        self.close()
        _wait_for_a_later_name(Path(self.experiment.log_dir))
        self.experiment.log_dir = str(out)


def _wait_for_a_later_name(out: Path) -> None:
    """TensorBoard reads files in the order of their names, which hold the time in whole seconds."""
    if any(out.glob(f"events.out.tfevents.{int(time.time())}.*")):
        time.sleep(1 - time.time() % 1)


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
