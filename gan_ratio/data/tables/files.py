"""Files as rows of text, or as a frame where the format has types of its own."""

import csv
import zipfile
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.data.tables.options import TableOptions

MAX_COLUMNS = 2_000
MAX_UNPACKED_BYTES = 2 * 2**30

# Given every code page to choose from, the detector mistakes short Western text for others.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"the table has {columns:,} columns and the limit is {MAX_COLUMNS:,}; "
            "save fewer, or pass numbers as an array"
        )


def text_encoding(path: Path, options: TableOptions, notes: list[str]) -> str:
    if options.text_encoding:
        return options.text_encoding
    match = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None:
        raise InputError("this is not UTF-8, UTF-16 or Western Windows text; pass --text-encoding")
    if match.encoding == "cp1252":
        notes.append("Read the text as cp1252 (Western Windows); --text-encoding changes that.")
    return match.encoding


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            yield file.readline().removeprefix("\ufeff")
            for line in file:
                yield line.replace("\0", "")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"cannot read it as {encoding} ({error}); check --text-encoding") from None


def delimiter(path: Path, encoding: str, options: TableOptions) -> str:
    if options.delimiter is not None:
        given = "\t" if options.delimiter in ("tab", r"\t") else options.delimiter
        if len(given) != 1:
            raise InputError(f"--delimiter takes one character or 'tab', not {given!r}")
        return given
    lines, size = [], 0
    for line in _lines(path, encoding):
        lines.append(line.replace("\0", ""))
        if (size := size + len(line)) > 20_000:
            break
    suffix = path.suffix.lower()
    usual = "\t" if suffix == ".tsv" else ","
    candidates = list(",;\t|" + " " * (suffix == ".txt"))
    dialect = clevercsv.Detector().detect("".join(lines), delimiters=candidates)
    found = dialect.delimiter if dialect and dialect.delimiter else usual
    # Answers such as a;b;c in a narrow table outvote its commas, but are not in its header.
    if found not in lines[0] and usual in lines[0] and all(usual in line for line in lines[:5]):
        return usual
    return found


def text_rows(path: Path, encoding: str, delimiter: str) -> Iterator[list[str]]:
    lines = _lines(path, encoding)
    done = 0
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            done += 1
            yield row
    except csv.Error as error:
        raise InputError(
            f"row {done + 1} is malformed ({error}); check its quotes, or pass --delimiter"
        ) from None


def sheet_rows(path: Path, options: TableOptions, notes: list[str]) -> Iterator[list[str]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(item.file_size for item in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError("the workbook unpacks to over 2 GiB; save it as CSV or Parquet")
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if options.sheet is not None and options.sheet not in names:
                raise unknown("sheet", options.sheet, names)
            visible = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            wanted = [options.sheet] if options.sheet else visible
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
            sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
    except (zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"this is not a readable workbook ({error}); save it again") from None
    if sheet is None or not sheet.height:
        return
    if options.sheet is None and len(names) > 1:
        notes.append(f"Read the largest sheet, {sheet.name!r}; --sheet chooses another.")
    check_width(sheet.width)
    mark = "," if options.decimal == "comma" else "."
    for row in sheet.iter_rows():
        yield [_cell_text(cell, mark) for cell in row]


def _cell_text(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A number cell is never ambiguous, so it must not look like the text 1.234.
        return (text + "0" * (text[-4:-3] == "." and "e" not in text)).replace(".", mark)
    return str(cell)


def parquet_frame(path: Path) -> pd.DataFrame:
    try:
        with pq.ParquetFile(path) as file:
            check_width(len(names := file.schema_arrow.names))
            if len(set(names)) < len(names):
                raise InputError("two columns have the same name; rename one")
            table = file.read()
        frame = table.to_pandas()
    except (pa.ArrowException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"this is not a readable Parquet file ({cause}); save it again") from None
    for field in table.schema:
        # Without pandas' metadata, whole numbers with gaps arrive as floats.
        name = field.name
        if pa.types.is_integer(field.type) and name in frame and frame[name].dtype == "float64":
            frame[name] = pd.array(table[name].to_pylist(), dtype="Int64")
    return frame
