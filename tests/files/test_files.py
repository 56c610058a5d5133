"""Files as people save them give the clean file's answers, and output stays text."""

import csv
import datetime
import functools
import gzip
import io
import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet
from python_calamine import CalamineWorkbook
from support.tables import customers
from support.workbooks import ods_cell, ods_of
from typer.testing import CliRunner

from nearkin.cli.app import app
from nearkin.files.read import delimited, grids
from nearkin.files.read.formats import ReadOptions, read_parts, read_table

FRAME, CLASSES, _ = customers(60)
TRAIN, NEW = FRAME.assign(plan=CLASSES), customers(40, 1)[0]


def text(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def spelt(column, form, **options):
    return lambda frame: text(frame.assign(**{column: frame[column].map(form)}), **options)


def workbook(frame, above=(), below=(), left=0):
    rows = [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("Cover").write(0, 0, "Customers")
        sheet = book.add_worksheet("Data")
        for line, row in enumerate([*above, *rows, *below]):
            sheet.write_row(line, left, row)
    return stream.getvalue()


def grouped_workbook(frame):
    """Two columns share a merged heading, and each of the others is merged over both rows."""
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.merge_range(0, 2, 0, 3, "Money")
        for place, name in enumerate(frame):
            if place in (2, 3):
                sheet.write(1, place, name)
            else:
                sheet.merge_range(0, place, 1, place, name)
        for line, row in enumerate(rows, 2):
            sheet.write_row(line, 0, row)
    return stream.getvalue()


def ods(frame):
    return ods_of(map(ods_cell, row) for row in csv.reader(io.StringIO(text(frame))))


def parquet_with_views(frame):
    table = pa.Table.from_pandas(frame)
    table = table.set_column(0, "city", table["city"].cast(pa.string_view()))
    parquet.write_table(table, stream := io.BytesIO())
    return stream.getvalue()


def shuffled_json_columns(frame):
    columns = json.loads(frame.to_json(date_format="iso"))
    return json.dumps(columns | {"income": dict(reversed(columns["income"].items()))})


def arff(frame):
    others = {"city": "{a,b}", "plan": "{a,b}", "active": "string", "joined": "date yyyy-MM-dd"}
    kinds = {name: others.get(name, "numeric") for name in frame}
    head = "".join(f"@ATTRIBUTE '{name}' {kind}\n" for name, kind in kinds.items())
    body = text(frame, header=False, na_rep="?", quotechar="'", quoting=csv.QUOTE_NONNUMERIC)
    return f"% Customers\n\n@relation c\n{head}@data\n{body}"


def below_header(line):
    return lambda frame: text(frame).replace("\n", f"\n{line(frame)}\n", 1)


FORMS = {
    "semicolons and decimal commas": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "tabs in UTF-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "bars with a BOM": lambda f: text(f, sep="|").encode("utf-8-sig"),
    "Windows": lambda f: text(f, lineterminator="\r\n").encode("cp1252"),
    "old Mac line ends": lambda f: text(f, lineterminator="\r"),
    "a stated separator": lambda f: "sep=;\n" + text(f, sep=";"),
    "aligned by spaces": lambda f: text(f, sep=" ", na_rep="NA").replace(" 20", "   20"),
    "gzip": lambda f: gzip.compress(text(f).encode()),
    "no header": lambda f: text(f, header=False),
    "no last line end": lambda f: text(f).rstrip(),
    "a title and notes": lambda f: (
        f'Customers, 2024\n"By: me,\nand you"\n\n{text(f)}\nSource: a survey\n'
    ),
    "a code fence": lambda f: f"```\n{text(f)}```\n",
    "a total": lambda f: text(f) + "Total,,99,12.5" + "," * (f.shape[1] - 4) + "\n",
    "units": below_header(lambda f: ",,EUR,EUR,,years" + "," * (f.shape[1] - 6)),
    "dashes for units": below_header(lambda f: ",,-,-,,-" + "," * (f.shape[1] - 6)),
    "two files end to end": lambda f: text(f[:9]) + text(f[9:]),
    "empty rows and columns": lambda f: "".join(
        f",{line},,\n,,,\n\n" for line in text(f).splitlines()
    ),
    "last empty cells left out": lambda f: re.sub(",+\n", "\n", text(f)),
    "an index": lambda f: text(f.set_axis(range(900, 900 + 7 * len(f), 7)), index=True),
    "R's row names": lambda f: text(f, index=True, index_label=False),
    "stray spaces": lambda f: text(f).replace(",", " , "),
    "spaces before quotes": lambda f: text(f, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "question marks": lambda f: text(f, na_rep="?"),
    "other case and order": lambda f: text(f[f.columns[::-1]].rename(columns=str.upper)),
    "thousands": spelt("income", "{:,}".format),
    "thousands in German": spelt(
        "income", lambda n: f"{n:,}".replace(",", "."), sep=";", decimal=","
    ),
    "thousands in French": spelt("income", lambda n: f"{n:,}".replace(",", "\u202f")),
    "accounts": spelt("balance", lambda n: f"${n:,.2f}" if n > 0 else f"(${-n:,.2f})"),
    "days first": lambda f: text(f, date_format="%d/%m/%Y"),
    "months first": lambda f: text(f, date_format="%m/%d/%y %I:%M %p"),
    "named months": lambda f: text(f, date_format="%B %d, %Y"),
    "a spreadsheet's day numbers": spelt(
        "joined", lambda day: (day - pd.Timestamp("1899-12-30")).days
    ),
    "yes and no": spelt("active", {True: "Yes", False: "No"}),
    "a slip in a label": lambda f: text(f).replace("gold", "GOLD.", 1).replace("ü", "u\u0308", 1),
    "a workbook": workbook,
    "a workbook with notes": lambda f: workbook(
        f, [["Some"], list("wordy"), []], [["and"], ["", "more words"]], 1
    ),
    "Parquet": lambda f: f.to_parquet(),
    "JSON Lines": lambda f: f.to_json(orient="records", lines=True, date_format="iso"),
    "a JSON list": lambda f: f.to_json(orient="records", date_format="iso", indent=1),
    "ARFF": arff,
    "joined with their marks": lambda f: "".join(
        "\ufeff" + text(part, quoting=csv.QUOTE_ALL) for part in (f[:9], f[9:])
    ),
    "pounds on Windows": lambda f: spelt("income", "£{}.00".format)(f).encode("cp1252"),
    "Sept": spelt("joined", lambda day: f"{day.day} {day:%b %Y}".replace("Sep", "Sept")),
    "UTC": lambda f: text(f, date_format="%Y-%m-%d 00:00 UTC"),
    "an e-mail's dates": lambda f: text(f, date_format="%a, %d %b %Y 05:30:00 +0530"),
    "fractions of seconds": lambda f: text(f, date_format="%d.%m.%Y 12:00:00.000 AM"),
    "OpenDocument": ods,
    "groups above the names": grouped_workbook,
    "groups above the names, as text": lambda f: (
        "who,,money,,," + "," * (f.shape[1] - 6) + "\n" + text(f)
    ),
    "Parquet with views": parquet_with_views,
    "Parquet with periods": lambda f: f.assign(joined=f.joined.dt.to_period("D")).to_parquet(),
    "JSON in an envelope": lambda f: json.dumps(
        {"page": 1, "result": {"data": json.loads(f.to_json(orient="records", date_format="iso"))}}
    ),
    "JSON columns in different orders": shuffled_json_columns,
    **{
        f"JSON by {orient}{', indented' * bool(indent)}": functools.partial(
            pd.DataFrame.to_json, orient=orient, indent=indent, date_format="iso"
        )
        for orient in ("columns", "index", "split", "table", "values")
        for indent in (0, 2)
    },
}


@pytest.fixture
def predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(train, new, *options, code=0):
        for name, content in [("train", train), ("new", new)]:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = CliRunner().invoke(
            app, ["predict", "train", "new", *options], catch_exceptions=False
        )
        assert result.exit_code == code, result.stderr
        return result.stderr if code else list(csv.reader(io.StringIO(result.stdout)))

    return run


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_answers(predict, form):
    def answers(train, new, target="plan"):
        fixed = ["-k", "7", "--weights", "triangular", "--column-weights", "equal"]
        return [row[-3:] for row in predict(train(TRAIN), new(NEW), "-t", target, *fixed)]

    expected, headless = answers(text, text), form == "no header" or "by values" in form
    assert len({share for _, share, _ in expected}) > 20
    assert answers(FORMS[form], text, "last" if headless else "plan") == expected
    assert answers(text, FORMS[form]) == expected


NUMBERS = "x,y,c\n1,2,a\n2,3,a\n3,1,a\n6,5,b\n7,7,b\n8,6,b\n"
WORDS = "red,small,a\nred,big,a\nblue,small,b\nblue,big,b\n"
ONE = "x,c\n10,a\n20,a\n80,b\n90,b\n"


@pytest.mark.parametrize(
    ("train", "new", "expected"),
    [
        (ONE, "x\n81,1\n19,9\n", "ba"),
        (ONE, "x\n85%\n15%\n", "ba"),
        (ONE.replace("0,", "0%,"), "x\n15\n85\n", "ab"),
        (ONE[4:], "NA\n8\n", "-a"),
        (WORDS, "red,small\nblue,big\n", "ab"),
        (f"colour,size,c\n{WORDS}", "blue,small\n", "b"),
        (f"colour,size,c\n{WORDS}", "colour,size\nred,\nblue,\n", "ab"),
        (NUMBERS, "x y z\n7  1\n 7 1\n1 1 1\n", "bba"),
        (
            NUMBERS,
            "name      x    y\nAnn Lee   7    7\nBob          4.2\nCy        1    1\n",
            "bba",
        ),
        (NUMBERS, ",7\n7,7\n1,1\n", "bba"),
        (NUMBERS, "company,x,y\nShell,5,5\nBP,1,1\nTotal,7,7\n", "bab"),
        (NUMBERS, "company,x,y\nShell,5,5\nBP,1,1\nTotal,6,6\nAverage:,3,3\nStd dev,2,2\n", "ba"),
        (NUMBERS, "x,y\n7,7\n1,1\nSource: ONS, 2024\n", "ba"),
        (NUMBERS, '{"x":null,"y":null}\n{"x":1,"y":1}\n', "-a"),
        (NUMBERS, '{"x":{"0":7,"1":1},"y":{"0":7,"1":1}}', "ba"),
        (NUMBERS, "@relation r\n@attribute x real\n@attribute y real\n@data\n1\t1\n", "a"),
        ("land,2020,2021,c\nUK,2.5,3,a\nFR,3.5,4,a\nDE,9,9,b\n", "land,2020,2021\nDE,9,8\n", "b"),
    ],
)
def test_small_files_lose_no_row_and_shift_no_cell(predict, train, new, expected):
    rows = predict(train, new, "-t", "last", "-k", "1")
    assert "".join(row[-3] or "-" for row in rows[1:]) == expected


@pytest.mark.parametrize(
    ("train", "new", "message"),
    [
        ("x;c\n900;a\n950;a\n1.200;b\n1.500;b\n", "x\n1\n", "line 4.*'1.200'.*--decimal"),
        (ONE, "x\n1,200\n1,500\n", "line 2.*'1,200'.*--decimal"),
        (NUMBERS, "name,x,y\nAnn,tbd,tbd\nBo,1,1\nCy,7,7\n", "line 2.*'tbd'"),
        (NUMBERS, "x,y\n5,5\n1,1\n7;7\n", "line 4"),
        (NUMBERS, "5\n7,7\n1,1\n", "2 columns are expected"),
        (NUMBERS, "x y\n7 7\n1\n1\n", "line 3|no column"),
    ],
)
def test_small_files_that_cannot_be_trusted(predict, train, new, message):
    assert re.search(message, predict(train, new, "-t", "last", "-k", "1", code=1))


def test_an_option_may_be_meant_for_one_file(predict):
    assert predict(NUMBERS, "7;7\n", "-t", "c", "--no-header", "--separator", ";")[1][-3] == "b"


def test_doubtful_spellings_are_settled_by_an_option(predict):
    new = text(NEW[:1].assign(joined="01/02/2024"))
    assert re.search(
        "new, line 2.*'01/02/2024'.*--dates", predict(text(TRAIN), new, "-t", "plan", code=1)
    )
    for order, day in [("dmy", "2024-02-01"), ("mdy", "2024-01-02")]:
        told = predict(text(TRAIN), new, "-t", "income", "--drop", "plan", "--dates", order)
        plain = predict(
            text(TRAIN), text(NEW[:1].assign(joined=day)), "-t", "income", "--drop", "plan"
        )
        assert told[1][-3] == plain[1][-3]


def test_a_unit_must_be_the_same_in_both_files(predict):
    train = "size,y\n1.5 mm,a\n2 mm,a\n8 mm,b\n9 mm,b\n"
    assert predict(train, "size\n7.5\n2mm\n", "-t", "y", "-k", "1")[1:] == [
        ["7.5", "b", "1", ""],
        ["2mm", "a", "1", ""],
    ]
    assert "'2 cm'" in predict(train, "size\n2 cm\n", "-t", "y", code=1)


def test_parts_change_no_row_and_no_line(tmp_path, monkeypatch):
    cells = [
        [str(n), "two\nlines" if n % 97 == 0 else f'{n}" a,b' * (n % 5 == 0)] for n in range(3000)
    ]
    with open(path := tmp_path / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([["n", "note"], *cells, [], ["The end, at last"]])
    monkeypatch.setattr(delimited, "_BLOCK", 300)
    assert max(len(table) for table in read_parts(str(path), ReadOptions(), [])) < 400
    table = read_table(str(path), ReadOptions(), [])
    assert [column.to_pylist() for column in table.cells] == [
        list(each) for each in zip(*cells, strict=True)
    ]
    assert table.labels.tolist() == [2 + n + -(-n // 97) for n in range(3000)]


def test_a_late_accent_is_decoded(tmp_path):
    (tmp_path / "t.csv").write_bytes(
        ("a,b\n" + "1,x\n" * 50_000 + "2,très bonne qualité\n").encode("cp1252")
    )
    assert (
        read_table(str(tmp_path / "t.csv"), ReadOptions(), []).cells[1][-1].as_py()
        == "très bonne qualité"
    )


ODD = ["=1+1", "+x", "-", "@me", "-1.5", "+3", "007", 'a,"b"\nc', "-1-2"]
SMALL = "x,y\n0,a\n1,a\n9,b\n"
WITH_ODD = text(pd.DataFrame({"=note": ODD, "x": 1, "dash": ["-1", "-"] * 4 + ["1"]}))


def test_csv_keeps_formulas_as_text(predict):
    rows = predict(SMALL, WITH_ODD, "-t", "y")
    assert [row[0] for row in rows] == [
        "'=note",
        *(f"'{cell}" for cell in ODD[:4]),
        *ODD[4:8],
        "'-1-2",
    ]
    assert [row[2] for row in rows[1:3]] == ["-1", "'-"]
    assert [row[0] for row in predict(SMALL, WITH_ODD, "-t", "y", "--raw")] == ["=note", *ODD]


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "json", "jsonl", "tsv.gz"])
def test_other_outputs_keep_cells_as_typed(predict, kind):
    predict(SMALL, WITH_ODD, "-t", "y", "--raw", "-o", path := f"out.{kind}")
    table = read_table(path, ReadOptions(), [])
    assert table.names == ["=note", "x", "dash", "prediction", "confidence", "doubt"]
    assert (table.cells[0].to_pylist(), set(table.cells[3].to_pylist())) == (ODD, {"a"})
    if kind == "xlsx":
        with zipfile.ZipFile(path) as book:
            assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")
        assert (
            CalamineWorkbook.from_path(path)
            .get_sheet_by_index(0, load_merged_cells=False)
            .to_python()[1][1]
            == 1.0
        )
    if kind == "json":
        assert json.loads(Path(path).read_text())[6]["=note"] == "007"


def test_a_workbook_gets_numbers_and_dates_where_nothing_is_lost(predict):
    cells = ["34.98999999999999", "7.2500", "n/a", "2024-02-29", "2023-02-29", "true", "-0", "1e5"]
    new = "".join(f"1,{cell},{n:0{1 + n % 2}},p\n" for n, cell in enumerate(cells))
    predict(SMALL, "x,cell,code,prediction\n" + new, "-t", "y", "-o", "out.xlsx")
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    _, written, codes, _, answers, _, _ = zip(*sheet.to_python(), strict=True)
    day = datetime.date(2024, 2, 29)
    assert written[1:] == (34.98999999999999, 7.25, "n/a", day, "2023-02-29", True, "-0", "1e5")
    assert (codes[1:3], answers[0]) == (("0", "01"), "prediction (2)")
    with zipfile.ZipFile("out.xlsx") as book:
        assert b'"0.0000"' in book.read("xl/styles.xml")


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["kind", "x"]), sheet.write_column("C3", [1, 2, 3])
        sheet.merge_range("B3:B4", "a"), sheet.write("B5", "b")
    assert read_table(str(tmp_path / "t.xlsx"), ReadOptions(), []).cells[0].to_pylist() == list(
        "aab"
    )


def test_no_new_rows(predict):
    assert predict(SMALL, "x\n", "-t", "y") == [["x", "prediction", "confidence", "doubt"]]
    assert [row[-2:] for row in predict(SMALL, "x\n", "-t", "y", "--why")] == [["nearest", "far"]]


def test_files_past_the_limit_or_damaged(predict, monkeypatch):
    monkeypatch.setattr(grids, "memory_allowed", lambda: 2**25)
    bomb = gzip.compress(b"1,2\n" * 2**22) * 40
    with xlsxwriter.Workbook(corner := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x"), sheet.write("XFD1048576", 1)
    for content, message in [
        (bomb, "expands to.*the limit"),
        (corner.getvalue(), "out to XFD1048576"),
        (gzip.compress(text(TRAIN).encode())[:-30], "cut short"),
        (workbook(TRAIN)[:-30], "not a workbook"),
        (TRAIN.to_parquet()[:-30], "cut short"),
        (b"x" * (2**23 + 9), "a line of over"),
        (b'{"x": 1}\n{"x": \n', "line 2: this is not JSON"),
    ]:
        assert re.search(message, predict(content, SMALL, "-t", "y", code=1))
        assert re.search(message, predict(SMALL, content, "-t", "y", code=1))
