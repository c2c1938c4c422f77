"""The reversible map between a table and the networks' space.

frame --marginals--> scores --gaps, links--> scores --residuals--> network space

On the way back, the few rows that break an exact relation between columns are repaired.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from gan_ratio.core.options import unknown
from gan_ratio.data.base import Draw, Encoding, Kind
from gan_ratio.data.tables.columns import STAND_IN, STAND_INS, Column, Schema, factorize
from gan_ratio.data.tables.features import Features
from gan_ratio.data.tables.gaps import Gaps
from gan_ratio.data.tables.links import Link, fit_links
from gan_ratio.data.tables.marginals import Marginal
from gan_ratio.data.tables.privacy import nested_in
from gan_ratio.data.tables.relations import Relations
from gan_ratio.data.tables.renormalise import Renormalise
from gan_ratio.data.tables.residuals import Residuals
from gan_ratio.data.tables.scores import fit_marginals, from_scores, to_scores
from gan_ratio.data.tables.writer import write_table


@dataclass(eq=False, repr=False)
class TableEncoding(Encoding):
    kind: ClassVar[Kind] = "table"
    schema: Schema
    marginals: list[Marginal]  # one for each of schema.modelled
    links: list[Link] = field(default_factory=list)
    residuals: Residuals = field(default_factory=Residuals)
    gaps: Gaps | None = None
    relations: Relations = field(default_factory=Relations)

    @cached_property
    def _features(self) -> Features:
        return Features(self.schema.modelled, self.marginals)

    @classmethod
    def fit(cls, schema: Schema, frame: pd.DataFrame) -> Self:
        columns, marginals = fit_marginals(schema.modelled, frame)
        links = fit_links(marginals, to_scores(columns, marginals, frame, jitter=False))
        gaps = Gaps.fit(marginals, to_scores(columns, marginals, frame[:: 1 + len(frame) // 5000]))
        encoding = cls(_with_columns(schema, columns), marginals, links, gaps=gaps)
        encoding.residuals = Residuals.fit(encoding._scores(frame))
        encoding.relations = Relations.fit(encoding.schema, marginals, frame)
        nestings = encoding.relations.nestings
        above = {c.name: [each[1] for each in nestings if each[0] == c.name] for c in columns}
        encoding.schema = _with_columns(
            schema, [nested_in(c, above[c.name], frame) for c in columns]
        )
        return encoding

    @classmethod
    def pooled(cls, schema: Schema, p: pd.DataFrame, q: pd.DataFrame) -> Self:
        """For `features` of two tables: the labels of both, sorted as text, and no curves."""
        columns, marginals = [], []
        for column in schema.modelled:
            both = p[column.name], q[column.name]
            if column.discrete:
                column = _with_labels_of(
                    column, both, column.name in (*schema.entities, schema.group)
                )
            x = np.concatenate([column.to_numbers(series) for series in both])
            columns.append(column)
            marginals.append(Marginal.fit(x, column.discrete))
        return cls(_with_columns(schema, columns), marginals)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.residuals.base.shape[1],)

    def encode(self, values: pd.DataFrame, jitter: bool = True) -> Tensor:
        return self.residuals.of(self._scores(values, jitter))

    def _scores(self, values: pd.DataFrame, jitter: bool = True) -> np.ndarray:
        z = to_scores(self.schema.modelled, self.marginals, values, jitter)
        z = self.gaps.filled(z, jitter) if self.gaps else z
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
        related = self.relations.given_label(self.schema, self.marginals, frame, codes)
        for other, x in related.items():
            frame[other.name] = frame[other.name].mask(
                x != other.to_numbers(frame[other.name]),
                other.from_numbers(x).set_axis(frame.index),
            )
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
        if self.gaps:  # missing cells need not be like the others
            normal[self.gaps.gappy] = False
        return Renormalise(self.residuals, normal, draw)

    def from_output(self, output: Tensor) -> pd.DataFrame:
        return self.from_scores(output)

    def from_scores(self, z: Tensor) -> pd.DataFrame:
        """The rest of `decode`, for the output of an exported generator."""
        scores = np.array(z.detach().cpu().numpy(), float)
        for link in self.links:
            scores[:, link.child] = link.restore(scores)
        return from_scores(self.schema.modelled, self.marginals, scores, self.relations)

    def write(self, batches: Iterable[pd.DataFrame], n: int, out: Path) -> None:
        write_table(batches, n, out, self.schema)

    def state(self) -> dict[str, Any]:
        state = {
            "schema": self.schema.state(),
            "marginals": [vars(marginal) for marginal in self.marginals],
            "links": [vars(link) for link in self.links],
            "residuals": dict(self.residuals.state_dict()),
            "gaps": self.gaps and vars(self.gaps),
            "relations": vars(self.relations),
        }
        return _convert(state, np.ndarray, torch.tensor)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        residuals = Residuals(**state["residuals"])
        state = _convert(state, Tensor, lambda tensor: tensor.cpu().numpy())
        marginals = [Marginal(**marginal) for marginal in state["marginals"]]
        links = [Link(**link) for link in state["links"]]
        gaps = Gaps(**state["gaps"]) if state.get("gaps") else None
        relations = Relations(**state.get("relations", {}))
        return cls(Schema.from_state(state["schema"]), marginals, links, residuals, gaps, relations)


def _with_labels_of(column: Column, both: tuple[pd.Series, ...], entity: bool) -> Column:
    """Personal values count as one label if they name entities, or if they face stand-ins."""
    sides = [factorize(series)[1].astype(str) for series in both]
    sampled = [keys for keys in sides if keys.str.fullmatch(STAND_INS).any()]
    pooling = entity or bool(sampled)
    if pooling:
        known = [factorize(column.levels)[1]] * bool(column.stand_ins or not entity)
        sides = known + ([] if entity else sampled)
    labels = {text for keys in sides for text in keys if not re.fullmatch(STAND_INS, text)}
    levels = pd.Series(sorted(labels) + [STAND_IN] * pooling, dtype=object)
    return replace(column, levels=levels, stand_ins=int(pooling))


def _with_columns(schema: Schema, columns: list[Column]) -> Schema:
    fitted = {column.name: column for column in columns}
    return replace(schema, columns=tuple(fitted.get(c.name, c) for c in schema.columns))


def _convert(tree: Any, leaf: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, dict):
        return {name: _convert(value, leaf, function) for name, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_convert(value, leaf, function) for value in tree]
    return function(tree) if isinstance(tree, leaf) else tree
