"""The table inside a grid of text: without the titles above it and the totals below."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables import dates, numbers
from gan_ratio.data.tables.cells import MISSING_WORDS, NO_VALUE, tidy
from gan_ratio.data.tables.columns import Name
from gan_ratio.data.tables.files import check_width

Row = tuple[int, list[str]]  # its number, counted from 1, and its cells

_PREVIEW = 60
_FOOTER = 10
_CHUNK_CELLS = 200_000
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)


def find_table(
    grid: Iterable[list[str]], header_row: int | None, known: Sequence[Name], notes: list[str]
) -> tuple[list[str] | None, pd.DataFrame]:
    """The header if there is one, and the cells below it indexed by row number."""
    rows = _filled_rows(grid, notes)
    head = list(islice(rows, _PREVIEW + (header_row or 0)))
    if not head:
        raise InputError("the file is empty")
    check_width(max(len(cells) for _, cells in head))
    if header_row is None:
        start, has_header = _find_header(head, {str(name) for name in known})
        if start:
            notes.append(f"Passed over the text above row {head[start][0]} (--header-row).")
        if not has_header:
            notes.append("Found no header; if there is one, pass --header-row.")
    elif header_row == 0:
        start, has_header = 0, False
    elif header_row in (row_numbers := [number for number, _ in head]):
        start, has_header = row_numbers.index(header_row), True
    else:
        raise InputError(f"row {header_row} is empty, so it cannot be the --header-row")
    first = head[start][1]
    head = head[start + has_header :]
    if has_header and _starts_with_units(head):
        notes.append(f"Left out row {head.pop(0)[0]}, which holds units and no values.")
    body = _without_footer(chain(head, rows), len(first), notes)
    return first if has_header else None, _collect(body, first)


def _filled_rows(grid: Iterable[list[str]], notes: list[str]) -> Iterator[Row]:
    last = gaps = 0
    single = True
    for number, cells in enumerate(grid, 1):
        single = single and len(cells) <= 1
        # In a table of one column, an empty cell is a missing value.
        if "".join(cells).strip() or (single and last and cells == [""]):
            gaps += number - last - 1 if last else 0
            last = number
            yield number, cells
    if gaps:
        notes.append(f"Passed over {gaps:,} blank row{'s' * (gaps > 1)}.")


def _classify(rows: list[Row]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's text, whether it is a number or date, and whether it is a word or name."""
    width = max(len(cells) for _, cells in rows)
    flat = tidy(pd.Series([c for _, cells in rows for c in cells + [""] * (width - len(cells))]))
    value = (numbers.is_number(numbers.plain(flat)) | dates.is_date(flat)).to_numpy(dtype=bool)
    word = ~flat.str.fullmatch(f"(?:{MISSING_WORDS})?").to_numpy(dtype=bool) & ~value
    return (
        flat.to_numpy(dtype=object).reshape(-1, width),
        value.reshape(-1, width),
        word.reshape(-1, width),
    )


def _starts_with_units(rows: list[Row]) -> bool:
    """Whether the first row has no values, and text only above columns of them."""
    if len(rows) < 2 or len(rows[0][1]) < 2 or NO_VALUE in rows[0][1]:
        return False
    text, value, word = _classify(rows)
    typed = value[1:].sum(axis=0) > word[1:].sum(axis=0)
    return not value[0].any() and bool(typed[text[0] != ""].all())


def _find_header(head: list[Row], known: set[str]) -> tuple[int, bool]:
    """Where in `head` the table starts, and whether that row is a header."""
    text, value, word = _classify(head)
    filled = text != ""
    for i, row in enumerate(text):
        if len(known.intersection(row)) > len(known) / 2:
            return i, True

    used = filled[len(head) // 2 :].mean(axis=0) >= 0.5
    if used.sum() > 1:
        used[0] = False  # an index column often has no name
    share = filled[:, used].mean(axis=1) if used.any() else np.ones(len(head))
    start = int(np.argmax(share == 1))
    if value[start].any():
        start = int(np.argmax(share > 0.5))

    first, below = text[start], slice(start + 1, None)
    typed = value[below].sum(axis=0) > word[below].sum(axis=0)
    if (typed & word[start]).any():
        return start, True
    recurs = (text[below] == first).any(axis=0)[filled[start]].all()
    has_header = not recurs and (not value[start].any() or _counts_up(first[value[start]]))
    if start == 1 and not has_header and len(head[0][1]) == 1 and head[1][0] == head[0][0] + 1:
        raise InputError(
            f"{head[0][1][0][:40]!r} could be a title or the name of the only column; "
            "delete the title, or pass --delimiter tab if there is one column"
        )
    return start, has_header


def _counts_up(texts: np.ndarray) -> bool:
    """Columns named 0, 1, 2, as pandas does it, or by year."""
    if len(texts) < 2 or not all(text.isdecimal() for text in texts):
        return False
    names = [int(text) for text in texts]
    return (names[0] == 0 or 1900 <= names[0] <= 2100) and all(
        b == a + 1 for a, b in pairwise(names)
    )


def _without_footer(rows: Iterator[Row], width: int, notes: list[str]) -> Iterator[list[Row]]:
    """The rows in chunks, so that few cells are Python objects at any time."""
    size = max(_CHUNK_CELLS // width, 2 * _FOOTER)
    chunk = list(islice(rows, size))
    while more := list(islice(rows, size)):
        yield chunk[:-_FOOTER]
        chunk = chunk[-_FOOTER:] + more
    while len(chunk) > 1 and width > 1:
        number, cells = chunk[-1]
        place, text = next((i, cell.strip()) for i, cell in enumerate(cells) if cell.strip())
        apart = len(cells) == 1 or number > chunk[-2][0] + 1
        remark = apart and place == 0 and not "".join(cells[1:]).strip()
        total = _TOTAL.fullmatch(text) and all(text not in other for _, other in chunk[:-1])
        if not (remark or total):
            break
        notes.append(f"Left out row {number} ({text[:40]!r}), a total or remark below the table.")
        chunk.pop()
    yield chunk


def _collect(chunks: Iterator[list[Row]], first: list[str]) -> pd.DataFrame:
    width = len(first)
    needed = max(i for i, cell in enumerate(first, 1) if cell.strip())
    parts: list[list[pa.Array]] = [[] for _ in range(width)]
    row_numbers = []
    for chunk in chunks:
        for number, cells in chunk:
            if len(cells) == width:
                continue
            if len(cells) < needed or "".join(cells[width:]).strip():
                raise InputError(
                    f"row {number} has {len(cells)} cells where the table has {width} columns; "
                    "correct it, or pass --delimiter or --header-row"
                )
            cells[:] = (cells + [""] * width)[:width]
        row_numbers.append(np.array([number for number, _ in chunk], dtype=np.int64))
        for i, part in enumerate(parts):
            part.append(pa.array([cells[i] for _, cells in chunk], pa.large_string()))
    columns = [pa.chunked_array(part) for part in parts]
    frame = pd.DataFrame({i: pd.arrays.ArrowStringArray(c) for i, c in enumerate(columns)})
    return frame.set_axis(np.concatenate(row_numbers))
