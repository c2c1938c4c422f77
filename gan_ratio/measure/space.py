"""Bring two data sets to the one space in which a critic compares them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.data.base import Data, Encoding, Values
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read

Encoder = Callable[[Any], Any]
_BATCH = 256


@dataclass(frozen=True)
class Space:
    """The data's own features, or an encoder's."""

    first: Data
    encoding: Encoding
    options: ReadOptions
    encoder: Encoder | None = None
    device: torch.device | None = None  # of the user's tensor; a plain function then gets tensors
    # Fitted on other rows. A table's residuals lay bare the thin relations that critics miss.
    fitted: Encoding | None = None

    @property
    def name(self) -> str:
        if self.encoder is None:
            return "data"
        return f"features of {getattr(self.encoder, '__name__', type(self.encoder).__name__)}"

    @property
    def feature_names(self) -> list[str]:
        return self.encoding.feature_names + getattr(self.fitted, "coordinate_names", [])

    def __call__(self, source: Any) -> np.ndarray:
        return self.of(read(source, replace(self.options, label=None), like=self.first).values)

    def of(self, values: Values) -> np.ndarray:
        if self.fitted is not None:
            return np.c_[self.encoding.features(values), self.fitted.encode(values, jitter=False)]
        if self.encoder is None:
            return self.encoding.features(values)
        parts = [self._encode(values[i : i + _BATCH]) for i in range(0, len(values), _BATCH)]
        features = np.concatenate(parts)
        if len(features) != len(values) or not np.isfinite(features).all():
            raise InputError(
                f"the encoder must give one row of finite features for each sample; for "
                f"{len(values)} it gave {len(features)}, or NaN or infinity"
            )
        return features

    @torch.no_grad()
    def _encode(self, values: Values) -> np.ndarray:
        encoder, given = self.encoder, self.encoding.present(values)
        assert encoder is not None
        if isinstance(encoder, nn.Module):
            with evaluating(encoder):
                weight = next(encoder.parameters(), torch.empty(0, device=self.device))
                out = encoder(self._for_module(values, given).to(weight))
        else:
            out = encoder(torch.tensor(given, device=self.device) if self.device else given)
        out = out.cpu().double() if isinstance(out, torch.Tensor) else out
        return np.asarray(out, dtype=float).reshape(len(out), -1)

    def _for_module(self, values: Values, given: Any) -> torch.Tensor:
        """Float images keep their range, and bytes become [0, 1]; channels come first."""
        if self.first.kind == "image":
            x = torch.tensor(self.encoding.features(values)).permute(0, 3, 1, 2) / 255
            black, white = self.first.form.value_range if given.dtype.kind == "f" else (0, 1)  # type: ignore[attr-defined]
            return black + (white - black) * x
        return torch.tensor(self.encoding.features(values) if self.first.kind == "table" else given)
