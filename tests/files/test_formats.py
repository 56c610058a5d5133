"""What each format can hold, read as its writer meant it; and what other programs make of ours."""

import codecs
import datetime
import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from matplotlib import font_manager
from pyarrow import parquet
from python_calamine import CalamineWorkbook
from support.workbooks import ods_cell, ods_of
from typer.testing import CliRunner

from nearkin import AutoKNNClassifier, load
from nearkin.cli import app as command
from nearkin.files.read import delimited
from nearkin.files.read.formats import ReadOptions, read_table
from nearkin.files.read.headers import Expected
from nearkin.tables.dates import dates_in, times_in
from nearkin.tables.inference import read_column
from nearkin.tables.spelling import Spelling


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def table_of(content, names=(), **options):
    put("file", content)
    return read_table("file", ReadOptions(**options), [], Expected(names))


def cells_in(content, names=(), **options):
    table = table_of(content, names, **options)
    return {name: cells.to_pylist() for name, cells in zip(table.names, table.cells, strict=True)}


def nearkin(words, code=0):
    result = CliRunner().invoke(command.app, words.split(), catch_exceptions=False)
    assert result.exit_code == code, result.stderr
    return result


def sheet_of(fill):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        fill(book.add_worksheet())
    return stream.getvalue()


@pytest.mark.parametrize("rows", [4, 60, 5000])
@pytest.mark.parametrize("form", ["£{}.90", "{}.90 €", "{}.90 m²"])
def test_one_odd_character_in_western_text(form, rows):
    prices = [form.format(11 + n) for n in range(rows)]
    content = "price,kind\n" + "".join(f"{price},k{n % 2}\n" for n, price in enumerate(prices))
    table = table_of(content.encode("cp1252"))
    assert table.cells[0].to_pylist() == prices
    assert read_column(table, 0).values[0] == 11.9


def test_other_encodings():
    japanese = "都市,価格\n" + "東京,1\nさいたま,2\n大阪,3\n" * 9
    assert cells_in(japanese.encode("cp932"))["都市"][:2] == ["東京", "さいたま"]
    assert cells_in("n,k\n1,щи\n".encode("cp1251"), encoding="cp1251")["k"] == ["щи"]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("genres,kind\n" + "Action|Drama|War,apple\n" * 30, "Action|Drama|War"),
        ("genres,kind\n" + "a;b;c,apple\nd;e,pear\n" * 9, "a;b;c"),
        ("place;n\n" + "Leeds, UK, Europe;1\n" * 30, "Leeds, UK, Europe"),
        ("size, cm;kind\n" + "1,5;apple\n" * 30, "1,5"),
        ("note\tn\n" + "a,b;c|d\t1\n" * 3, "a,b;c|d"),
        ('note,n\r\n"one\r\ntwo",1\r\nthree,2\r\n', "one\r\ntwo"),
        ('note,n\n"two\nlines" ,1\nthree,2\n', "two\nlines"),
        ("note,n\n" + "x" * 200_000 + ",1\ny,2\n", "x" * 200_000),
    ],
    ids=range(8),
)
def test_separators_and_line_ends_inside_cells(content, first):
    assert [cells[0] for cells in cells_in(content).values()][:-1] == [first]


def test_joined_files():
    part = "\ufeffc,k\nred,a\nred,a\nblue,b\nblue,b\n"
    for other in (part, part.replace("c,k", "C, K")):
        assert cells_in(part + other)["k"] == list("aabb" * 2)
    with pytest.raises(ValueError, match=r"line 4.*another order"):
        table_of("size,kind\n1,a\n2,b\nkind,size\na,1\n")
    assert cells_in("0,1\n1,1\n0,1\n1,0\n", header=True)["0"] == ["1", "0", "1"]


def test_a_blank_line_in_a_lone_column_is_an_empty_row():
    assert cells_in("x\n1\n\n2\n\n\n", keeps_empty_rows=True)["x"] == ["1", "", "2"]
    assert cells_in("x\r\r\n1\r\r\n2\r\r\n", keeps_empty_rows=True)["x"] == ["1", "2"]


