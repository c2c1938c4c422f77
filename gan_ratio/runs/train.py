"""`train`: check everything, then fit, save and report."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from math import inf
from pathlib import Path
from typing import Any, Unpack

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from gan_ratio.core import console, files
from gan_ratio.core.devices import find_device, has_bf16, memory_advice
from gan_ratio.core.errors import InputError
from gan_ratio.core.options import documented
from gan_ratio.gan.objectives import Objective, describe, objective_named
from gan_ratio.gan.terms import Term
from gan_ratio.measure.encoders import Encoder, load_encoder
from gan_ratio.monitor.monitor import reported
from gan_ratio.runs import folder, hardware, pieces
from gan_ratio.runs.assemble import assemble, new_record
from gan_ratio.runs.config import gather
from gan_ratio.runs.finetune import INHERITED
from gan_ratio.runs.fit import fit, interruptible
from gan_ratio.runs.inputs import read_inputs
from gan_ratio.runs.keywords import TrainKeywords
from gan_ratio.runs.pieces import Pieces
from gan_ratio.runs.record import Record
from gan_ratio.runs.run import Run, load
from gan_ratio.runs.settings import DATA_PATHS, Settings, resumed
from gan_ratio.runs.supervision import Clock, Progress
from gan_ratio.runs.watch import Watch

_PIECES = ("generator", "discriminator", "model", "objective")  # objects, or text


@documented(Settings)
def train(
    data: Any,
    out: str | os.PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    config: str | os.PathLike | None = None,
    quiet: bool = False,
    groups: Any = None,
    latents: Callable[[int], Tensor] | None = None,
    optimizers: Callable[[nn.Module, nn.Module], Any] | None = None,
    generator_penalty: Callable[[Tensor, Tensor], Tensor] | None = None,
    terms: Mapping[str, Term] | None = None,
    callbacks: Sequence[pl.Callback] = (),
    **settings: Unpack[TrainKeywords],
) -> Run:
    """Train a GAN on `data` in the folder `out`, and return the finished `Run`.

    Args:
        data: a name, path, array, tensor, DataFrame or Dataset.
        resume: go on from the folder's checkpoint, if it has one.
        overwrite: replace the folder's run, once the new one has a checkpoint.
        config: a YAML, JSON or TOML file of settings. Keywords win over it.
        quiet: print only problems.
        groups: one name for each item. The items of a group are held out together.
        latents, optimizers, generator_penalty, terms: as for `GAN`.
        callbacks: further Lightning callbacks.
        settings: any of those below. Here `generator`, `discriminator`, `objective` and `encoder`
            may be objects, `model` a subclass of `GAN`, and a path to data may be the data itself.
    """
    keywords: dict[str, Any] = dict(settings)
    own = _objects(keywords, _PIECES) | _given(
        latents=latents, optimizers=optimizers, generator_penalty=generator_penalty, terms=terms
    )
    objects = _objects(keywords, DATA_PATHS) | _given(groups=groups)
    if "group" in objects:
        raise InputError("group names a column or a file; give an array as groups=")
    asked, out = gather(config, keywords), Path(out).expanduser()
    asked = {name: value for name, value in asked.items() if name not in own | objects}
    if hardware.rank() == 0:
        paths = [data, None if resume else config, *map(asked.get, (*DATA_PATHS, "init_from"))]
        folder.check_can_train(out, paths, resume, overwrite)
    advice = "lower --batch-size, --width or --size. Any checkpoint in the folder is whole"
    with console.forgiving(), memory_advice(advice):
        return _train(data, out, asked, own, objects, resume, quiet, callbacks)


def _objects(keywords: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Take out those that no settings file can hold."""
    plain = str | os.PathLike | float | int | None
    return {n: keywords.pop(n) for n in names if not isinstance(keywords.get(n), plain)}


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _train(
    data: Any,
    out: Path,
    asked: dict[str, Any],
    own: Pieces,
    objects: dict[str, Any],
    resume: bool,
    quiet: bool,
    callbacks: Sequence[pl.Callback],
) -> Run:
    leader = hardware.rank() == 0
    loud = leader and not quiet

    def say(text: str) -> None:
        if loud:
            print(text, flush=True)

    if leader and (out / folder.INCOMING).exists():
        with folder.claimed(out):  # which settles a replacement that was cut short
            pass
    stamp = folder.stamp(out)
    saved = load(out, device="cpu") if resume and stamp else None
    chosen, own = _settings(asked, own, saved)
    device, world = find_device(chosen.device), hardware.world_size(chosen.devices)
    inputs = read_inputs(data, objects, chosen, saved.record if saved else None, say, progress=loud)
    if saved:
        record = _continued(saved, chosen, "precision" in asked, own, device, world)
        if saved.final and _limits(chosen) == _limits(saved.settings):
            more = " or --patience" if saved.final.out_of_patience else ""
            say(f"{out} is finished; a larger --steps, --minutes{more} extends it.")
            with folder.claimed(out) if leader else nullcontext():
                return _conclude(out, own, leader)
    else:
        record = new_record(inputs, chosen, asked, own, device, world)
    encoder = _encoder(record, objects)
    start, chosen = saved.step if saved else 0, record.settings
    parts = assemble(inputs, record, own, start, say)
    clock = Clock(chosen.steps, chosen.minutes)
    parts.gan.progress = clock.spent
    watch = Watch(parts.gan, inputs, record, encoder, clock)
    every = [*([Progress(clock, watch.monitor)] if loud else []), *parts.callbacks, *callbacks]
    trainer = hardware.trainer_arguments(device, world, chosen.precision)
    doing = f"Resuming at step {start:,}" if saved else "Starting"
    say(f"{doing} on {device}, in {chosen.precision}")
    with interruptible(out), folder.claimed(out) if leader else nullcontext():
        if leader and folder.stamp(out) != stamp:
            raise InputError(f"another process saved to {out} just now; run this again")
        spent = saved is not None and _is_spent(saved, chosen)
        fit(watch, parts.batches, every, out, start, spent, trainer, say)
        return _conclude(out, own, leader)


