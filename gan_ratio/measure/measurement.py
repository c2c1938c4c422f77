"""A comparison with the items behind it, and what a report shows of them.

Evidence holds primitives and tensors, so that a run can keep it. Of a table's real rows it keeps
row numbers and histograms, and no row itself.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from gan_ratio.data.base import Data
from gan_ratio.data.images.channels import convert
from gan_ratio.data.images.grid import GAP, grid
from gan_ratio.measure import plots
from gan_ratio.measure.evidence import column_histograms, shown_values
from gan_ratio.measure.items import take
from gan_ratio.measure.profiles import profile_of
from gan_ratio.measure.space import Space, holds_codes, shows_pictures
from gan_ratio.ratio.divergences import js_as_seen
from gan_ratio.ratio.farthest import farthest
from gan_ratio.ratio.measure import Comparison

_APART = 0.5  # JS above which a critic tells almost every image


@dataclass(frozen=True, eq=False)
class Measurement:
    """Sample i goes with real item i % len(real), and with its condition."""

    comparison: Comparison
    real: Data
    fake: Data
    given: Data | None
    space: Space
    rows: np.ndarray  # of the held-out data, that make up `real`
    features: tuple[np.ndarray, np.ndarray] | None = None  # an encoder's, of `real` and `fake`

    def picture(self) -> np.ndarray:
        """uint8 pixels: a grid of images, or the samples with the ratio."""
        if self._in_strips:
            strips = self._strips(self._spread(self.real, 25))
            return grid(np.pad(strips, ((0, 0), (0, 0), (2, 2), (0, 0)), constant_values=128))
        if shows_pictures(self.fake):
            return grid(self.fake.take(self._spread(self.fake, 64)))
        rows = [self._spread(side, 5000) for side in (self.real, self.fake)]
        p, q = (
            self.space.of(side.take(each), take(self.given, each % len(self.real)))
            for side, each in zip((self.real, self.fake), rows, strict=True)
        )
        return plots.pixels(plots.two_samples(p, q, self.comparison.fit.log_ratio))

    def evidence(self, row_numbers: np.ndarray | None = None, rows_of_q: bool = True) -> dict:
        """`row_numbers` places `real` in the user's data. `rows_of_q`: a table's q may be shown."""
        result, real, fake = self.comparison, self.real, self.fake
        profile = profile_of(real.kind)
        missed, odd = self._extremes(profile.shown)
        numbers = self.rows if row_numbers is None else row_numbers
        open_p, open_q = not profile.private, rows_of_q or not profile.private
        some = profile.shown * (1 if profile.private else 4)
        evidence: dict[str, Any] = {
            "kind": real.kind,
            "calibration": {k: getattr(result.diagnostics, k) for k in ("predicted", "observed")},
            "precision_recall": asdict(result.precision_recall),
            "missed": self._items(real, missed["rows"], open_p) | missed,
            "implausible": self._items(fake, odd["rows"], open_q) | odd,
            "samples": self._items(fake, self._spread(fake, some), open_q),
        }
        evidence["missed"]["rows"] = numbers[missed["rows"]].tolist()
        if self._in_strips:
            first = "the condition, " if shows_pictures(self.given) else ""
            evidence["legend"] = f"Each strip shows {first}a sample, and the real item."
        if profile.pictures:
            evidence["real"] = self._items(real, self._spread(real, profile.shown), open_p)
        elif profile.columns:
            # To know the rows again, if the user brings the table and asks to see them.
            evidence["missed"]["hash"] = int(
                real.subset(np.array(missed["rows"])).row_hashes().sum()
            )
            evidence["columns"] = column_histograms(real, fake)
        else:
            evidence["picture"] = plots.data_url(self.picture())
            if self.given is not None:
                evidence["legend"] = "Each point is a condition c followed by its item x."
        return evidence

    def _extremes(self, count: int) -> list[dict[str, Any]]:
        """The rows of the real items most missed, and of the least plausible samples."""
        fit = self.comparison.fit
        if self.features and not self._in_strips and js_as_seen(fit.held_out)[0] > _APART:
            # The ratio then follows whichever artefact tells the two sets apart, and not content.
            note = "Those farthest from the other set, in the encoder's features."
            sides = (self.features, self.features[::-1])
            return [{"rows": farthest(*pair)[:count].tolist(), "note": note} for pair in sides]
        rows, g, n = fit.rows, fit.held_out.g, len(self.real)
        order = np.argsort(g, kind="stable")
        ends = (order[rows[order] < n][::-1][:count], 0), (order[rows[order] >= n][:count], n)
        return [{"rows": (rows[end] - first).tolist(), "g": g[end].tolist()} for end, first in ends]

    @staticmethod
    def _spread(data: Data, most: int) -> np.ndarray:
        """Rows from all over, since a file may be sorted. They are the same at every reading."""
        return np.random.default_rng(0).permutation(len(data))[:most]

    @property
    def _in_strips(self) -> bool:
        """A class has no one true image to set beside a sample."""
        return shows_pictures(self.real) and self.given is not None and not holds_codes(self.given)

    def _strips(self, rows: np.ndarray) -> np.ndarray:
        """The condition, the sample and the truth side by side, for these rows of `fake`."""
        partners = rows % len(self.real)
        parts = [self.fake.take(rows), self.real.take(partners)]
        if self.given is not None and shows_pictures(self.given):
            given, height = torch.tensor(self.given.take(partners)), parts[0].shape[1]
            size = (height, max(round(height * given.shape[2] / given.shape[1]), 1))
            enlarged = F.interpolate(given.permute(0, 3, 1, 2), size, mode="nearest-exact")
            parts.insert(0, enlarged.permute(0, 2, 3, 1).numpy())
        channels = max(part.shape[3] for part in parts)
        gap = ((0, 0), (0, 0), (0, GAP // 2), (0, 0))
        framed = (np.pad(convert(part, channels), gap, constant_values=255) for part in parts)
        return np.concatenate(list(framed), axis=2)

    def _items(self, data: Data, chosen: Any, values: bool) -> dict[str, Any]:
        rows = np.asarray(chosen)
        items: dict[str, Any] = {"rows": rows.tolist()}
        if not values:
            return items
        if data.names:
            items["names"] = [str(data.names[row]) for row in rows]
        if self._in_strips:
            return items | profile_of(data.kind).show(self._strips(rows))
        shown = shown_values(data, rows)
        conditioned = self.given is not None and not shows_pictures(self.given)
        if conditioned and "cells" in shown and not profile_of(data.kind).private:
            given = shown_values(take(self.given, rows % len(self.real)), np.arange(len(rows)))
            shown["header"] = [f"c{j}" for j in range(len(given["header"]))] + shown["header"]
            shown["cells"] = [c + x for c, x in zip(given["cells"], shown["cells"], strict=True)]
        return items | shown