@pytest.mark.parametrize("value", [0, "", 12])
def test_a_formula_must_have_been_worked_out(value):
    def fill(sheet):
        sheet.write_column("A1", ["x", 1]), sheet.write_column("B1", ["y", 1, 2])
        sheet.write_formula("A3", "=12*1", value=value)

    if value:
        assert cells_in(sheet_of(fill))["x"] == ["1", "12"]
        return
    with pytest.raises(ValueError, match=r"cell A3: a formula.*open the file.*save it"):
        read_column(table_of(sheet_of(fill)), 0)
    assert read_column(table_of(sheet_of(fill)), 1).values.tolist() == [1, 2]


def test_a_formula_of_opendocument_too():
    formula = '<table:table-cell table:formula="of:=1*1"/>'
    table = table_of(ods_of([map(ods_cell, "xy"), map(ods_cell, [1.0, 2.0]), [formula] * 2]))
    with pytest.raises(ValueError, match="cell B3: a formula"):
        read_column(table, 1)


def test_formulas_on_another_sheet_do_not_matter():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        book.add_worksheet("Sums").write("A1", "=1+1")
        data = book.add_worksheet("Data")
        data.write_row("A1", "xy"), data.write_row("A2", [1, 2])
    assert cells_in(stream.getvalue()) == {"x": ["1"], "y": ["2"]}


def test_names_that_repeat_under_groups_take_the_groups_names():
    def fill(sheet):
        sheet.write("A1", "Sales by shop")
        (
            sheet.write("A3", "shop"),
            sheet.merge_range("B3:C3", 2023),
            sheet.merge_range("D3:E3", 2024),
        )
        sheet.write_row("B4", ["units", "price", "units", "staff"])
        for line in range(4, 9):
            sheet.write_row(line, 0, [f"s{line}", 1, 2, 3, 4])

    for names in ((), ["staff"], ["2024 units"]):
        table = table_of(sheet_of(fill), names)
        assert (table.names, len(table)) == (
            ["shop", "2023 units", "price", "2024 units", "staff"],
            5,
        )


def test_merged_cells_of_opendocument():
    merged, covered = ods_cell("a", 'table:number-rows-spanned="2"'), "<table:covered-table-cell/>"
    rows = [map(ods_cell, "xk"), [ods_cell(1.0), merged], [ods_cell(2.0), covered]]
    assert cells_in(ods_of(rows)) == {"x": ["1", "2"], "k": ["a", "a"]}


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("18 Sept 2023", "2023-09-18"),
        ("Sept. 18th, 2023", "2023-09-18"),
        ("Monday, 18 September 2023", "2023-09-18"),
        ("18-SEP-23", "2023-09-18"),
        ("18/9/69", "1969-09-18"),
        ("2023/9/18 1:05 p.m.", "2023-09-18 13:05"),
        ("2023-09-18 10:00 UTC", "2023-09-18 10:00"),
        ("2023-09-18 10:00 EDT", "2023-09-18 14:00"),
        ("2023-09-18T10:00:00.123456789-00:30", "2023-09-18 10:30:00.123457"),
        ("09/18/2023 12:00:01.5 AM", "2023-09-18 00:00:01.5"),
        ("Mon Sep 18 10:00:00 2023", "2023-09-18 10:00"),
        ("Sep 2023", "2023-09-15"),
        ("29 Feb 2024", "2024-02-29"),
        ("29 Feb 2023", "NaT"),
        ("18 Marble 2023", "NaT"),
        ("18/09/2023 25:00", "NaT"),
    ],
)
def test_dates(text, meant):
    expected = (np.datetime64(meant, "us") - np.datetime64("1970")) / np.timedelta64(1, "D")
    (found,) = dates_in(pa.array([text]), Spelling()).values
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_times_of_day():
    found = times_in(pa.array(["6:00 PM", "12:00 am", "06.00.00", "12:00:00.0", "13:00 pm", "x"]))
    np.testing.assert_array_equal(found, [0.75, 0, 0.25, 0.5, np.nan, np.nan])


@pytest.mark.parametrize(("known", "meant"), [("15/{}/2022", "late"), ("{}/15/2022", "early")])
def test_new_dates_are_in_the_order_of_the_known_ones(known, meant, monkeypatch):
    rows = [f"{known.format(month)},{'early' if month < 7 else 'late'}\n" for month in range(1, 13)]
    put("train", "day,when\n" + "".join(rows)), put("new", "day\n02/11/2022\n")
    nearkin("fit train -t when -k 1 -o model")
    assert nearkin("predict model new").stdout.splitlines()[1] == f"02/11/2022,{meant},1,"
    monkeypatch.setattr(delimited, "_BLOCK", 100)
    other_way = "/".join([*known.format(1).split("/")[1::-1], "2022"])
    put("new", "day\n" + "02/11/2022\n" * 900 + f"{other_way}\n")
    assert "line 902" in nearkin("predict model new -o out.csv", 1).stderr


