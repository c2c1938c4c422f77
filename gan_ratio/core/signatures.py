"""The parameters of a user's class or function."""

import inspect
from annotationlib import Format
from collections.abc import Callable


def signature(function: Callable) -> inspect.Signature:
    """Annotations stay as text, since they may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.STRING)
