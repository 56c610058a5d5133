"""Every row of NEW gets exactly one row of output, whatever its quotes, separators and gaps."""

import csv
import io
import re

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from nearkin.cli.app import app
from nearkin.files.read import delimited, table_bounds


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The output's rows for a NEW file, from a model that calls x under 5 low."""
    folder = tmp_path_factory.mktemp("rows")
    train, model, new = (str(folder / name) for name in ("train", "model", "new"))
    (folder / "train").write_text("x,y,size\n1,1,low\n2,2,low\n8,1,high\n9,2,high\n")
    CliRunner().invoke(app, ["fit", train, "-t", "size", "-k", "1", "-o", model])

    def run(content, command="predict", *options, code=0):
        (folder / "new").write_bytes(content if isinstance(content, bytes) else content.encode())
        options = ["--raw", *options] if command == "predict" else options
        first = train if command == "neighbors" else model
        result = CliRunner().invoke(app, [command, first, new, *options], catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        output = io.StringIO(result.stdout_bytes.decode(), newline="")
        return result.stderr if code else list(csv.reader(output))[1:]

    return run


def rows_with(notes):
    filled = st.tuples(st.sampled_from("19"), notes, st.just("1"))
    return st.lists(filled | filled | st.just(("", "", "")), min_size=1, max_size=12)


def assert_answered(output, rows):
    answers = {"1": "low", "9": "high", "": ""}
    assert [row[:4] for row in output] == [[*row, answers[row[0]]] for row in rows]


SEPARATORS, ENDS = st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n", "\r"])
NOTES = st.lists(st.sampled_from([*"ab ,;\t|'\"é", "\n", "\r\n"]), max_size=6).map("".join)


@given(
    rows=rows_with(NOTES),
    separator=SEPARATORS,
    end=ENDS,
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.sampled_from([60, 2**23]),
)
def test_any_file_that_a_csv_writer_makes(run, rows, separator, end, quoting, block):
    lines = []
    for row in [("x", "note", "y"), *rows]:
        csv.writer(line := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK", block)
        assert_answered(run("".join(lines)), rows)


STRAYS = ["plain", "", '"big', '"x" y', '"', '12"', 'a "b', '"a "b"']


@given(rows=rows_with(st.sampled_from(STRAYS)), separator=SEPARATORS, end=ENDS)
def test_any_file_whose_quotes_are_mere_characters(run, rows, separator, end):
    content = "".join(separator.join(row) + end for row in [("x", "note", "y"), *rows])
    assert_answered(run(content), rows)


def test_stray_quotes_far_apart(run):
    rows = [["19"[n % 2], {5: '"big', 15: '"x" y'}.get(n, "so"), "1"] for n in range(60)]
    assert_answered(run("".join("\t".join(r) + "\n" for r in [["x", "note", "y"], *rows])), rows)


def test_ditto_marks_side_by_side(run):
    output = run('x,a,b,y\n1,p,q,1\n9,",",1\n1,p,q,1\n')
    assert [row[:4] for row in output[:2]] == [["1", "p", "q", "1"], ["9", '"', '"', "1"]]


@pytest.mark.parametrize(
    ("content", "answers"),
    [
        ('x,y,note\n1,1,"big\n9,1\n1,2,pipe 5"\n9,2,\n', "lhlh"),
        ('note,x,y\n"big,1,\n5",,2\nd,9,2\n', "l?h"),
        ('x,y,address\n1,1,"Flat 2\n12, 9, High St"\n9,1,Leeds\n', "lh"),
        ('"x","y","note"\n"1","1","The "Big" one"\n"9","1","so"\n', "lh"),
        ('x,y,a,b\n1,1,"Smith, J","5" pipe\n', "l"),
        ("id,x,y\nAnn,1,1\nBob,9,1\nCy Young,,\nDi Lee,,\n", "lh--"),
        ("x,y,note\n1,1,a\n,\n9,1,b\n", "l-h"),
        ("[[1, 1], [], [9, 1]]", "l-h"),
        (",size,size\n,x,y\n,,\n0,1,1\n1,9,1\n", "lh"),
        (",size,size\n,x,y\nid,,\n0,1,1\n1,9,1\n", "lh"),
        ("[1],x,y,[2]\n0,1,1,0\n", "l"),
    ],
)
def test_small_files_at_the_edge_of_what_can_be_told(run, content, answers):
    """A ? is any answer, and a - is none."""
    found = "".join(row[-3][:1] or "-" for row in run(content))
    assert re.fullmatch(answers.replace("?", "[lh]"), found)


def test_empty_rows_keep_their_places_across_parts(run, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 100)
    monkeypatch.setattr(table_bounds, "_EDGE", 5)
    rows = [["", "", ""] if n % 7 < 2 else ["19"[n % 2], "so", "1"] for n in range(300)]
    content = "".join(",".join(row) + "\n" for row in [["x", "note", "y"], *rows])
    assert_answered(run(content), rows)
    assert [any(row) for row in run(content, "predict", "--why")] == list(map(any, rows))


def test_empty_lines_around_a_table_are_no_rows(run):
    content = "Sizes,\n,\nx,y\n1,1\n,\n\n9,1\n,\nSource: a survey,\n"
    assert [row[2] for row in run(content)] == ["low", "", "high"]


def test_an_empty_row_of_a_sheet(run):
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for line, row in [(0, "xy"), (1, (1, 1)), (3, (9, 1))]:
            sheet.write_row(line, 0, row)
    assert [row[2] for row in run(stream.getvalue())] == ["low", "", "high"]


def test_the_other_commands_count_an_empty_row_too(run):
    content = "x,y\n1,1\n,\n9,2\n"
    assert run(content, "neighbors", "-k", "1") == [["0", "1", "0", "0"], ["2", "1", "3", "0"]]
    assert "line 3 is empty" in run(content, "explain", "--row", "2", code=1)
    assert "high" in run(content, "explain", "--row", "3")[-1][-1]
