"""From checked data and settings to the objects that Lightning trains."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.data.base import Data
from gan_ratio.gan.augment import AdaptStrength, Augment
from gan_ratio.gan.batches import Batches
from gan_ratio.gan.module import GAN
from gan_ratio.gan.networks.anchored import AnchoredGenerator
from gan_ratio.gan.penalties import spacing
from gan_ratio.gan.recipe import Recipe
from gan_ratio.runs.defaults import with_defaults
from gan_ratio.runs.folder import load_checkpoint
from gan_ratio.runs.record import Record, load_weights, weights_of
from gan_ratio.runs.sampler import Classes
from gan_ratio.runs.settings import Settings
from gan_ratio.runs.split import Split

MOST_CLASSES = 10_000
_UNSTEERED_STRENGTH = 0.6  # for image sets so small that no held-out rows can set it


def new_record(
    data: Data, split: Split, settings: Settings, device: torch.device, world: int, own: list[str]
) -> Record:
    encoding = data.fit_encoding(split.training)
    some = np.sort(np.random.default_rng(0).permutation(split.training)[:256])
    batch = encoding.to_network(encoding.encode(data.take(some)))
    rows = len(split.training)
    settings = with_defaults(settings, encoding, batch, rows, device, own)
    classes = _classes(data, split)
    return Record(
        settings,
        encoding,
        classes,
        data.describe(),
        split.fingerprint,
        rows,
        spacing(batch),
        world,
        own,
    )


def _classes(data: Data, split: Split) -> Classes | None:
    if data.labels is None:
        return None
    every = (
        data.labels if split.source.labels is None else np.append(data.labels, split.source.labels)
    )
    names = np.unique(every)
    if len(names) > min(MOST_CLASSES, max(len(data) // 2, 2)):
        raise InputError(f"the label has {len(names):,} distinct values; give a column of classes")
    counts = np.bincount(np.searchsorted(names, data.labels[split.training]), minlength=len(names))
    return Classes(names.tolist(), counts.tolist())


@dataclass(frozen=True)
class Assembly:
    gan: GAN
    batches: Batches
    callbacks: list[pl.Callback]


def assemble(data: Data, split: Split, record: Record, own: dict[str, Any], start: int) -> Assembly:
    """`own` holds the user's networks and functions, by the names that `GAN` takes."""
    settings, encoding = record.settings, record.encoding

    def batches(data: Data, rows: np.ndarray) -> Batches:
        return Batches(
            encoding.encode(data.values),
            torch.from_numpy(rows),
            record.classes.codes(data.labels) if record.classes else None,
            encoding.to_network,
            settings.batch_size or 0,
            settings.seed,
        )

    training = replace(batches(data, split.training), start=start * settings.d_steps)
    generator, discriminator = record.networks()
    if isinstance(generator, AnchoredGenerator) and not start:
        generator.start_from(*training.take(training.rows[:: 1 + record.rows // 200_000]))
    strength = settings.augment
    if strength is None and not split.steers:
        strength = _UNSTEERED_STRENGTH
    augment = Augment(strength or 0.0)
    networks = {"generator": generator, "discriminator": discriminator}
    arguments: dict[str, Any] = vars(settings.part(Recipe)) | networks | own
    with seeded(settings.seed):  # spectral normalisation draws its first vectors
        gan = GAN(
            latent_dim=settings.latent_dim or 0,
            classes=record.class_count,
            augment=None if strength == 0 else augment,
            seed=settings.seed,
            **arguments,
        )
    if settings.init_from and not start:
        old = load_checkpoint(Path(settings.init_from).expanduser())
        other_data = old["gan_ratio"]["fingerprint"] != record.fingerprint
        for name in ("generator", "discriminator", "averaged"):
            network, weights = getattr(gan, name), weights_of(old, name)
            if isinstance(network, AnchoredGenerator) and "anchors" in weights and other_data:
                weights["anchors"] = network.anchors  # they belong to the data
            load_weights(network, weights, name)
    if own:  # before an old run is cleared to make way
        gan.cpu().check(*training.take(training.rows[:4]))
    callbacks: list[pl.Callback] = []
    if strength is None:
        seen = replace(training, seed=derive(settings.seed, "seen"), size=64)
        unseen = replace(batches(split.source, split.steering), size=64)
        callbacks.append(AdaptStrength(augment, seen, unseen))
    return Assembly(gan, training, callbacks)