def test_dotted_dates_too_are_in_the_order_of_the_known_ones():
    put("train", "day,when\n01.15.2022,early\n02.15.2022,early\n11.20.2022,late\n")
    put("new", "day\n11.02.2022\n")
    assert nearkin("predict train new -t when -k 1").stdout.endswith(",late,1,\n")
    put("new", "day\n11.02.2022\n13.02.2022\n")
    assert "as dmy, since some cannot be mdy" in nearkin("predict train new -t when -k 1").stderr


def test_timestamps_from_spark():
    far = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    parquet.write_table(pa.table({"t": far}), "t", use_deprecated_int96_timestamps=True)
    assert cells_in(Path("t").read_bytes())["t"] == far


PERIODS = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min", "s"]
READ_WITHOUT_PANDAS = """
import json, sys
class Absent:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ImportError
sys.meta_path.insert(0, Absent())
from nearkin.files.read.formats import ReadOptions, read_table
table = read_table("file", ReadOptions(), [])
print(json.dumps([cells.to_pylist() for cells in table.cells], default=str))
"""


def test_periods_are_their_first_moments():
    moments = pd.Series(pd.to_datetime(["2023-09-18 10:20:30", None, "1950-02-01 00:00:00"]))
    frame = pd.DataFrame({each: moments.dt.to_period(each) for each in PERIODS})
    expected = [frame[each].dt.start_time.tolist() for each in PERIODS]
    here = list(cells_in(frame.to_parquet()).values())
    apart = json.loads(subprocess.check_output([sys.executable, "-c", READ_WITHOUT_PANDAS]))
    for found in (here, apart):
        assert [pd.to_datetime(cells).tolist() for cells in found] == expected


def test_a_row_with_views_can_be_explained():
    views = pa.array(["a", "a", "b", "b"], pa.string_view())
    nested = pa.array([["p"], ["q"], [], None], pa.list_(pa.string_view()))
    parquet.write_table(pa.table({"x": [1, 2, 8, 9], "tags": nested, "kind": views}), "t")
    assert nearkin("explain t -t kind -k 1 --row 3").stdout.endswith(": b\n")


@pytest.mark.parametrize(
    ("document", "shape"),
    [
        ({"a": {"p": 1, "q": 2}, "b": {"p": 3, "q": 4}}, "either rows or columns"),
        ({"train": [{"x": 1}], "test": [{"x": 2}]}, r"several lists.*'train', 'test'"),
        ({"x": [1, 2], "y": [1]}, "lengths differ"),
        ({"columns": ["x", "y"], "data": [[1]]}, "not rows of its 2"),
        ([{"x": 1}, [2]], "line 2: give one JSON object"),
        ([], "is empty"),
    ],
)
def test_json_of_no_certain_shape(document, shape):
    with pytest.raises(ValueError, match=shape):
        table_of(json.dumps(document))


@pytest.mark.parametrize(
    "document",
    [
        {"data": {"x": [1, 9], "y": [2, 3]}},
        {"x": [1, 9], "y": [2, 3], "name": "a run"},
        {"columns": ["x", "y"], "rows": [[1, 2], [9, 3]]},
    ],
)
def test_json_columns_among_other_things(document):
    assert cells_in(json.dumps(document), ["x", "y"]) == {"x": ["1", "9"], "y": ["2", "3"]}


def test_nested_json_stays_as_it_was():
    nested = '{"a": [1.50, "é", null]}'
    assert cells_in(f'[{{"x": {nested}}}]') == {"x": [nested]}


def test_json_keyed_by_names():
    rows = {"Ann": {"x": 1, "y": 2}, "Bo": {"x": 3, "y": 4}}
    expected = {"unnamed 1": ["Ann", "Bo"], "x": ["1", "3"], "y": ["2", "4"]}
    assert cells_in(json.dumps(rows), ["y"]) == expected
    assert cells_in(pd.DataFrame(rows).T.to_json(), ["y"]) == expected


