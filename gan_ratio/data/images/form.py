"""The size and channels of a set of images, and the form in which the user gave them."""

from dataclasses import dataclass
from typing import Literal

Size = tuple[int, int]  # height, width
Range = tuple[int, int]  # black, white
Axis = Literal["first", "last"]


@dataclass(frozen=True, kw_only=True)
class Form:
    size: Size
    channels: int  # 1 is grey, 3 RGB, 4 RGB with straight alpha
    source_size: Size | None  # before resizing, if all had the same
    source_channels: int | None = None  # None for files, whose channels follow from their content
    channel_axis: Axis | None = None
    dtype: str = "uint8"
    value_range: Range = (0, 255)


def show(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