def _settings(asked: dict[str, Any], own: Pieces, saved: Run | None) -> tuple[Settings, Pieces]:
    """Also the user's pieces, with those that `asked` names by import path."""
    if objective := own.get("objective"):
        if not isinstance(objective, Objective):
            raise InputError(f"objective must be a name or an Objective(), not {objective!r}")
        asked["objective"] = describe(objective)
    elif "objective" in asked and not pieces.is_path(asked["objective"]):
        asked["objective"] = describe(objective_named(asked["objective"]))
    if saved:
        unnamed = {} if saved.settings.objective else {"objective": asked.get("objective", "")}
        settings = resumed(dataclasses.replace(saved.settings, **unnamed), asked)
    else:
        if old := asked.get("init_from"):
            inherited = load(old, device="cpu").settings
            asked |= {name: getattr(inherited, name) for name in INHERITED if name not in asked}
        settings = Settings(**asked)
    own = pieces.imported(asked, settings) | own
    if "generator" in own and settings.latent_dim is None and "latents" not in own:
        raise InputError("with your own generator, give its latent_dim too")
    return settings, own


def _limits(settings: Settings) -> tuple:
    return settings.steps, settings.minutes, settings.patience or 0


def _is_spent(saved: Run, settings: Settings) -> bool:
    return (settings.steps or inf) <= saved.step or 60 * (settings.minutes or inf) <= saved.seconds


def _continued(
    saved: Run, settings: Settings, precise: bool, own: Pieces, device: torch.device, world: int
) -> Record:
    """The record of a resumed run. `precise`: the user has named a precision just now."""
    record = saved.record
    if world != record.world:
        raise InputError(f"cannot resume on {world} devices, since the run had {record.world}")
    # A built-in objective is the same as an object and by name, and its name has been compared.
    built_in = {"objective"} if settings.objective.isidentifier() else set()
    for name in sorted((set(own) ^ set(record.own)) - built_in):
        if name in record.own:
            raise pieces.missing(name, record.settings)
        raise InputError(f"cannot resume with your own {name}, since the run began without it")
    if record.split is None:
        raise InputError(f"cannot resume, since {folder.SPLIT} is missing; restore it from a copy")
    if _is_spent(saved, settings) and _limits(settings) != _limits(saved.settings):
        raise InputError(
            f"the run has had {saved.step:,} steps in {saved.seconds / 60:.2f} minutes; "
            "give a larger budget"
        )
    if device.type != record.device and not (precise or has_bf16(device)):
        settings = dataclasses.replace(settings, precision="float32")
    return dataclasses.replace(record, settings=settings, device=device.type, final=None)


def _encoder(record: Record, objects: dict[str, Any]) -> Encoder | None:
    """The one that images are read in. The record is told which it turned out to be."""
    settings = record.settings
    if not (record.task.images or record.task.given_images):
        if objects.get("encoder") or settings.encoder not in (None, "none"):
            raise InputError("encoder is for images, and this data is not; leave it out")
        return None
    if str(settings.encoder).startswith("module ") and "encoder" not in objects:
        raise pieces.missing("encoder", settings)
    pulled = [str(settings.pull_encoder)] if settings.pull else []
    encoder = load_encoder(objects.get("encoder", settings.encoder or "auto"), avoid=pulled)
    record.settings = dataclasses.replace(settings, encoder=encoder.name)
    return encoder


def _conclude(out: Path, own: Pieces, leader: bool) -> Run:
    run = load(out, **{k: own[k] for k in ("generator", "discriminator", "latents") if k in own})
    if leader and run.settings.monitor:
        with reported("Writing the report"):
            files.write(out / folder.READINGS, run.readings_table().to_csv(index=False).encode())
            run.report()
    return run
