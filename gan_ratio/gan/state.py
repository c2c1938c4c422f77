"""What a checkpoint holds beside weights: the model's arguments, and an objective's state."""

import inspect
from collections import deque
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities import move_data_to_device
from pytorch_lightning.utilities.parsing import collect_init_args
from torch import Tensor, nn

_OF_ANY_MODULE = {*vars(nn.Module()), "_arguments"}
_CODE = object()  # stands for what no checkpoint can hold


def left_to_caller(model: Any, frame: Any) -> set[str]:
    """The arguments of the `__init__` in `frame` that no subclass may have set by itself."""
    calls = collect_init_args(frame, [], classes=(type(model),))
    if len(calls) == 1:
        return set(model.hparams)
    by_position = inspect.getfullargspec(type(model).__init__).varargs
    return {*calls[-1], *(["latent_dim"] if by_position else [])}


def without_code(arguments: dict[str, Any]) -> dict[str, Any]:
    """A subclass's `save_hyperparameters` gathers networks too, which no safe load would accept."""
    return {k: v for k, v in arguments.items() if not callable(v) and k != "terms"}


def state_of(objective: Any) -> dict[str, Any]:
    """A module's parameters and buffers are left out, since the model's `state_dict` has them."""
    if hasattr(objective, "state_dict") and not isinstance(objective, nn.Module):
        return objective.state_dict()
    state = {k: _saved(v) for k, v in vars(objective).items() if k not in _OF_ANY_MODULE}
    return {name: value for name, value in state.items() if value is not _CODE}


def restore(objective: Any, state: dict[str, Any], device: torch.device) -> None:
    state = move_data_to_device(state, device)
    if hasattr(objective, "state_dict") and not isinstance(objective, nn.Module):
        objective.load_state_dict(state)
        return
    for name, value in state.items():
        old = getattr(objective, name, None)
        if isinstance(old, nn.Module):
            old.load_state_dict(value)
        elif isinstance(old, nn.Parameter):
            old.data.copy_(value)
        elif isinstance(old, deque):
            vars(objective)[name] = deque(value, old.maxlen)
        elif isinstance(old, np.ndarray):
            vars(objective)[name] = np.array(value, old.dtype)
        else:
            vars(objective)[name] = value


def _saved(value: Any) -> Any:
    """`restore` can tell these kinds from the attribute that is there, but not inside a list."""
    if isinstance(value, nn.Module):
        return value.state_dict()
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    return _plain(list(value) if isinstance(value, deque) else value)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return _plain(value.item())
    if isinstance(value, Tensor):
        return value.detach().clone()
    if type(value) is dict:
        items = _plain(list(value.items()))
        return items if items is _CODE else dict(items)
    if type(value) in (list, tuple):
        items = [_plain(each) for each in value]
        if any(each is _CODE for each in items):
            return _CODE
        return tuple(items) if isinstance(value, tuple) else items
    return value if value is None or type(value) in (bool, int, float, str) else _CODE
