"""Options as dataclass fields: one definition gives the keyword, the flag and the config key.

Modules that define options import nothing heavy, so that `--help` answers at once.
"""

import dataclasses
import difflib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gan_ratio.core.errors import InputError


def option(default: Any, help: str, **bounds: float) -> Any:
    """A field with its help text and any of the bounds gt, ge, lt and le."""
    return dataclasses.field(default=default, metadata={"description": help, **bounds})


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest match."""
    names = [str(k) for k in known]
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names[:50])}"
    return InputError(f"unknown {what} {name!r}; {hint}")


def build[T](cls: type[T], values: Mapping[str, Any]) -> T:
    """Check names, types and bounds, and return the options."""
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
    for name in values:
        if name not in names:
            raise unknown("setting", name, names)
    try:
        # A bare dataclass takes no config from its adapter; one inside a list does.
        adapter = TypeAdapter(list[cls], config=ConfigDict(allow_inf_nan=False))  # type: ignore[valid-type]
        return adapter.validate_python([dict(values)])[0]
    except ValidationError as error:
        first = error.errors()[0]
        if len(first["loc"]) < 2:
            raise InputError(first["msg"].removeprefix("Value error, ")) from None
        raise InputError(f"{first['loc'][1]}={first['input']!r}: {first['msg']}") from None


def documented[T](options: type) -> Callable[[T], T]:
    """Lists the options at the end of a function's docstring, for `help`."""

    def decorate(function: T) -> T:
        lines = (
            f"    {field.name}={field.default!r}: {field.metadata['description']}\n"
            for field in dataclasses.fields(options)
        )
        function.__doc__ = f"{(function.__doc__ or '').rstrip()}\n\nSettings:\n{''.join(lines)}"
        return function

    return decorate
