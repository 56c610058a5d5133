"""`nearkin predict`, and the demo that uses it."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nearkin.cli.app import app

EXAMPLES = Path(__file__).parent.parent / "examples"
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
    assert result.stdout == "id,Strength,acid,prediction,confidence\n007,7,3,good,0.6667\n"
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
    assert result.stdout.endswith("3,7,good,0.6667\n")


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
    assert result.stdout.endswith(f"3,7,{label},0.6667\n")


def test_regression(predict):
    result = predict("x,y\n0,1.5\n1,2.5\n9,70\n5,\n", "x\n0\n", "y", "-k", "2")
    assert result.stdout.endswith("0,2,\n")
    assert "Skipped 1 rows" in result.stderr


def test_labels_stay_as_typed_and_as_text(predict):
    result = predict("x,y\n0,NA\n5,na\n9,=1\n", "x,note\n-1,@me\n5,\n9,\n", "y", "-k", "1")
    assert result.stdout.splitlines()[1:] == ["-1,'@me,NA,1", "5,,na,1", "9,,'=1,1"]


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
        (
            "a;quality\n1,5;x\n2,5;y\n",
            "a\n1\n",
            [],
            "line 2: column 'a' holds numbers, but has '1,5'",
        ),
        (TISSUES + "1,2\n", "acid,strength\n3,7\n", [], "line 6: 2 cells"),
        (TISSUES, "acid,strength\n3,7\n", ["quality", "-k", "5"], "k is 5.*only 4 rows"),
        (TISSUES + "Total,19,\n", "acid,strength\n3,7\n", [], "line 6: 'Total' sums up"),
        (
            "a,quality\n" + "".join(f"{i}.5 mm,x\n" for i in range(30)),
            "a\n1\n",
            [],
            "line 2.*'0.5 mm'",
        ),
        ("", "a\n1\n", [], "train.csv is empty"),
        ("a,quality\n1,x\n1,y\n", "a\n1\n", [], "no column to predict.*constant"),
    ],
)
def test_bad_files(predict, train, new, options, message):
    result = predict(train, new, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.search(message, result.stderr)


def test_the_demo():
    output = subprocess.check_output([sys.executable, EXAMPLES / "penguins.py"], text=True)
    assert "23 of 23" in output
