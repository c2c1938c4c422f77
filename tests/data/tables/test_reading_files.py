import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from gan_ratio.core.errors import InputError
from gan_ratio.data.tables import files
from gan_ratio.data.tables.options import TableOptions
from gan_ratio.data.tables.reader import read_table

CLEAN = """city,zip,price,count,day,ok
Zürich,01234,1234.5,3,2024-01-15,true
Köln,04321,12.25,1200,2024-02-03,false
Zürich,01234,-7.75,5,2024-03-28,true
São Paulo,99999,0.5,,2024-11-05,false
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "city": ["Zürich", "Köln", "Zürich", "São Paulo"],
        "zip": ["01234", "04321", "01234", "99999"],
        "price": [1234.5, 12.25, -7.75, 0.5],
        "count": pd.array([3, 1200, 5, None], dtype="Int64"),
        "day": pd.to_datetime(["2024-01-15", "2024-02-03", "2024-03-28", "2024-11-05"]).as_unit(
            "us"
        ),
        "ok": [True, False, True, False],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, like=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, TableOptions(**options), None, like)

    return read


def with_dates(spelling):
    text = CLEAN
    for day in EXPECTED["day"]:
        text = text.replace(f"{day:%Y-%m-%d}", day.strftime(spelling))
    return text


SAME = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,,,,\n,,,,,\n" + CLEAN,
    "group names": "Where,,What,,,\n" + CLEAN,
    "units": HEADER + ",,EUR,-,,\n" + "".join(ROWS),
    "blank rows": HEADER + ROWS[0] + "\n,,,,,\n  \n" + "".join(ROWS[1:]) + "\n\n",
    "total and remark": CLEAN + "Total,,1239.5,1208,,\n\nSource: us\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308", 1),
    "accountant's minus": CLEAN.replace("-7.75", "(7.75)"),
    "missing word": CLEAN.replace("0.5,,", "0.5,n/a,"),
    "day first": with_dates("%d.%m.%Y"),
    "month first": with_dates("%m/%d/%y"),
    "month names": with_dates("%d %b %Y"),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(read, name):
    pd.testing.assert_frame_equal(read(SAME[name]).values, EXPECTED)


def test_no_header(read):
    data = read("".join(ROWS))
    assert data.values.columns[0] == "column_1"
    assert data.values["column_3"].tolist() == EXPECTED["price"].tolist()
    assert "--header-row" in data.notes[0]
    pd.testing.assert_frame_equal(read("".join(ROWS), like=read(CLEAN)).values, EXPECTED)


def test_numbers_as_column_names(read):
    assert list(read("0,1\n0.5,1.5\n2.5,3.5\n").values) == ["0", "1"]
    assert len(read("10,20\n0.5,1.5\n2.5,3.5\n")) == 3
    assert list(read("10,20\n0.5,1.5\n2.5,3.5\n", header_row=1).values) == ["10", "20"]


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("x,y\n1,a\n2,a\noops,a\n", "row 4 has 'oops'.*--missing", {"missing": ("oops",)}, 1),
        ("x,y\n1,a\n2,a\n3+,a\n", "--categorical", {"categorical": ("x",)}, "1"),
        ("x,y\n1.5,a\ninf,a\n", "row 3 has 'inf'", {"missing": ("inf",)}, 1.5),
        ("x;y\n1.234;a\n5;a\n", "'1.234'.*--decimal", {"decimal": "comma"}, 1234),
        ('x,y\n"1,234",a\n5,a\n', "'1,234'.*--decimal", {"decimal": "comma"}, 1.234),
        ("x\n1,5\n2,25\n", "--delimiter", {"delimiter": "tab"}, 1.5),
        (
            "x,y\n01/02/2024,a\n03/04/2024,a\n",
            "'01/02/2024'.*--date-order",
            {"date_order": "dmy"},
            pd.Timestamp("2024-02-01"),
        ),
    ],
)
def test_the_message_names_the_flag_that_settles_it(read, text, message, options, expected):
    with pytest.raises(InputError, match=message):
        read(text)
    assert read(text, **options).values["x"][0] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN + "Köln,04321,1\n", "row 6 has 3 cells"),
        (CLEAN + '"Köln,04321\n', "row 6 is malformed"),
        ("a,a\n1,2\n", "2 columns are named 'a'"),
        (CLEAN.replace("2024-02-03", "2024-13-03"), "row 3 has '2024-13-03' among dates"),
        (bytes(range(256)) * 4, "--text-encoding"),
        (",".join(["1"] * 2001), "limit is 2,000"),
    ],
    ids=range(8),
)
def test_bad_files_get_one_line(read, content, message):
    with pytest.raises(InputError, match=message) as error:
        read(content)
    assert "\n" not in str(error.value)


def test_other_code_pages_by_flag(read):
    text = ("x,y\n" + "Щит,1\n" * 2).encode("cp1251")
    assert read(text, text_encoding="cp1251").values["x"][0] == "Щит"
    with pytest.raises(InputError, match="--text-encoding"):
        read(text, text_encoding="utf-8")


def test_semicolons_inside_cells(read):
    assert read("w,n\n" + "a;b;c;d,1\nx;y;z;w,2\n" * 20).values.iloc[0].tolist() == ["a;b;c;d", 1]


def test_na_is_a_label_among_labels(read):
    values = read("country,x\nNA,1.5\nDE,NA\nNA,2\n,3\n").values
    assert values["country"].tolist()[:3] == ["NA", "DE", "NA"]
    assert values.isna().sum().tolist() == [1, 1]


def test_units_are_dropped_openly(read):
    data = read('x,term\n"$1,200.50",36 months\n-$3.25,36 months\n')
    assert data.values.to_dict("list") == {"x": [1200.5, -3.25], "term": ["36 months"] * 2}
    assert "'$'" in data.notes[0]


def test_a_file_longer_than_a_chunk(read, monkeypatch):
    monkeypatch.setattr("gan_ratio.data.tables.layout._CHUNK_CELLS", 1)
    data = read("g,x\n" + "".join(f"a,{i}.5\n" for i in range(100)) + "Total,5000\n")
    assert data.values["x"].tolist() == [i + 0.5 for i in range(100)]


def test_workbooks(tmp_path, monkeypatch):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("cover").write("A1", "Exported today")
        book.add_worksheet("typed").write_column("A1", ["x", "1,5", "1.200,25"])
        sheet = book.add_worksheet("sales")
        sheet.write("B2", "Sales report")
        sheet.write_row("B4", list(EXPECTED))
        for i, row in enumerate(EXPECTED.astype(object).to_numpy().tolist()):
            sheet.write_row(4 + i, 1, [None if pd.isna(cell) else cell for cell in row])
        book.add_worksheet("other").write_column("A1", ["x", 1.234, 2])
    data = read_table(path, TableOptions())
    pd.testing.assert_frame_equal(data.values, EXPECTED)
    assert "'sales'" in data.notes[0]
    assert "above row 4" in " ".join(data.notes)
    assert read_table(path, TableOptions(sheet="other")).values["x"].tolist() == [1.234, 2]
    assert read_table(path, TableOptions(sheet="typed")).values["x"].tolist() == [1.5, 1200.25]
    with pytest.raises(InputError, match="did you mean 'sales'"):
        read_table(path, TableOptions(sheet="sale"))
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to over"):
        read_table(path, TableOptions())


def test_parquet_from_other_programs(tmp_path):
    day = datetime.date(2024, 1, 15)
    pq.write_table(pa.table({"n": [1, None, 1], "day": [day, None, day]}), tmp_path / "t.parquet")
    data = read_table(tmp_path / "t.parquet", TableOptions())
    assert [column.kind for column in data.schema.columns] == ["whole number", "date"]


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_damaged_files(tmp_path, suffix):
    (path := tmp_path / f"t{suffix}").write_text(CLEAN)
    with pytest.raises(InputError, match="not a readable"):
        read_table(path, TableOptions())
