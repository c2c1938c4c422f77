"""Step two of the encoding: x = z C^(-1/2), for the correlation matrix C of the normal scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

EIGENVALUE_FLOOR = 1e-3  # below it, whitening would mostly magnify rounding noise
_BLOCK = 65_536


@dataclass(frozen=True, eq=False)
class Whitening:
    whiten: np.ndarray  # (D, D)
    colour: np.ndarray  # its inverse

    @classmethod
    def fit(cls, z: np.ndarray, floor: float = EIGENVALUE_FLOOR) -> Self:
        blocks = (z[i : i + _BLOCK].astype(np.float64) for i in range(0, len(z), _BLOCK))
        moments = sum(block.T @ block for block in blocks) / len(z)
        eigenvalues, vectors = np.linalg.eigh(moments)
        colour = (vectors * np.sqrt(eigenvalues.clip(min=floor))) @ vectors.T
        # With unit columns, normal noise gives standard normal scores and so the exact marginals.
        colour /= np.linalg.norm(colour, axis=0)
        return cls(np.linalg.inv(colour), colour)

    def apply(self, z: np.ndarray) -> np.ndarray:
        x = np.empty_like(z)
        for i in range(0, len(z), _BLOCK):
            x[i : i + _BLOCK] = z[i : i + _BLOCK] @ self.whiten
        return x

    def undo(self, x: np.ndarray) -> np.ndarray:
        return x @ self.colour


class Unwhiten(nn.Module):
    """Network output as normal scores."""

    colour: Tensor

    def __init__(self, whitening: Whitening) -> None:
        super().__init__()
        self.register_buffer("colour", torch.tensor(whitening.colour, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.colour
