"""The settings that say how data is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import option
from gan_ratio.data.tables.options import TableOptions

MIN_SIDE, MAX_SIDE = 4, 1024
OWN_SIZE = "own"


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions):
    size: int | str | None = option(
        None,
        "Resize images to a square (64) or to height x width (48x64), cropping the centre; "
        "'own' keeps their size.",
    )
    label: str | None = option(
        None,
        "Where the classes are: a column, 'folder' for subfolders, a .npz key, a labels file, "
        "or 'auto' for those that come with the data.",
    )
    kind: Literal["auto", "image", "array"] = option(
        "auto", "Whether an array holds pictures or plain numbers."
    )
    value_range: Literal["unit", "signed", "byte"] | None = option(
        None,
        "Black to white in an array of pictures: unit is 0 to 1, signed -1 to 1, byte 0 to 255.",
    )
    channel_axis: Literal["first", "last"] | None = option(
        None, "Where an array of pictures has its channels."
    )
    npz_key: str | None = option(None, "The array to read from a .npz file that has several.")
    skip_unreadable: bool = option(False, "Leave out image files that cannot be read.")


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions` as keywords, so that editors can offer them."""

    delimiter: str | None
    decimal: Literal["point", "comma"] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    text_encoding: str | None
    sheet: str | None
    header_row: int | None
    drop: Sequence[str]
    keep: Sequence[str]
    group: str | None
    categorical: Sequence[str]
    missing: Sequence[str]
    size: int | str | None
    label: str | None
    kind: Literal["auto", "image", "array"]
    value_range: Literal["unit", "signed", "byte"] | None
    channel_axis: Literal["first", "last"] | None
    npz_key: str | None
    skip_unreadable: bool


def parse_size(size: int | str | None) -> tuple[int, int] | None:
    """The (height, width) that the `size` option asks for, if it names one."""
    if size in (None, OWN_SIZE):
        return None
    match = re.fullmatch(r"(\d+)(?:x(\d+))?", str(size).lower().replace(" ", ""))
    if not match:
        raise InputError(f"size {size!r} is not understood; give a side (64) or HxW (48x64)")
    height, width = int(match[1]), int(match[2] or match[1])
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        raise InputError(f"size {size} is out of range; keep sides from {MIN_SIDE} to {MAX_SIDE}")
    return height, width
