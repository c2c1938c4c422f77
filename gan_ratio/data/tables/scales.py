"""What a column measures, if anything. Two columns on one scale can be in order."""

import numpy as np
import pandas as pd

from gan_ratio.data.tables.columns import Column, as_numbers, kind_of

_SCALES = {"continuous": "number", "whole number": "number", "date": "date", "duration": "duration"}
_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
_TIME_OF_DAY = r"(?i)^([0-9]+):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?(?:([ap])\.?m\.?)?$"


def scale_of(column: Column) -> tuple[str | None, np.ndarray]:
    """The scale, and for a category the amount that each level stands for, or NaN."""
    if column.kind != "category":
        return _SCALES.get(column.kind), np.empty(0)
    labels = pd.Series(column.levels.tolist())
    if scale := _SCALES.get(kind_of(labels)):
        amounts = as_numbers(labels)
    else:
        text = labels.astype(str)
        spelled = {
            "number": text.where(text.str.fullmatch(_NUMBER)).astype(float).to_numpy(),
            "time of day": _seconds(text),
        }
        scale, amounts = min(spelled.items(), key=lambda each: np.isnan(each[1]).sum())
    known = np.isfinite(amounts) & (np.arange(len(labels)) != column.pooled)
    return (scale if known.any() else None), np.where(known, amounts, np.nan)


def amounts_of(x: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A column's numbers on its scale, given the amounts of its levels if it has any."""
    return np.append(levels, np.nan)[np.nan_to_num(x, nan=-1).astype(int)] if len(levels) else x


def _seconds(text: pd.Series) -> np.ndarray:
    parts = text.str.extract(_TIME_OF_DAY)
    hours, minutes, seconds = parts[[0, 1, 2]].astype(float).to_numpy().T
    hours = np.where(parts[3].notna(), hours % 12 + 12 * parts[3].isin(["p", "P"]), hours)
    return 3600 * hours + 60 * minutes + np.nan_to_num(seconds)
