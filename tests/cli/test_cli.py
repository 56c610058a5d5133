"""The commands. test_files.py has the forms of their files."""

import io
import json
import os
import random
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from support.tables import customers
from typer.testing import CliRunner

from nearkin import load
from nearkin.cli.app import app

TISSUES = "acid,strength,quality\n7,7,bad\n7,4,bad\n3,4,good\n1,4,good\n"


@pytest.fixture
def predict(tmp_path):
    def run(train, new, target="quality", *options, encoding="utf-8"):
        for name, text in [("train.csv", train), ("new.csv", new)]:
            (tmp_path / name).write_bytes(text.encode(encoding))
        return CliRunner().invoke(
            app,
            [
                "predict",
                str(tmp_path / "train.csv"),
                str(tmp_path / "new.csv"),
                "--target",
                target,
                *options,
            ],
        )

    return run


def test_the_textbook_example(predict):
    result = predict(TISSUES, "id,Strength,acid\n007,7,3\n", "quality", "-k", "3")
    assert result.stdout == "id,Strength,acid,prediction,confidence,doubt\n007,7,3,good,0.6667,\n"
    assert "3 nearest of 4 rows" in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        (",", ";", "utf-8-sig"),
        (",", "\t", "utf-16"),
        ("\n", "\r", "ascii"),
        ("\n", "\r\n\r\n", "ascii"),
        (",", " , ", "ascii"),
    ],
)
def test_other_savings(predict, old, new, encoding):
    result = predict(
        TISSUES.replace(old, new), "acid,strength\n3,7\n", "quality", "-k", "3", encoding=encoding
    )
    assert result.stdout.endswith("3,7,good,0.6667,\n")


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        ("\N{MAN}\N{ZERO WIDTH JOINER}\N{PERSONAL COMPUTER} \N{WHITE HEAVY CHECK MARK}", "utf-8"),
        ("哗椿糕搭", "utf-8"),
        ("très bonne qualité", "cp1252"),
    ],
)
def test_labels_in_any_script(predict, label, encoding):
    result = predict(
        TISSUES.replace("good", label),
        "acid,strength\n3,7\n",
        "quality",
        "-k",
        "3",
        encoding=encoding,
    )
    assert result.stdout.endswith(f"3,7,{label},0.6667,\n")


def test_regression(predict):
    result = predict("x,y\n0,1.5\n1,2.5\n9,70\n5,\n", "x\n0\n", "y", "-k", "2")
    assert result.stdout.endswith("0,2,\n")
    assert "Skipped 1 row " in result.stderr


def test_labels_stay_as_typed_and_as_text(predict):
    result = predict("x,y\n0,NA\n5,na\n9,=1\n", "x,note\n-1,@me\n5,\n9,\n", "y", "-k", "1")
    assert result.stdout.splitlines()[1:] == ["-1,'@me,NA,1,", "5,,na,1,", "9,,'=1,1,"]


def test_the_order_of_the_rows_plays_no_part(predict):
    rng = random.Random(0)
    rows = [
        f"{rng.randrange(3) / 10},{rng.choice('ab')},{rng.random()},{rng.choice('xyz')}\n"
        for _ in range(60)
    ]
    new = "u,v,amount,kind\n" + "".join(rows)
    for target in ("kind", "amount"):
        outputs = {
            predict(
                "u,v,amount,kind\n" + "".join(rng.sample(rows, 60)), new, target, "-k", "4"
            ).stdout
            for _ in range(4)
        }
        assert len(outputs) == 1
        assert outputs.pop().count("\n") == 61