def test_arff():
    table = table_of(
        "% About\n@relation r\n@attribute 'a 5% part' real % first\n@attribute code string\n"
        "@attribute day date \"MM/dd/yy 'at' HH:mm\"\n@attribute kind {'x\\ty','50%'}\n@data\n"
        "1,007,'02/11/22 at 10:30','x\\ty' % it's, a comment\n2,7,?,'50%'% another\n"
    )
    columns = [read_column(table, place) for place in range(4)]
    assert {column.name: column.shown(slice(None)) for column in columns} == {
        "a 5% part": [1, 2],
        "code": ["007", "7"],
        "day": ["2022-02-11 10:30:00", None],
        "kind": ["x\ty", "50%"],
    }
    zoned = "@relation r\n@attribute t date 'yyyy-MM-dd HH z'\n@data\n'2020-01-02 10 PST'\n"
    assert read_column(table_of(zoned), 0).shown([0]) == ["2020-01-02 18:00:00"]
    with pytest.raises(ValueError, match="line 4: '2022' is not a date in the format 'dd-MM'"):
        table_of("@relation r\n@attribute day date dd-MM\n@data\n2022\n")


VECTORS = np.random.default_rng(0).normal(size=(30, 4))


@pytest.mark.parametrize(
    "column",
    [
        VECTORS.tolist(),
        list(map(tuple, VECTORS)),
        VECTORS.astype(int).tolist(),
        list(map(str, VECTORS)),
        [str(list(row)) for row in VECTORS],
        [" ".join(map(str, row)) for row in VECTORS],
    ],
    ids=["lists", "tuples", "whole numbers", "text", "NumPy's text", "bare"],
)
def test_a_column_of_vectors_is_read_as_one(column):
    frame = pd.DataFrame({"e": column, "x": VECTORS[:, 0], "y": VECTORS[:, 1] > 0})
    assert AutoKNNClassifier(3).fit(frame, "y").column_kinds_ == {"e": "vector", "x": "number"}
    assert list(AutoKNNClassifier(3, drop="e").fit(frame, "y").column_weights_) == ["x"]
    for content in (frame.to_parquet(), frame.to_json(orient="records"), frame.to_csv(index=False)):
        put("train", content)
        nearkin("fit train -t y -o model")
        assert load("model").column_kinds_ == {"e": "vector", "x": "number"}


def test_typed_dates_are_dates_in_a_workbook():
    put("train", "x,y\n0,a\n1,a\n9,b\n")
    put("new", "x,day,named,version\n1,23/05/2024,3 Sept 2023,1.2.10\n1,01/02/2024,,1.13.10\n")
    nearkin("predict train new -t y -o out.xlsx")
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert [row[1:4] for row in sheet.to_python()[1:]] == [
        [datetime.date(2024, 5, 23), datetime.date(2023, 9, 3), "1.2.10"],
        [datetime.date(2024, 2, 1), "", "1.13.10"],
    ]


@pytest.mark.parametrize(
    ("note", "options", "marked"), [("é", "", True), ("e", "", False), ("é", "--raw", False)]
)
def test_a_csv_with_accents_is_marked_for_excel(note, options, marked):
    put("train", "x,y\n0,a\n1,a\n9,b\n"), put("new", f"x,note\n1,{note}\n")
    nearkin(f"predict train new -t y -k 1 -o out.csv {options}")
    expected = (
        codecs.BOM_UTF8 * marked + f"x,note,prediction,confidence,doubt\n1,{note},a,1,\n".encode()
    )
    assert Path("out.csv").read_bytes() == expected


def test_letters_that_no_font_has_are_told_of(monkeypatch):
    own = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    put("train", "x,y\n0,猫\n1,猫\n9,犬\n")
    told = nearkin("explain train -t y -k 1 x=2 --plot why.png").stderr
    assert "No installed font has 犬猫, so why.png" in told
    assert "font" not in nearkin("explain train -t y -k 1 x=2 --plot why.svg").stderr


def test_another_font_stands_in_for_a_letter():
    model = AutoKNNClassifier(1).fit({"x": [0, 1, 9]}, ["の", "の", "b"])  # STIX has this one.
    figure = model.explain({"x": 2}).plot().figure
    figure.savefig(io.BytesIO(), format="png")  # A missing glyph would warn, which is an error.
    assert len(figure.axes[0].get_legend().get_texts()[0].get_fontfamily()) == 2


def test_windows_word_for_a_closed_pipe(monkeypatch):
    invalid = OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    for platform, closed in [("linux", False), ("win32", True)]:
        monkeypatch.setattr(sys, "platform", platform)
        assert command._is_closed_pipe(invalid) is closed
