"""`train`: check everything, then fit, save and report."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from math import inf
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from torch import nn

from gan_ratio.core import files, interrupts
from gan_ratio.core.devices import find_device
from gan_ratio.core.errors import InputError, TrainingError
from gan_ratio.data.base import Data
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read
from gan_ratio.gan.objectives import Objective, objective_named
from gan_ratio.monitor.monitor import reported
from gan_ratio.runs import folder, hardware
from gan_ratio.runs.assemble import assemble, new_record
from gan_ratio.runs.fit import fit
from gan_ratio.runs.record import Record
from gan_ratio.runs.run import Run, load
from gan_ratio.runs.settings import Settings, gather, resumed
from gan_ratio.runs.split import Split, make_split
from gan_ratio.runs.supervision import Clock, Progress, Saver, Stopped
from gan_ratio.runs.watcher import Watcher

_ARCHITECTURE = ("network", "width", "latent_dim", "spectral_norm")


def train(
    data: Any,
    out: str | os.PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    config: str | Path | None = None,
    quiet: bool = False,
    generator: nn.Module | None = None,
    discriminator: nn.Module | None = None,
    latents: Callable | None = None,
    optimizers: Callable | None = None,
    generator_penalty: Callable | None = None,
    callbacks: Sequence[pl.Callback] = (),
    **settings: Any,
) -> Run:
    """Train a GAN on a name, path, array, tensor, DataFrame or Dataset, in the folder `out`.

    `settings` are the fields of `Settings`. Here `objective` may also be an `Objective`, and
    `held_out` any data. The networks and functions are those that `GAN` takes.
    """
    out, leader = Path(out).expanduser(), hardware.rank() == 0
    own = {
        "generator": generator,
        "discriminator": discriminator,
        "latents": latents,
        "optimizers": optimizers,
        "generator_penalty": generator_penalty,
    }
    if isinstance(settings.get("objective"), Objective):
        own["objective"] = settings.pop("objective")
    own = {name: piece for name, piece in own.items() if piece is not None}
    plain = isinstance(settings.get("held_out"), str | os.PathLike | float | int | None)
    separate = None if plain else settings.pop("held_out")
    given = gather(config, settings)
    if resume and overwrite:
        raise InputError("give resume or overwrite, not both")
    if leader:
        inputs = [data, None if resume else config, given.get("held_out"), given.get("init_from")]
        folder.check_can_train(out, inputs, resume, overwrite)

    def say(text: str) -> None:
        if leader and not quiet:
            print(text, flush=True)

    stamp = folder.stamp(out)
    saved = load(out) if resume and stamp else None
    chosen = resumed(saved.settings, given) if saved else _new_settings(given, own)
    device, world = find_device(chosen.device), hardware.world_size(chosen.devices)
    dataset, split = _read(data, separate, chosen, say, progress=leader and not quiet)
    if saved:
        _check_same(saved.record, split, world, sorted(own))
        budget = (chosen.steps, chosen.minutes)
        if saved.final and budget == (saved.settings.steps, saved.settings.minutes):
            say(f"{out} is finished; a larger --steps or --minutes extends it.")
            with folder.claimed(out) if leader else nullcontext():
                return _conclude(out, own, leader)
        if (chosen.steps or inf) <= saved.step or 60 * (chosen.minutes or inf) <= saved.seconds:
            raise InputError(
                f"the run has had {saved.step:,} steps in {saved.seconds / 60:.2f} minutes; "
                "give a larger budget"
            )
        record = dataclasses.replace(saved.record, settings=chosen, final=None)
    else:
        record = new_record(dataset, split, chosen, device, world, sorted(own))

    start, chosen = saved.step if saved else 0, record.settings
    parts = assemble(dataset, split, record, own, start)
    clock = Clock(chosen.steps, chosen.minutes)
    parts.gan.progress = clock.spent
    every = [clock, *([Progress(clock)] if leader and not quiet else []), *parts.callbacks]
    every += [*callbacks, Watcher(dataset, split, record, clock), Saver(out, record, clock)]
    arguments = hardware.trainer_arguments(device, world, chosen.precision)
    doing = f"Resuming at step {start:,}" if saved else "Starting"
    say(f"{doing} on {device}, in {chosen.precision}")
    with _interruptible(out, leader), folder.claimed(out) if leader else nullcontext():
        if leader:
            _prepare(out, record, split, start, stamp)
        fit(parts.gan, parts.batches, every, record, out, start, arguments)
        return _conclude(out, own, leader)


def _new_settings(given: dict[str, Any], own: dict[str, Any]) -> Settings:
    objective_named(given.get("objective", Settings.objective))
    if old := given.get("init_from"):
        inherited = load(old).settings
        given = {name: getattr(inherited, name) for name in _ARCHITECTURE} | given
    if "generator" in own and not ("latent_dim" in given or "latents" in own):
        raise InputError("with your own generator, give its latent_dim too")
    return Settings(**given)


def _read(
    source: Any, separate: Any, settings: Settings, say: Callable[[str], None], progress: bool
) -> tuple[Data, Split]:
    options, share = settings.part(ReadOptions), None
    try:
        share = None if settings.held_out is None else float(settings.held_out)
    except ValueError:
        separate = settings.held_out
    data = read(source, options, progress=progress)
    say("\n".join([data.describe(), *data.notes]))
    if separate is not None:
        separate = read(separate, options, like=data, progress=progress)
        say("\n".join([f"Held out: {separate.describe()}", *separate.notes]))
    split = make_split(data, share, separate)
    say(split.describe())
    return data, split


def _check_same(record: Record, split: Split, world: int, own: list[str]) -> None:
    if split.fingerprint != record.fingerprint:
        raise InputError(
            "cannot resume, since the data has changed; give the same data, or start a new run "
            "from this one's weights with init_from"
        )
    if world != record.world:
        raise InputError(f"cannot resume on {world} devices, since the run had {record.world}")
    if own != record.own:
        names = ", ".join(sorted(set(own) ^ set(record.own)))
        raise InputError(f"cannot resume with a different {names}; pass what the run began with")


def _prepare(out: Path, record: Record, split: Split, start: int, stamp: int | None) -> None:
    """Under the lock. `stamp` is of the checkpoint as it was seen before the lock was taken."""
    if folder.stamp(out) != stamp:
        raise InputError(f"another process saved to {out} just now; run this again")
    if not start:
        folder.clear(out)
    (out / folder.REPORT).unlink(missing_ok=True)  # it described a shorter run
    settings = dataclasses.asdict(record.settings)
    files.write(out / folder.SETTINGS, json.dumps(settings, indent=2).encode())
    files.write(out / folder.SPLIT, json.dumps(split.to_dict()).encode())


def _conclude(out: Path, own: dict[str, Any], leader: bool) -> Run:
    run = load(out, **{k: own[k] for k in ("generator", "discriminator", "latents") if k in own})
    if leader and run.settings.monitor:
        with reported("Writing the report"):
            files.write(out / folder.READINGS, run.readings_table().to_csv(index=False).encode())
            run.report()
    return run


@contextmanager
def _interruptible(out: Path, leader: bool) -> Iterator[None]:
    """Signals wait for the end of the step, and failures say what is left of the run."""

    def defer(number: int) -> None:
        if interrupts.pending.count(number) >= 2:  # a third Ctrl-C does not wait
            interrupts.leave(number)
        interrupts.pending.append(number)

    try:
        with interrupts.handled(defer):
            yield
        if interrupts.pending:  # it came during the last step or the final reading
            interrupts.leave(interrupts.pending[0])
    except Stopped as stop:
        if leader:
            print(
                f"Stopped at step {stop.step:,} and saved in {out}. To go on, run the same "
                "command with --resume (in Python, resume=True).",
                file=sys.stderr,
            )
        interrupts.leave(stop.signal)
    except OSError as error:
        raise TrainingError(
            f"cannot write to {out}: {error.strerror or error}. Any checkpoint there is whole; "
            "make room or allow writing, then use --resume"
        ) from error
    finally:
        interrupts.pending.clear()
