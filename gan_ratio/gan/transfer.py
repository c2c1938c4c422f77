"""Copies to the host that a GPU's queue of work need not wait for."""

import torch
from torch import Tensor


class Transfer:
    def __init__(self, tensors: dict[str, Tensor]) -> None:
        device = next(iter(tensors.values())).device
        later = device.type == "cuda"
        self._tensors = {name: x.to("cpu", non_blocking=later) for name, x in tensors.items()}
        self._event = torch.cuda.current_stream(device).record_event() if later else None

    def done(self) -> bool:
        return self._event is None or self._event.query()

    def result(self) -> dict[str, Tensor]:
        """This waits, if the copies are not done."""
        if self._event is not None:
            self._event.synchronize()
        return self._tensors
