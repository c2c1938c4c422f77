"""What a critic sees of a table: its values, not the encoding's ranks and random tie-breaks."""

import numpy as np
import pandas as pd

from gan_ratio.data.tables.columns import Column
from gan_ratio.data.tables.marginals import Marginal

ONE_HOT_PER_COLUMN = 16
ONE_HOT_PER_TABLE = 256


class Features:
    def __init__(self, columns: list[Column], marginals: list[Marginal]) -> None:
        # By name, so that two tables give the same features whichever is read first.
        self.parts = sorted(zip(columns, marginals, strict=True), key=lambda p: str(p[0].name))
        categories = max(1, sum(column.discrete for column in columns))
        self.one_hot = min(ONE_HOT_PER_COLUMN, ONE_HOT_PER_TABLE // categories)
        self.names = [
            str(column.name)
            for column, marginal in self.parts
            for _ in self._of_column(column, marginal, np.empty(0))
        ]

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        features = np.empty((len(frame), len(self.names)))
        done = 0
        for column, marginal in self.parts:
            for feature in self._of_column(column, marginal, column.to_numbers(frame[column.name])):
                features[:, done] = feature
                done += 1
        return features

    def _of_column(self, column: Column, marginal: Marginal, x: np.ndarray) -> list[np.ndarray]:
        missing = np.isnan(x)
        indicator = [missing] if marginal.missing_rate else []
        if not column.discrete:
            return [np.where(missing, marginal.median, x), *indicator]
        codes = np.where(missing, -1, x).astype(np.int64)
        shares = np.diff(marginal.spans).ravel().round(12)  # equal counts must tie
        commonest = np.argsort(-shares, kind="stable")[: self.one_hot]
        features: list[np.ndarray] = [codes == code for code in commonest]
        if len(shares) > self.one_hot:
            features += [codes, np.append(shares, 0)[codes]]
        return features + indicator
