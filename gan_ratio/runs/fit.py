"""Train a run in its folder, and finish it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from gan_ratio.core import interrupts
from gan_ratio.core.errors import TrainingError
from gan_ratio.gan.batches import Batches, BatchesModule
from gan_ratio.runs import folder
from gan_ratio.runs.events import Events, hushed
from gan_ratio.runs.hardware import rank
from gan_ratio.runs.saver import Saver, Stopped, WholeOrNothing
from gan_ratio.runs.watch import Watch


def fit(
    watch: Watch,
    batches: Batches,
    callbacks: Sequence[pl.Callback],
    out: Path,
    start: int,
    spent: bool,
    hardware: dict[str, Any],
    say: Callable[[str], None],
) -> None:
    """From step `start`. If the budget is `spent`, the run only lacks its final reading."""
    gan, record, leader = watch.gan, watch.record, rank() == 0
    replaces = leader and not start and (out / folder.CHECKPOINT).exists()
    home = out / folder.INCOMING if replaces else out
    events = Events(home, start and start + 1)
    saver = Saver(out, home, record, watch.clock, events)
    if leader and not start:
        home.mkdir(exist_ok=True)
        folder.clear(home)
        saver.describe_run()
    hardware["plugins"].append(WholeOrNothing())
    with hushed(), closing(events):
        trainer = pl.Trainer(
            max_steps=start if spent else record.settings.steps or -1,
            max_epochs=-1,
            logger=events,
            callbacks=[watch.clock, *callbacks, *watch.callbacks, saver],
            default_root_dir=out,
            log_every_n_steps=25,
            enable_progress_bar=False,
            enable_model_summary=False,
            **hardware,
        )
        # Lightning's SIGTERM handler exits without saving, and hangs DDP. It has no switch.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        checkpoint = out / folder.CHECKPOINT if start else None
        trainer.fit(gan, datamodule=BatchesModule(batches), ckpt_path=checkpoint)

        def stop(number: int) -> None:
            raise Stopped(number, trainer.global_step)

        with interrupts.handled(stop):  # all is saved, so a signal need not wait
            if interrupts.pending and trainer.world_size == 1:
                stop(interrupts.pending[0])
            say("Saved. Now taking the final reading." if watch.monitor else "Saved.")
            gan.to(trainer.strategy.root_device)
            record.final = watch.finish(trainer)
        saver.save(trainer)


@contextmanager
def interruptible(out: Path) -> Iterator[None]:
    """Signals wait for the end of the step, and failures say what is left of the run."""

    def defer(number: int) -> None:
        if interrupts.pending.count(number) >= 2:  # a third Ctrl-C does not wait
            interrupts.leave(number)
        interrupts.pending.append(number)

    try:
        with interrupts.handled(defer):
            yield
        if interrupts.pending:  # it came during the last save or the report
            interrupts.leave(interrupts.pending[0])
    except Stopped as stop:
        if rank() == 0:
            print(
                f"Stopped at step {stop.step:,} and saved in {out}. To go on, run the same "
                "command with --resume in place of any --overwrite (in Python, resume=True).",
                file=sys.stderr,
            )
        interrupts.leave(stop.signal)
    except OSError as error:
        raise TrainingError(
            f"cannot write to {out}: {error.strerror or error}. Any checkpoint there is whole; "
            "make room or allow writing, then run the command again, with --resume if it had saved"
        ) from error
    finally:
        interrupts.pending.clear()
