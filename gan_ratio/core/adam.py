"""Fused Adam, without a cost that is a tenth of a small network's step."""

from collections.abc import Iterable
from typing import Any

import torch


class Adam(torch.optim.AdamW):
    def __init__(
        self, weights: Iterable[Any], lr: float, betas: tuple[float, float], decay: float = 0.0
    ) -> None:
        super().__init__(weights, lr, betas, weight_decay=decay, fused=True)

    def _accelerator_graph_capture_health_check(self) -> None:
        """We capture no graphs, and with no GPU torch would look for a driver at every step."""
