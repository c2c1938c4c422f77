"""A saved run: sample from it, score with it, report on it. It needs the folder alone."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core import files
from gan_ratio.core.devices import find_device
from gan_ratio.core.errors import InputError
from gan_ratio.data.base import Data, Values, joined
from gan_ratio.data.images.grid import grid
from gan_ratio.data.options import ReadKeywords
from gan_ratio.ratio.estimate import DIVERGENCES, Estimate
from gan_ratio.ratio.refine import DRAWS
from gan_ratio.runs import explore, export, folder, pictures, scoring
from gan_ratio.runs.refining import Refining
from gan_ratio.runs.sampler import Batch, Given, rows_of
from gan_ratio.runs.saved import Saved
from gan_ratio.runs.settings import DATA_PATHS


def load(
    run: str | os.PathLike | Run,
    generator: nn.Module | str | None = None,
    discriminator: nn.Module | str | None = None,
    latents: Callable[[int], Tensor] | None = None,
    device: str | None = None,
) -> Run:
    """Open a run folder, or one of its snapshots.

    Args:
        generator, discriminator, latents: your own, if the run had any, since no code is saved.
            A network may be an import path. Sampling needs no discriminator.
        device: by default the CPU if the run was told to use it, and otherwise "auto".
    """
    path = run.path if isinstance(run, Run) else Path(run).expanduser()
    own = {"generator": generator, "discriminator": discriminator, "latents": latents}
    checkpoint = folder.load_checkpoint(path)
    on_cpu = checkpoint["gan_ratio"]["settings"]["device"] == "cpu"
    return Run(path, checkpoint, own, find_device(device or ("cpu" if on_cpu else "auto")))


class Run(Saved):
    """A trained generator with its fitted ratio and its readings. `train` and `load` return one.

    `settings`, `step`, `seconds` and `readings` say how it was trained. `sampled_step` is the step
    that samples come from, and `acceptance_rate` the share of draws that refining last kept.
    """

    acceptance_rate: float | None = None

    def sample(
        self,
        n: int | None = None,
        seed: int | None = None,
        *,
        label: Any = None,
        given: Any = None,
        latents: Any = None,
        truncation: float = 1.0,
        refine: bool = False,
        draws: int = DRAWS,
    ) -> Any:
        """Samples in the data's own form.

        Args:
            n: how many. With `given` or `latents`, there is one for each of their items.
            seed: by default a new one each time.
            label: one class, or one for each sample.
            given: the condition of each sample, for a run that was trained with one.
            latents: the generator's input z, (n, latent_dim), in place of random draws.
            truncation: below 1, latents are drawn in toward their mean: tidier, less varied.
            refine: correct them toward the data, at a cost of up to `draws` draws each.
        """
        _, batches = self.stream(n, seed, label, given, latents, truncation, refine, draws)
        return self.encoding.present(joined(list(batches)))

    def stream(
        self,
        n: int | None = None,
        seed: int | None = None,
        label: Any = None,
        given: Any = None,
        latents: Any = None,
        truncation: float = 1.0,
        refine: bool = False,
        draws: int = DRAWS,
    ) -> tuple[int, Iterator[Values]]:
        """As `sample`, for more than memory holds: their number, and batches of values."""
        z = None if latents is None else self._checked_latents(latents)
        n, seed, condition = self._request(n, seed, label, given, z)
        if not 0 <= truncation < np.inf:
            raise InputError(f"truncation must be 0 or more, not {truncation}; 1 is none")
        if not refine:
            batches = self.sampler.batches(n, seed, condition, z, truncation)
        elif z is None and truncation == 1:
            batches = self._refined(n, seed, condition, _whole("draws", draws))
        else:
            raise InputError(
                "refining needs the generator's own draws; drop latents and truncation"
            )
        return n, (self.sampler.decode(*batch) for batch in batches)

    def weighted_sample(
        self, n: int | None = None, seed: int | None = None, *, label: Any = None, given: Any = None
    ) -> tuple[Any, np.ndarray, float]:
        """Samples, their importance weights toward p (mean 1), and the effective sample size."""
        batches = self.sampler.batches(*self._request(n, seed, label, given, None))
        parts = [(self.sampler.decode(x, c), c) for x, c in batches]
        g = np.concatenate([self.scorer(*part) for part in parts])
        weights = np.exp(g - g.max())
        weights /= weights.mean()
        samples = self.encoding.present(joined([values for values, _ in parts]))
        return samples, weights, float(len(g) / np.square(weights).mean())

    def decode(self, x: Tensor) -> Any:
        """The output of `generator` in the data's own form."""
        return self.encoding.present(self.sampler.decode(x.detach().float()))

    def log_ratio(self, x: Any, label: Any = None, given: Any = None, **reading: Any) -> np.ndarray:
        """log p/q for each item, in order. A conditional run needs `label` or `given` too."""
        if label is not None and self.record.classes and hasattr(x, "assign"):
            x = x.assign(**{str(self.settings.label): label})  # a table holds its own labels
        data = scoring.read_like(self.record, x, reading, labelled=label is None)
        condition = scoring.given_for(self.record, data, label, given)
        parts = np.array_split(
            np.arange(len(data)), 1 + len(data) // (16 * self.sampler.batch_size)
        )
        return np.concatenate([self.scorer(data.take(r), rows_of(condition, r)) for r in parts])

    def read(self, source: Any, **reading: Unpack[ReadKeywords]) -> Data:
        """More data, read as the run's own was."""
        return scoring.read_like(self.record, source, dict(reading))

    def interpolate(
        self,
        frames: int | None = None,
        paths: int = 8,
        seed: int | None = None,
        *,
        label: Any = None,
        given: Any = None,
        latents: Any = None,
        truncation: float = 1.0,
        out: str | os.PathLike | None = None,
        overwrite: bool = False,
    ) -> Any:
        """Samples along `paths` walks through the latents: one walk's `frames`, then the next's.

        A walk joins two random latents, or two neighbours among `latents`. It keeps one class, or
        one item of `given`, which sets the number of walks. `out` also gets the samples: for
        images, a .png has a row for each walk, and a .gif or .webp is an animation.
        """
        target = self.output(out, overwrite, [given]) if out else None
        frames = _whole("frames", frames or (32 if target and pictures.is_animated(target) else 8))
        z = None if latents is None else self._checked_latents(latents)
        count = None if given is not None else paths if z is None else max(len(z) - 1, 1)
        paths, seed, condition = self._request(count, seed, label, given, None)
        walked = explore.walks(self.sampler, frames, paths, seed, condition, z, truncation)
        values = self.sampler.gathered(walked)
        if target:
            pictures.write_walks(self.encoding, values, frames, target)
        return self.encoding.present(values)

    def project(
        self,
        x: Any,
        steps: int = 200,
        *,
        label: Any = None,
        given: Any = None,
        out: str | os.PathLike | None = None,
        overwrite: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """For each item of `x`, the latent whose sample comes nearest to it, and that sample.

        `out` also gets the samples. For images, a .png shows each to the right of its image.
        """
        target = self.output(out, overwrite, [x, given]) if out else None
        data = scoring.read_like(self.record, x, {}, labelled=label is None)
        condition = scoring.given_for(self.record, data, label, given)
        z = explore.project(self.sampler, data, condition, _whole("steps", steps))
        nearest = self.sampler.gathered(self.sampler.batches(len(z), 0, condition, z))
        if target:
            pictures.write_beside(self.encoding, data.values, nearest, target)
        return z.numpy(), self.encoding.present(nearest)

    def animate(self, out: str | os.PathLike, overwrite: bool = False) -> Path:
        """Write a .gif or .webp of the run's progress, from fixed latents.

        Its frames are the snapshots of an image run that kept some, and otherwise the readings.
        """
        home, target = folder.home_of(self.path), self.output(out, overwrite)
        kept = folder.snapshots(home)
        if (
            len(kept) > 1
            and pictures.has_pictures(self.encoding)
            and not self.record.given_encoding
        ):
            runs = (Run(p, folder.load_checkpoint(p), self._own, self.device) for p in kept)
            frames = [grid(run.sampler.values(64, None, 0)) for run in runs]
        else:
            frames = pictures.logged_samples(home)
        pictures.write_animation(frames, target, seconds=min(0.5, 8 / len(frames)))
        return target

    def report(
        self, out: str | os.PathLike | None = None, rows_from: Any = None, overwrite: bool = False
    ) -> Path:
        """Write the HTML report. For a table, `rows_from` is the data whose rows it may show.

        By default it replaces the run's own report. Another file is replaced only with `overwrite`.
        """
        from gan_ratio.report.page import run_page  # plotting is slow to import

        target = folder.home_of(self.path) / folder.REPORT
        if out and Path(out).expanduser().resolve() != target.resolve():
            target = self.output(out, overwrite, [rows_from])
        rows = None if rows_from is None else self.read(rows_from)
        files.write(target, run_page(self.result, rows).encode())
        return target

    def readings_table(self) -> Any:
        """A DataFrame with a row for each reading and divergence, and its interval and status.

        The last rows are the final, thorough reading. It takes the place of that step's quick one.
        """
        import pandas as pd

        final = [self.final.reading] if self.final and self.final.reading else []
        by_step = {reading["step"]: reading for reading in [*self.readings, *final]}
        rows = [
            {"step": step, "divergence": name, **reading[name]}
            for step, reading in by_step.items()
            for name in DIVERGENCES
        ]
        return pd.DataFrame(rows, columns=["step", "divergence", *Estimate.__annotations__])

    def export(self, out: str | os.PathLike, overwrite: bool = False) -> Path:
        """Write the generator as a .pt2 file for `torch.export.load`, or as an .onnx file."""
        export.check_suffix(Path(out))
        export.export(self.sampler, target := self.output(out, overwrite))
        return target

    def output(self, out: str | os.PathLike, overwrite: bool, inputs: Sequence[Any] = ()) -> Path:
        """A path that is safe to write: no input, no file of a run, and none replaced unasked."""
        read = [self.record.source, *(getattr(self.settings, name) for name in DATA_PATHS)]
        return folder.output(out, overwrite, [self.path, *read, *inputs])

    def _request(
        self, n: int | None, seed: int | None, label: Any, given: Any, z: Tensor | None
    ) -> tuple[int, int, Given]:
        condition = scoring.condition_for(self.record, given)
        counts = {len(each) for each in (condition, z) if each is not None}
        counts |= {_whole("n", n)} if n is not None or not counts else set()
        if len(counts) > 1:
            raise InputError(
                f"n, given and latents ask for {' and '.join(map(str, sorted(counts)))} samples; "
                "there is one sample for each item of given or latents, so leave n out"
            )
        seed, n = secrets.randbits(31) if seed is None else int(seed) % 2**63, counts.pop()
        codes = scoring.codes_for(self.record, label, n)
        return n, seed, codes if condition is None else condition

    def _checked_latents(self, latents: Any) -> Tensor:
        z = torch.as_tensor(latents).detach().cpu().float()
        shape = self.sampler.draw_latents(2).shape[1:]
        z = z[None] if z.shape == shape else z
        if z.shape[1:] != shape or not len(z) or not z.isfinite().all():
            wanted = ", ".join(map(str, ("n", *shape)))
            raise InputError(f"latents must be finite, of shape ({wanted}), not {tuple(z.shape)}")
        return z

    def _refined(self, n: int, seed: int, given: Given, draws: int) -> Iterator[Batch]:
        refining = Refining(self.sampler, self.scorer, draws)
        for batch in refining.batches(n, seed, given):
            self.acceptance_rate = refining.acceptance_rate
            yield batch


def _whole(name: str, number: Any) -> int:
    if not isinstance(number, Integral) or number < 1:
        raise InputError(f"{name} must be a whole number of 1 or more, not {number!r}")
    return int(number)