@pytest.mark.parametrize(
    ("train", "new", "options", "message"),
    [
        (TISSUES, "acid,strength\n3,7\n", ["qualty"], "no column 'qualty'; did you mean 'quality'"),
        (TISSUES, "acid\n3\n", [], "new.csv has no column 'strength'"),
        (
            TISSUES,
            "acid,strength\n3,7\n3,high\n",
            [],
            "new.csv, line 3: column 'strength' holds numbers, but has 'high'",
        ),
        (TISSUES + "oops,1,bad\n", "acid,strength\n3,7\n", [], "train.csv, line 6: column 'acid'"),
        (TISSUES + "1,2\n", "acid,strength\n3,7\n", [], "line 6: 2 cells"),
        (TISSUES, "acid,strength\n3,7\n", ["quality", "-k", "5"], "k is 5.*only 4 rows"),
        ("", "a\n1\n", [], "train.csv is empty"),
        ("a,quality\n1,x\n1,y\n1,y\n", "a\n1\n", [], "no usable column.*constant"),
        (TISSUES + '1,"2,bad\n3,4,good\n', "a\n1\n", [], "line 6: a quote is not closed"),
        (TISSUES + "1,2,bad,9\n3,4,good\n", "a\n1\n", [], "line 6: 4 cells"),
        (TISSUES, "acid;strength\n1,234;7\n", [], "line 2.*'1,234'.*two ways.*--decimal"),
        (TISSUES, "acid,strength\n3,7\n", ["0"], "count from 1"),
    ],
)
def test_bad_files(predict, train, new, options, message):
    result = predict(train, new, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.search(message, result.stderr)
    assert result.stderr.count("\n") == 1


@pytest.fixture
def nearkin(tmp_path, monkeypatch):
    frame, classes, _ = customers(90)
    monkeypatch.chdir(tmp_path)
    frame.assign(plan=classes).to_csv("train.csv", index=False)
    frame[:5].to_csv("new.csv", index=False)

    def run(words, code=0, stdin=None):
        result = CliRunner().invoke(app, shlex.split(words), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return result

    return run


def test_a_model_stands_for_its_table(nearkin):
    nearkin("fit train.csv --target last --drop active,4 -o model")
    assert load("model").dropped_columns_.keys() == {"active", "balance"}
    for words in ["predict {} new.csv", "evaluate {}", "choose-k {}", "explain {} new.csv --row 2"]:
        direct = nearkin(words.format("train.csv -t plan --drop active --drop balance"))
        assert nearkin(words.format("model")).stdout == direct.stdout
    assert "already fitted, so -k" in nearkin("predict model new.csv -k 3", 1).stderr


def test_each_choice_can_be_overridden(nearkin):
    options = "-k 4 -p 3 --scale rank --weights distance --column-weights equal --task regression"
    told = nearkin(f"predict train.csv train.csv -t age {options}").stderr
    assert re.search(r"4 nearest.*Minkowski \(p=3\) distance on ranked columns.*1/distance", told)


def test_evaluate(nearkin):
    folded = json.loads(nearkin("evaluate train.csv -t plan --json --plot p.svg").stdout)
    assert folded["scores"]["accuracy"] > folded["baselines"]["accuracy"] + 0.1
    assert "predicted" in Path("p.svg").read_text("utf-8")
    assert (
        "new values of 'city', in 4 folds"
        in nearkin("evaluate train.csv -t plan --group city").stdout
    )
    Path("test.csv").write_text(Path("train.csv").read_text("utf-8").upper(), "utf-8")
    assert "100.0%" in nearkin("evaluate train.csv -t plan --test test.csv -k 1").stdout


def test_choose_k(nearkin):
    result = nearkin("choose-k train.csv -t plan --max-k 40 --score accuracy --plot k.png")
    table = pd.read_csv(io.StringIO(result.stdout)).set_index("k")
    assert table.index.tolist() == list(range(1, 41))
    assert f"The best k is {table.error.loc[3::2].idxmin()}," in result.stderr
    assert Path("k.png").stat().st_size


def test_explain_typed_values(nearkin):
    Path("tissues.csv").write_text(TISSUES)
    words = "explain tissues.csv -t quality --scale none Acid=3"
    assert nearkin(f"{words} strength=7 --plot why.pdf").stdout.endswith("good 2, bad 1: good\n")
    found = json.loads(nearkin(f"{words} strength=7 --json").stdout)
    assert [row["label"] for row in found["neighbors"]] == [4, 5, 2]
    assert "did you mean 'strength'" in nearkin(f"{words} strenght=7", 1).stderr
    assert "give a value for ['strength']" in nearkin(words, 1).stderr


def test_neighbors(nearkin):
    Path("tissues.csv").write_text(TISSUES)
    np.save("rows.npy", [[7, 7], [7, 4], [3, 4], [1, 4]])
    np.save("query.npy", [3, 7])
    Path("query.csv").write_text("strength,acid\n7,3\n")
    for files in ["rows.npy query.npy", "tissues.csv query.csv", "tissues.csv query.npy"]:
        found = nearkin(f"neighbors {files} -k 2 --metric manhattan").stdout
        assert found == "query,rank,neighbor,distance\n0,1,2,3\n0,2,0,4\n"
    assert nearkin("neighbors rows.npy -k 1").stdout.split()[1:] == [
        "0,1,1,3",
        "1,1,0,3",
        "2,1,3,2",
        "3,1,2,2",
    ]
    assert re.search(r"line \d+: column 'age' is empty", nearkin("neighbors train.csv", 1).stderr)
    assert nearkin("neighbors train.csv --scale standard").stdout.count("\n") == 451


def test_stdin_and_the_report(nearkin):
    expected = nearkin("predict train.csv new.csv -t plan").stdout
    assert (
        nearkin("predict train.csv - -t plan", stdin=Path("new.csv").read_bytes()).stdout
        == expected
    )
    nearkin("report - new.csv -t plan -o page.html", stdin=Path("train.csv").read_bytes())
    assert "New row 5" in Path("page.html").read_text("utf-8")


def test_no_input_is_replaced_and_no_part_is_left(nearkin):
    os.link("train.csv", "same.csv")
    Path("bad.csv").write_bytes(Path("new.csv").read_bytes() + b"Oslo,2024-01-01,lots,1,True,3\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is an input" in nearkin("fit train.csv -t plan -o same.csv", 1).stderr
    assert "line 7" in nearkin("predict train.csv bad.csv -t plan -o new.csv", 1).stderr
    assert "end it in one of" in nearkin("predict train.csv new.csv -t plan -o out.doc", 1).stderr
    assert "nothing.csv: No such file" in nearkin("evaluate nothing.csv -t plan", 1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    nearkin("predict", 2)


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize(("ending", "code"), [("pipe", 141), ("interrupt", 130)])
def test_a_quiet_end(nearkin, ending, code):
    customers(20_000)[0].to_csv("many.csv", index=False)
    command = [sys.executable, "-m", "nearkin", "predict", "train.csv", "many.csv", "-t", "plan"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.read(2000)
        if ending == "pipe":
            process.stdout.close()
        else:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
        assert (process.stderr.read(), process.wait()) == (b"", code)


@pytest.fixture
def sheet(nearkin):
    """One table, in which every ninth row is to be predicted, and lacks what was paid."""
    frame, classes, amounts = customers(180)
    known = np.arange(180) % 9 > 0
    frame.insert(0, "Customer ID", [f"C{n}" for n in range(180)])
    frame = frame.assign(paid=np.where(known, amounts.round(3), None), plan=classes)
    frame.loc[~known, "plan"] = None
    frame.to_csv("all.csv", index=False)
    frame[~known].to_csv("open.csv", index=False)
    return frame


def test_the_rows_with_no_target_are_predicted(nearkin, sheet):
    alone, apart = (nearkin(f"predict all.csv {new} -t plan") for new in ("", "open.csv"))
    assert alone.stdout == apart.stdout == nearkin("predict all.csv -t plan --drop paid").stdout
    assert [line.split(",")[0] for line in alone.stdout.splitlines()[1:3]] == ["C0", "C9"]
    assert "leave ['paid'] empty, so that was dropped" in alone.stderr
    assert "votes for itself" in nearkin("predict all.csv all.csv -t plan").stderr
    assert "no row without a target" in nearkin("predict train.csv -t plan", 1).stderr
    nearkin("fit all.csv -t plan -o model")
    assert "a fit with --drop may answer better" in nearkin("predict model open.csv").stderr


def test_predictions_with_reasons_agree_with_explain(nearkin, sheet):
    table = pd.read_csv(io.StringIO(nearkin("predict all.csv -t plan --why").stdout))
    shares = table.filter(like="share of ")
    assert (shares.idxmax(axis=1) == "share of " + table.prediction).all()
    assert (shares.max(axis=1) == table.confidence).all()
    picks = ["'Customer ID=C9'", "--line 11", "--row 10", "open.csv --row 2", "open.csv 1=C9"]
    (found,) = {nearkin(f"explain all.csv -t plan --json {pick}").stdout for pick in picks}
    why = json.loads(found)
    nearest = (f"{row['values']['Customer ID']} ({row['target']})" for row in why["neighbors"][:3])
    assert (why["prediction"], "; ".join(nearest)) == (table.prediction[1], table.nearest[1])
    assert "no row with 'C999'" in nearkin("explain all.csv -t plan 1=C999", 1).stderr
    assert "votes for itself" in nearkin("explain all.csv -t plan 1=C1").stderr
    ranges = pd.read_csv(io.StringIO(nearkin("predict all.csv -t paid --why").stdout))
    assert ((ranges.low < ranges.prediction) & (ranges.prediction < ranges.high)).all()


def test_the_report_names_rows_as_the_file_does(nearkin, sheet):
    nearkin("report all.csv -t plan")
    mistakes, _, new = Path("report.html").read_text("utf-8").partition("<h2>New rows")
    assert "New row 2, C9:" in new
    listed = re.findall(r'class="voter"><td>(\d+)</td>.*?<td>C(\d+)</td>', mistakes)
    assert listed
    assert all(int(line) == int(number) + 2 for line, number in listed)


def test_a_sheet_for_each_table(nearkin):
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name, text in [("Known", TISSUES), ("New", "acid,strength\n3,7")]:
            page = book.add_worksheet(name)
            for line, cells in enumerate(text.split()):
                page.write_row(line, 0, cells.split(","))
    found = nearkin("predict book.xlsx book.xlsx --new-sheet new -t quality -k 3").stdout
    assert found.splitlines()[1:] == ["3,7,good,0.6667,"]


def test_what_needs_mending_is_told_at_once(nearkin):
    rows = [f"{n},{n * n},{'Yes' if n % 2 else 'No'}" for n in range(200)]
    Path("t.csv").write_text("\n".join(["a,b,y", *rows, "tbc,1,Y", "never,10+,N", "3,10+,N"]))
    told = nearkin("evaluate t.csv -t y", 1).stderr
    assert re.search(r"--missing tbc --missing never.*Also.*'b'.*--missing '10\+'", told)
    result = nearkin("evaluate t.csv -t y --missing tbc --missing never --missing 10+")
    assert re.search(r"Rows by class: '\w+' 101, '\w+' 101\.", result.stderr)
    assert re.search(r"of 101 Yes +\d+ found", result.stdout)
