"""The one path from real items and samples to a `Comparison`, for `compare`, `Probe` and runs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import CPU, seeded
from gan_ratio.data.base import Data, Encoding
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.pairing import paired, read_given
from gan_ratio.data.read import read
from gan_ratio.measure.encoders import Encoder, EncoderChoice, load_encoder, side_for
from gan_ratio.measure.items import Items, as_data, take
from gan_ratio.measure.measurement import Measurement
from gan_ratio.measure.own_features import OwnFeatures
from gan_ratio.measure.profiles import profile_of
from gan_ratio.measure.space import (
    QUICK_VIEWS,
    THOROUGH_VIEWS,
    Space,
    count_classes,
    shows_pictures,
)
from gan_ratio.measure.yardsticks import Yardsticks
from gan_ratio.ratio.columns import column_importance
from gan_ratio.ratio.critics.families import CriticChoice
from gan_ratio.ratio.critics.ridge import Blocks, ridge_family
from gan_ratio.ratio.crossfit import ONE_PAIR, THREE_PAIRS
from gan_ratio.ratio.measure import measure
from gan_ratio.ratio.normals import NormalsKL, scaled
from gan_ratio.ratio.units import Groups, find_units, group_ids

_MOST_SAMPLES = 20_000  # beyond which more samples than real items gain a reading nothing


@dataclass(frozen=True)
class Method:
    """How to measure. The fields are `compare`'s arguments; for `fitted`, see `Space`."""

    critic: CriticChoice = "auto"
    own: OwnFeatures | None = None
    encoder: EncoderChoice = "auto"
    yardsticks: Yardsticks = field(default_factory=Yardsticks)
    seed: int = 0
    options: ReadOptions = field(default_factory=ReadOptions)
    fitted: Encoding | None = None

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self.encoder)

    def prepare(self, real: Items) -> Encoder | None:
        """Check the method against this data, and load what it needs: the encoder, if any."""
        self.yardsticks.prepare(shows_pictures(real.data))
        as_pixels = shows_pictures(real.data) and self.own is None
        given_pictures = shows_pictures(as_data(real.given))
        if self.critic == "auto":
            return self._encoder if as_pixels or given_pictures else None
        if given_pictures or (as_pixels and real.given is not None):
            raise InputError("with a condition, images need the default critics; drop critic")
        return None

    def measure(
        self,
        real: Items,
        fake: Data,
        quick: bool = False,
        budget: int | None = None,
        device: torch.device = CPU,
        as_given: tuple[Data, Data] | None = None,
    ) -> Measurement:
        """With a condition, the samples are for those of `real.partners`.

        `budget` is the number of samples that the model has trained on, which limits the work.
        `as_given` has both sides before any resizing, for the yardsticks.
        """
        data, condition = real.gathered()
        given, profile = as_data(condition), profile_of(data.kind)
        encoder = self.prepare(real)
        space = Space(
            data.shared_encoding(fake),
            encoder,
            side_for(quick, budget),
            device,
            self.own,
            self.fitted if profile.columns and self.own is None else None,
            count_classes(given, 1000 if encoder else 16),
        )
        partners = np.arange(len(fake)) % len(data)
        groups = _groups(data, fake, None if given is None else partners)
        with seeded(self.seed, device):
            p = space.blocks(data.values, given, keep=True)
            q = space.blocks(fake.values, take(given, partners))
            x_p, x_q = space.rows(p), space.rows(q)
            if encoder:
                views = QUICK_VIEWS if quick else THOROUGH_VIEWS
                how: dict[str, Any] = {
                    "families": {"ridge": ridge_family(p, views)},
                    "plan": ONE_PAIR if quick and len(data) >= 500 else THREE_PAIRS,
                    "doubt": "in images a critic sees only part of any difference",
                }
            else:
                steps = None if quick or budget is None else int(np.clip(budget // 1000, 60, 4000))
                how = {"critic": self.critic, "steps": steps, "table": profile.columns}
            result = measure(
                x_p, x_q, seed=self.seed, quick=quick, device=device, groups=groups, **how
            )
            if encoder and "encoder" in p:
                result = replace(result, in_features=_in_features(encoder, p, q, groups))
            if profile.columns and not (quick or self.own or encoder):
                names = space.column_names(x_p.shape[1])
                result = replace(result, columns=column_importance(x_p, x_q, result.fit, names))
            distances = self.yardsticks.measure(data, fake, space, as_given)
        reader = _Reader(space, data, given, self.options)
        result = replace(result, to_features=reader, space=space.name, yardsticks=distances)
        features = (p["encoder"], q["encoder"]) if "encoder" in p else None
        return Measurement(result, data, fake, given, space, real.numbers, features)


def samples_for(real: int, most: int) -> int:
    """Samples are free, and up to four for each real item sharpen a reading."""
    return real * int(np.clip(min(most, _MOST_SAMPLES) // max(real, 1), 1, 4))


def _groups(real: Data, fake: Data, partners: np.ndarray | None) -> Groups | None:
    """The rows of one condition are one group. Items with no group are each their own."""
    if partners is not None:
        of_p = np.arange(len(real)) if real.groups is None else real.groups
        return of_p, of_p[partners]
    if real.groups is None and fake.groups is None:
        return None
    of_p, of_q = (
        np.char.add(name, np.arange(len(side)).astype(str))
        if side.groups is None
        else np.char.add("group ", side.groups.astype(str))
        for name, side in (("p", real), ("q", fake))
    )
    return of_p, of_q


def _in_features(encoder: Encoder, p: Blocks, q: Blocks, groups: Groups | None) -> dict[str, Any]:
    """With a condition the normals are of both, so that a sample that ignores it shows."""
    names = ["encoder", *(name for name in p if name.startswith("given"))]
    names += ["thumbnail"] if "given thumbnail" in p else []
    x = np.hstack([scaled(p[name], q[name], by_column=name == "given") for name in names])
    y = np.arange(len(x)) < len(p["encoder"])
    group = None if groups is None else group_ids(groups, y)
    normals = NormalsKL.of(x, y, find_units(np.r_[p["layout"], q["layout"]], y, group).record)
    forward, reverse = normals.estimates()
    found = {"encoder": encoder.name, "kl_forward": forward, "kl_reverse": reverse}
    return found | {"parts": normals.values.mean(1).tolist()}


@dataclass(frozen=True)
class _Reader:
    """New points, in the form of the first data, to the rows that its critics take."""

    space: Space
    first: Data
    given: Data | None
    options: ReadOptions

    def __call__(self, source: Any, given: Any = None) -> np.ndarray:
        if (given is None) != (self.given is None):
            fix = "give each item's as given=" if given is None else "drop given="
            raise InputError(f"the ratio has {'a' if given is None else 'no'} condition; {fix}")
        data = read(source, replace(self.options, label=None), like=self.first)
        condition = None if given is None else paired(data, read_given(given, like=self.given))
        return self.space.of(data.values, condition)
