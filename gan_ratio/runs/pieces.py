"""A user's own networks, objective and model, given as objects or named by import path.

Only a path that the user names now is imported. One that a run folder holds never is.
"""

import pkgutil
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch import nn

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import derive, seeded
from gan_ratio.core.signatures import signature
from gan_ratio.gan.module import GAN
from gan_ratio.gan.objectives import Objective
from gan_ratio.runs.settings import Settings

Pieces = dict[str, Any]  # by the names that `train` takes them under
_KINDS = {"generator": nn.Module, "discriminator": nn.Module, "objective": Objective}
_RECORDED = ("generator", "discriminator", "latent_dim", "latents")  # beside the recipe


def is_path(name: Any) -> bool:
    """Whether it is `module:Name` or `module.Name`, and not the name of something built in."""
    return isinstance(name, str) and "(" not in name and (":" in name or "." in name)


def imported(asked: Mapping[str, Any], settings: Settings) -> Pieces:
    """The pieces whose paths are in `asked`, made with the arguments in `settings`."""
    pieces = {}
    for name in (*_KINDS, "model"):
        arguments = getattr(settings, f"{name}_args") or {}
        if not is_path(path := asked.get(name)):
            if path and name != "objective":
                raise InputError(f"{name}={path} is not an import path; write module:Name")
            if arguments and not is_path(getattr(settings, name)) and name != "model":
                raise InputError(f"{name}_args would be ignored; give {name} as module:Name too")
        elif name == "model":
            pieces[name] = _resolve(name, path)
        else:
            with seeded(derive(settings.seed, name)):
                pieces[name] = _make(name, path, arguments)
    return pieces


def missing(name: str, settings: Settings) -> InputError:
    """The error for a piece that a run was trained with, and that has not been given again."""
    path = getattr(settings, name, None)
    flag = f"--{name} {path}, or in Python " if is_path(path) else ""
    return InputError(
        f"the run was trained with your own {name}, and its folder holds no code; "
        f"give it again with {flag}{name}=..."
    )


def make_model(model: Any, keywords: dict[str, Any], arguments: Mapping[str, Any]) -> GAN:
    """A run records and samples by `keywords`, so a subclass may not put others in their place."""
    if not (isinstance(model, type) and issubclass(model, GAN)):
        raise InputError(
            f"model must be a subclass of GAN, not {model!r}; give its keywords as model_args"
        )
    networks = [keywords[name] for name in ("generator", "discriminator")]
    rest = {k: v for k, v in keywords.items() if k not in ("generator", "discriminator")}
    try:
        signature(model).bind(*networks, **rest, **arguments)
    except TypeError as error:
        raise InputError(
            f"cannot make {model.__name__}: {error}; its __init__ must take the two networks and "
            "**keywords and pass them on, and model_args gives its own"
        ) from None
    gan = model(networks[0], networks[1], **rest, **arguments)
    made = vars(gan.recipe) | {name: getattr(gan, name) for name in _RECORDED}
    if not isinstance(keywords["objective"], str):
        made["objective"] = gan.objective
    changed = [name for name, value in made.items() if value != keywords.get(name)]
    if changed := changed + ["latents"] * (model.draw_latents is not GAN.draw_latents):
        raise InputError(
            f"{model.__name__} sets {changed[0]} itself, which the run could not record; "
            f"pass {changed[0]}= to train instead"
        )
    return gan


def _resolve(name: str, path: Any) -> Any:
    """The working folder is searched too, as `python -m` does."""
    module, colon, attribute = path.rpartition(":")
    file = Path(module).expanduser() if colon and module.endswith(".py") else None
    folder = str((file.parent if file else Path()).resolve())
    with ExitStack() as undo:
        sys.path.insert(0, folder)
        undo.callback(sys.path.remove, folder)
        try:
            return pkgutil.resolve_name(f"{file.stem}:{attribute}" if file else path)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"cannot import the {name} {path}: {error}; write module:Name or file.py:Name"
            ) from None


def _make(name: str, path: Any, arguments: Mapping[str, Any]) -> Any:
    make = _resolve(name, path)
    try:
        signature(make).bind(**arguments)
    except TypeError as error:
        raise InputError(f"cannot make the {name} {path}: {error}; see --{name}-args") from None
    if not isinstance(piece := make(**arguments), _KINDS[name]):
        raise InputError(
            f"the {name} {path} made a {type(piece).__name__}, not an {_KINDS[name].__name__}"
        )
    return piece
