"""From checked data and settings to the objects that Lightning trains."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from gan_ratio.core.randomness import derive, seeded
from gan_ratio.gan.augment import AdaptStrength, Augment
from gan_ratio.gan.batches import Batches
from gan_ratio.gan.module import GAN
from gan_ratio.gan.penalties import spacing
from gan_ratio.gan.recipe import Recipe
from gan_ratio.runs.classes import Classes
from gan_ratio.runs.defaults import with_defaults
from gan_ratio.runs.finetune import take_weights
from gan_ratio.runs.folder import load_checkpoint
from gan_ratio.runs.inputs import Inputs, Source
from gan_ratio.runs.pieces import Pieces, make_model
from gan_ratio.runs.pulling import pull_terms, with_pull
from gan_ratio.runs.record import Record
from gan_ratio.runs.settings import Settings

_UNSTEERED_STRENGTH = 0.6  # for image sets so small that no held-out rows can set it


def new_record(
    inputs: Inputs,
    settings: Settings,
    asked: Collection[str],
    own: Pieces,
    device: torch.device,
    world: int,
) -> Record:
    data, given, rows = inputs.main.data, inputs.main.given, inputs.training
    encoding = data.fit_encoding(rows)
    some = np.sort(np.random.default_rng(0).permutation(rows)[:256])
    batch = encoding.to_network(encoding.encode(data.take(some)))
    labels, held_out = data.labels, inputs.held.data.labels
    record = Record(
        settings=settings,
        encoding=encoding,
        given_encoding=None if given is None else given.fit_encoding(rows),
        classes=None if labels is None or held_out is None else Classes.of(labels, rows, held_out),
        source=inputs.source,
        in_python=inputs.in_python,
        description=data.describe(),
        fingerprint=inputs.fingerprint,
        split=inputs.split,
        rows=len(rows),
        spacing=spacing(batch),
        world=world,
        device=device.type,
        own=sorted(own),
    )
    record.settings = with_pull(
        settings, record.task, own, lambda t: with_defaults(settings, asked, t, batch, device, own)
    )
    return record


@dataclass(frozen=True)
class Assembly:
    gan: GAN
    batches: Batches
    callbacks: list[pl.Callback]


def assemble(
    inputs: Inputs, record: Record, own: Pieces, start: int, say: Callable[[str], None]
) -> Assembly:
    """The model as it is at step 0, and its batches from step `start`."""
    settings, split = record.settings, inputs.split
    training = replace(
        _batches(inputs.main, inputs.training, record), start=start * settings.d_steps
    )
    strength = settings.augment
    if strength is None and not split.steers:
        strength = _UNSTEERED_STRENGTH
    augment = Augment(strength or 0.0)
    pieces = dict(own)
    if terms := pull_terms(settings, training):
        pieces["terms"] = terms | dict(own.get("terms", {}))
    gan = _model(record, pieces, None if strength == 0 else augment, None if start else training)
    if settings.init_from and not start:
        old = load_checkpoint(Path(settings.init_from).expanduser())
        same_data = old["gan_ratio"]["fingerprint"] == record.fingerprint
        say("\n".join(take_weights(gan, old, same_data)))
    if own:  # before anything is written
        gan.cpu().check(*training.take(training.rows[:4]))
    if strength is not None:
        return Assembly(gan, training, [])
    rows, held = np.array(split.steering), inputs.held
    steering = Source(held.data.subset(rows), held.given and held.given.subset(rows))
    seen = replace(training, seed=derive(settings.seed, "seen"), size=64)
    unseen = replace(_batches(steering, np.arange(len(rows)), record), size=64)
    return Assembly(gan, training, [AdaptStrength(augment, seen, unseen)])


def _batches(source: Source, rows: np.ndarray, record: Record) -> Batches:
    settings, encoding, given = record.settings, record.encoding, record.given_encoding
    batches = Batches(
        encoding.encode(source.data.values),
        torch.from_numpy(rows),
        record.classes.codes(source.data.labels) if record.classes else None,
        encoding.to_network,
        settings.batch_size or 0,
        settings.seed,
    )
    if given is None or source.given is None:
        return batches
    stored = given.encode(source.given.values, jitter=False)
    return replace(batches, given=stored, given_to_network=given.to_network)


def _model(record: Record, own: Pieces, augment: Augment | None, batches: Batches | None) -> GAN:
    """A new run gives its `batches`, since some built-in generators start near the data."""
    settings, pieces = record.settings, dict(own)
    model = pieces.pop("model", GAN)
    if not {"generator", "discriminator"} <= pieces.keys():
        ours: dict[str, Any] = record.networks()
        if batches and hasattr(ours["generator"], "start_from"):
            numbers = sum(each.numel() for each in batches.take(batches.rows[:1]))
            rows = batches.rows[:: 1 + record.rows // min(200_000, 2**26 // numbers)]
            with seeded(derive(settings.seed, "start")):
                ours["generator"].start_from(*batches.take(rows))
        pieces = ours | pieces
    keywords = vars(settings.part(Recipe)) | {
        "latent_dim": settings.latent_dim or 0,
        "classes": record.task.classes,
        "given": record.given_encoding is not None,
        "augment": augment,
        "seed": settings.seed,
    }
    with seeded(settings.seed):  # a subclass, or spectral normalisation, may draw weights
        return make_model(model, keywords | pieces, settings.model_args or {})
