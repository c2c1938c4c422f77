"""A source as a checked frame: which columns stay, and as what."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.data.tables import convert
from gan_ratio.data.tables.columns import Column, Name, Schema, factorize, is_stand_in, kind_of
from gan_ratio.data.tables.entities import find_entities, is_code
from gan_ratio.data.tables.identifiers import IDENTIFIER, named_as_identifier, why_left_out
from gan_ratio.data.tables.options import TableOptions
from gan_ratio.data.tables.privacy import SEVERAL, protect
from gan_ratio.data.tables.sources import Source, open_source

MAX_CATEGORIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame
    schema: Schema
    names: list[str] | None = None
    notes: tuple[str, ...] = ()
    groups: np.ndarray | None = None


def load_table(
    source: Path | pd.DataFrame, options: TableOptions, label: str | None, like: Schema | None
) -> Table:
    notes: list[str] = []
    try:
        opened = open_source(source, options, like.source_names if like else (), notes)
        remarks = _Remarks(opened)
        if like is None:
            table = _read_new(opened, options, label, remarks)
        else:
            table = _read_like(opened, like, label, remarks)
    except (InputError, OSError) as error:
        if isinstance(source, pd.DataFrame):
            raise
        raise InputError(f"{source}: {getattr(error, 'strerror', None) or error}") from None
    if label is not None and (gaps := table.frame[table.schema.label].isna().sum()):
        raise InputError(f"the label {label!r} is missing in {gaps:,} row(s); fill it in")
    classes = next((c for c in table.schema.columns if c.name == table.schema.label), None)
    if classes and classes.stand_ins and len(classes.levels) == 1:
        raise InputError(
            f"the classes of {label!r} look personal, and the run would store them; "
            "name it in --keep to allow that, or choose another --label"
        )
    if not table.schema.modelled:
        raise InputError(
            "no column is left to learn from, without the label, identifiers and free text; "
            "name some in --keep, or pass --delimiter if the columns were not split"
        )
    return replace(table, notes=(*notes, *remarks.notes()), groups=_groups(opened, table))


def _groups(source: Source, table: Table) -> np.ndarray | None:
    group = table.schema.group
    if group is None or (name := _find(group, source.columns)) is None:
        return None
    series = table.frame[group] if group in table.frame else convert.as_labels(source, name)
    codes, keys = factorize(series)
    nobody = np.append(keys.isin(table.schema.fillers), True)[codes] | is_stand_in(series)
    if nobody.all():
        return None
    # A row that names no one is a group of its own, here and in any other table.
    alone = pd.util.hash_pandas_object(table.frame, index=True).to_numpy()
    return np.where(nobody, alone, pd.util.hash_array(keys.to_numpy())[codes]).view(np.int64)


class _Remarks:
    """What was said of each column, gathered so that one note covers many columns."""

    def __init__(self, source: Source) -> None:
        self.reader = source.reader
        self.columns: dict[str, list[Name]] = defaultdict(list)

    @contextmanager
    def about(self, name: Name) -> Iterator[None]:
        self.reader.remarks = []
        try:
            yield
        except InputError as error:
            raise InputError(f"column {name!r}: {error}") from None
        for remark in self.reader.remarks:
            self.columns[remark].append(name)

    def notes(self) -> list[str]:
        return [
            f"Column{'s' * (len(names) > 1)} {', '.join(map(repr, names))}: {remark}."
            for remark, names in self.columns.items()
        ]


def _find(name: Name, among: Iterable[Name]) -> Name | None:
    """The column of this name, or else the only one that differs just in case or padding."""
    near = [n for n in among if str(n).strip().casefold() == str(name).strip().casefold()]
    return next((n for n in near if str(n) == str(name)), near[0] if len(near) == 1 else None)


def _require(name: str, among: Iterable[Name]) -> Name:
    if (found := _find(name, among)) is None:
        raise unknown("column", name, among)
    return found


def _read_new(source: Source, options: TableOptions, label: str | None, remarks: _Remarks) -> Table:
    drop, keep, categorical = (
        {_require(name, source.columns) for name in names}
        for names in (options.drop, options.keep, options.categorical)
    )
    target = None if label is None else _require(label, source.columns)
    if target in drop:
        raise InputError(f"{label!r} is the label, so it cannot be in --drop")
    group = None if options.group is None else _require(options.group, source.columns)
    values, columns, identifiers = {}, [], []
    for name in source.columns:
        if name in drop or (name == group and name not in keep and name != target):
            why = "as asked" if name in drop else "as it says which rows belong together"
            remarks.columns[f"left out, {why}"].append(name)
            with suppress(InputError):  # it may still show whose each row is
                values[name] = convert.infer(source, name, categorical=True)
            continue
        with remarks.about(name):
            series = values[name] = convert.infer(source, name, name in categorical)
            kind = kind_of(series)
            if kind != "boolean" and (name in categorical or name == target):
                kind = "category"
            column = Column.of(name, series, kind)
            wanted = name in keep or name in categorical or name == target
            if not wanted and (reason := why_left_out(column, series)):
                source.reader.remarks = [f"left out as {reason}; --keep overrides that"]
                identifiers += [name] * (reason == IDENTIFIER)
                continue
            if len(column.levels) > MAX_CATEGORIES:
                raise InputError(
                    f"it has {len(column.levels):,} categories and the limit is "
                    f"{MAX_CATEGORIES:,}; group them, or name it in --drop"
                )
        columns.append(column)
    frame = pd.DataFrame({column.name: values[column.name] for column in columns})
    schema = Schema(tuple(columns), target, tuple(source.columns), tuple(identifiers), group)
    return Table(frame, _protected(schema, frame, values, keep, remarks) if columns else schema)


def _protected(
    schema: Schema,
    frame: pd.DataFrame,
    every: dict[Name, pd.Series],
    keep: set[Name],
    remarks: _Remarks,
) -> Schema:
    """`every` holds the columns that were left out too."""
    entities = find_entities(every, schema.group, keep)
    entities = [entity for entity in entities if entity.sure or entity.name != schema.label]
    columns = protect(list(schema.columns), frame, entities, keep)
    sure = [entity.name for entity in entities if entity.sure]
    found = [name for name in sure if name != schema.group and is_code(name, every[name])]
    group = next(iter(sure), None) if schema.group is None else schema.group
    if group is not None and group != schema.group:
        nobody = every[group][(entities[0].ids < 0) & ~is_stand_in(every[group])]
        schema = replace(schema, fillers=tuple(factorize(nobody)[1]))
        said = "seems to mark people or other entities, whose rows stay together (--group)"
        remarks.columns[said].append(group)
    if group is None:  # in samples, a column of stand-ins shows where a real table has entities
        made_up = (c.name for c in columns if c.stand_ins and is_stand_in(frame[c.name]).all())
        group = next(made_up, None)
    rule = f"values that fewer than {SEVERAL} records share"
    for column in columns:
        if column.stand_ins:
            which = rule if len(column.levels) > 1 else "all values may be personal, so they"
            remarks.columns[f"{which} get stand-ins; --keep gives the real ones"].append(
                column.name
            )
        elif column.shared is not None:
            remarks.columns[f"{rule} are blurred; --keep gives the real ones"].append(column.name)
    return replace(schema, columns=tuple(columns), group=group, entities=tuple(found))


def _read_like(source: Source, like: Schema, label: str | None, remarks: _Remarks) -> Table:
    target = like.label if label is None else _require(label, [c.name for c in like.columns])
    found = {column.name: _find(column.name, source.columns) for column in like.columns}
    if label is None and target is not None and found[target] is None:
        del found[target]
    if absent := [repr(name) for name, match in found.items() if match is None]:
        raise InputError(
            f"missing column{'s' * (len(absent) > 1)} {', '.join(absent)}; "
            "columns are matched by name, so add or rename them, or check --header-row"
        )
    values = {}
    for column in like.columns:
        if (name := found.get(column.name)) is not None:
            with remarks.about(name):
                values[column.name] = convert.conform(source, name, column)
    spare = [name for name in source.columns if name not in found.values()]
    new = [name for name in spare if _find(name, like.source_names) is None]
    if new:
        remarks.columns["left out, as the other table has no such column"] = new
    identifiers = [_find(name, spare) for name in like.identifiers]
    identifiers += [name for name in new if _names_rows(name, source.columns[name])]
    naming = next((name for name in identifiers if name is not None), None)
    columns = tuple(column for column in like.columns if column.name in values)
    schema = replace(like, columns=columns, label=target if target in values else None)
    names = None if naming is None else convert.as_text(source, naming)
    return Table(pd.DataFrame(values), schema, names)


def _names_rows(name: Name, series: pd.Series) -> bool:
    """Whether a column that the other table lacks is called an id and is one."""
    return named_as_identifier(name) and series.astype(str).is_unique
