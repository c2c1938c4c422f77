"""The reversible map between a table and the networks' space.

frame --marginals--> scores --links--> scores --residuals--> network space
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gan_ratio.core.options import unknown
from gan_ratio.data.base import Draw, Encoding, Kind
from gan_ratio.data.tables.columns import Column, Schema, factorize
from gan_ratio.data.tables.features import Features
from gan_ratio.data.tables.links import Link, fit_links
from gan_ratio.data.tables.marginals import Marginal
from gan_ratio.data.tables.renormalise import Renormalise
from gan_ratio.data.tables.residuals import Residuals
from gan_ratio.data.tables.scores import fit_marginals, from_scores, to_scores
from gan_ratio.data.tables.writer import write_table


class TableEncoding(Encoding):
    kind: ClassVar[Kind] = "table"

    def __init__(
        self, schema: Schema, marginals: list[Marginal], links: list[Link], residuals: Residuals
    ) -> None:
        self.schema = schema
        self.marginals = marginals  # one for each of schema.modelled
        self.links, self.residuals = links, residuals
        self._features = Features(schema.modelled, marginals)

    @classmethod
    def fit(cls, schema: Schema, frame: pd.DataFrame) -> Self:
        columns, marginals = fit_marginals(schema.modelled, frame)
        links = fit_links(marginals, to_scores(columns, marginals, frame, jitter=False))
        encoding = cls(_with_columns(schema, columns), marginals, links, Residuals())
        encoding.residuals = Residuals.fit(encoding._scores(frame))
        return encoding

    @classmethod
    def pooled(cls, schema: Schema, p: pd.DataFrame, q: pd.DataFrame) -> Self:
        """For `features` of two tables: the labels of both, sorted as text, and no curves."""
        columns, marginals = [], []
        for column in schema.modelled:
            both = p[column.name], q[column.name]
            if column.discrete:
                keys = sorted({text for series in both for text in factorize(series)[1]})
                column = replace(column, levels=pd.Series(keys, dtype=object))
            x = np.concatenate([column.to_numbers(series) for series in both])
            columns.append(column)
            marginals.append(Marginal.fit(x, column.discrete))
        return cls(_with_columns(schema, columns), marginals, [], Residuals())

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.residuals.base.shape[1],)

    def encode(self, values: pd.DataFrame, jitter: bool = True) -> Tensor:
        return self.residuals.of(self._scores(values, jitter))

    def _scores(self, values: pd.DataFrame, jitter: bool = True) -> np.ndarray:
        z = to_scores(self.schema.modelled, self.marginals, values, jitter)
        for link in reversed(self.links):
            z[:, link.child] = link.condition(z)
        return z

    def with_labels(self, values: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
        if self.schema.label is None:
            return values
        place = [column.name for column in self.schema.columns].index(self.schema.label)
        column = self.schema.columns[place]
        codes = column.to_numbers(pd.Series(labels))
        if (codes < 0).any():
            raise unknown("label", str(labels[np.argmin(codes)]), column.levels)
        frame = values.drop(columns=column.name, errors="ignore")
        frame.insert(place, column.name, column.from_numbers(codes).set_axis(frame.index))
        return frame

    def features(self, values: pd.DataFrame) -> np.ndarray:
        return self._features(values)

    @property
    def feature_names(self) -> list[str]:
        return self._features.names

    @property
    def coordinate_names(self) -> list[str]:
        """The column behind each coordinate of network space."""
        pairs = zip(self.schema.modelled, self.marginals, strict=True)
        return [str(column.name) for column, marginal in pairs for _ in range(marginal.width)]

    def output_layer(self, draw: Draw | None = None) -> nn.Module:
        """Gives normal scores, of every column but the label, which `with_labels` puts back."""
        if draw is None:
            return self.residuals
        normal = torch.tensor([each for marginal in self.marginals for each in marginal.normal])
        return Renormalise(self.residuals, normal, draw)

    def from_output(self, output: Tensor) -> pd.DataFrame:
        return self.from_scores(output)

    def from_scores(self, z: Tensor) -> pd.DataFrame:
        """The rest of `decode`, for the output of an exported generator."""
        scores = np.array(z.detach().cpu().numpy(), float)
        for link in self.links:
            scores[:, link.child] = link.restore(scores)
        return from_scores(self.schema.modelled, self.marginals, scores)

    def write(self, batches: Iterable[pd.DataFrame], n: int, out: Path) -> None:
        write_table(batches, n, out, self.schema)

    def state(self) -> dict[str, Any]:
        state = {
            "schema": self.schema.state(),
            "marginals": [vars(marginal) for marginal in self.marginals],
            "links": [vars(link) for link in self.links],
            "residuals": dict(self.residuals.state_dict()),
        }
        return _convert(state, np.ndarray, torch.tensor)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        residuals = Residuals(**state["residuals"])
        state = _convert(state, Tensor, lambda tensor: tensor.cpu().numpy())
        marginals = [Marginal(**marginal) for marginal in state["marginals"]]
        links = [Link(**link) for link in state["links"]]
        return cls(Schema.from_state(state["schema"]), marginals, links, residuals)


def _with_columns(schema: Schema, columns: list[Column]) -> Schema:
    fitted = {column.name: column for column in columns}
    return replace(schema, columns=tuple(fitted.get(c.name, c) for c in schema.columns))


def _convert(tree: Any, leaf: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, dict):
        return {name: _convert(value, leaf, function) for name, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_convert(value, leaf, function) for value in tree]
    return function(tree) if isinstance(tree, leaf) else tree
