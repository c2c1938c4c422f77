"""The user's own `features`: a function or module in whose output to measure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.modes import evaluating
from gan_ratio.data.base import Encoding, Values
from gan_ratio.measure.profiles import profile_of

_BATCH = 256


@dataclass(frozen=True)
class OwnFeatures:
    """Calls `function` in batches, on data in the form in which the user gave it."""

    function: Callable[[Any], Any]
    device: torch.device | None = None  # of the user's tensor; a plain function then gets tensors

    @property
    def name(self) -> str:
        """What to call it in a result."""
        return getattr(self.function, "__name__", type(self.function).__name__)

    @torch.no_grad()
    def __call__(self, values: Values, encoding: Encoding) -> np.ndarray:
        """One finite float64 row for each item."""
        parts = [self._of(values[i : i + _BATCH], encoding) for i in range(0, len(values), _BATCH)]
        whole = (
            torch.cat(parts).cpu().double() if torch.is_tensor(parts[0]) else np.concatenate(parts)
        )
        features = np.asarray(whole, dtype=float).reshape(len(whole), -1)
        if len(features) != len(values) or not np.isfinite(features).all():
            raise InputError(
                f"the encoder must give one row of finite features for each sample; for "
                f"{len(values)} it gave {len(features)}, or NaN or infinity"
            )
        return features

    def _of(self, values: Values, encoding: Encoding) -> Any:
        function, shown = self.function, encoding.present(values)
        if not isinstance(function, nn.Module):
            return function(torch.tensor(shown, device=self.device) if self.device else shown)
        with evaluating(function):
            weight = next(function.parameters(), torch.empty(0, device=self.device))
            return function(_for_module(values, shown, encoding).to(weight))


def _for_module(values: Values, shown: Any, encoding: Encoding) -> Tensor:
    """Float images keep their range, and bytes become [0, 1]; channels come first."""
    profile = profile_of(encoding.kind)
    if profile.pictures:
        x = torch.tensor(encoding.features(values)).permute(0, 3, 1, 2) / 255
        black, white = encoding.form.value_range if shown.dtype.kind == "f" else (0, 1)  # type: ignore[attr-defined]
        return black + (white - black) * x
    return torch.tensor(encoding.features(values) if profile.columns else shown)


def own_features(function: Callable[[Any], Any] | None, source: Any) -> OwnFeatures | None:
    """The user's `features`, if any, for data that came as `source`."""
    if function is None:
        return None
    return OwnFeatures(function, source.device if torch.is_tensor(source) else None)
