"""The settings that a user asked for, from keywords or flags and a config file."""

import dataclasses
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.runs.settings import Settings


def gather(config: str | os.PathLike | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Only what was asked for, checked. Keywords win over the config file."""
    asked = _read_config(Path(config).expanduser()) if config else {}
    keywords = {k: str(v) if isinstance(v, Path) else v for k, v in keywords.items()}
    if {"steps", "minutes"} & {name for name, value in keywords.items() if value is not None}:
        asked = {name: value for name, value in asked.items() if name not in ("steps", "minutes")}
    asked |= keywords
    # Text from a flag, or a lone column name, becomes what the setting holds.
    for field in dataclasses.fields(Settings):
        value = asked.get(field.name)
        if field.default == () and isinstance(value, str | int | float):
            asked[field.name] = [str(value)]
        elif field.name.endswith("_args") and value is not None:
            asked[field.name] = _keywords(field.name, value)
    checked = build(Settings, asked)
    return {name: getattr(checked, name) for name in asked if asked[name] is not None}


def _keywords(name: str, value: Any) -> Any:
    """As JSON holds them, since they are saved in settings.json."""
    try:
        return json.loads(json.dumps(_yaml(value) if isinstance(value, str) else value))
    except TypeError, yaml.YAMLError:
        raise InputError(
            f"{name} must be numbers, text or lists by name, such as '{{hidden: 64}}'"
        ) from None


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as YAML 1.2 does. PyYAML would hand it to a user's code as text."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def _yaml(text: str | bytes) -> Any:
    return yaml.load(text, _Loader)


def _read_config(path: Path) -> dict[str, Any]:
    parsers: dict[str, Any] = {
        ".toml": lambda raw: tomllib.loads(raw.decode("utf-8-sig")),
        ".json": json.loads,
    }
    try:
        values = parsers.get(path.suffix.lower(), _yaml)(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(
            f"the config {path} is not valid: {' '.join(str(error).split())}"
        ) from None
    if not isinstance(values, dict | None):
        raise InputError(f"the config {path} must hold settings by name, such as `steps: 2000`")
    return {str(name).replace("-", "_"): value for name, value in (values or {}).items()}
