"""What the commands say and do where an answer could mislead."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.tables import flats, houses, random_walk, reviews, visits, weekends
from typer.testing import CliRunner

from nearkin.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(words, train, new="", code=0):
        train.to_csv("train", index=False)
        Path("new").write_text(new)
        result = CliRunner().invoke(app, shlex.split(words))
        assert result.exit_code == code, result.stderr
        return result

    return invoke


def table_of(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False, dtype=str)


def test_far_rows_and_gaps_are_marked_and_counted(run):
    new = "ref,sqm,rooms,town\nA,55,1,Ashby\nB,,1,Ashby\nC,-999,6,Ashby\nD,,,\n"
    result = run("predict train new -t price --why", houses(90), new)
    table = table_of(result)
    assert table.doubt.tolist() == ["", "gaps", "far", ""]
    assert "confidence" not in table
    assert [cell[-3:] for cell in table.prediction] == ["000", "000", "000", ""]
    assert int(table.prediction[1]) < 280_000
    widths = table.high[:2].astype(int) - table.low[:2].astype(int)
    assert widths[1] > 1.5 * widths[0]
    for words in ("Left 1 row with no", "Marked 1 row as far", "Marked 1 row as having gaps"):
        assert words in result.stderr
    run("report train new -t price", houses(90), new)
    assert "New row 3" in Path("report.html").read_text("utf-8")


def test_a_column_that_is_filled_in_afterwards_is_left_out(run):
    tenure = np.arange(90) % 30 + 0.5
    train = pd.DataFrame({"tenure": tenure, "churn": np.where(tenure < 11, "yes", "no")})
    train["reason"] = np.where(tenure < 11, ["price", "moved"] * 45, None)
    result = run("predict train new -t churn", train, "tenure,reason\n2,\n25,\n")
    assert table_of(result).prediction.tolist() == ["yes", "no"]
    assert "Left out 'reason'" in result.stderr


def test_codes_are_classes(run):
    vendors = np.arange(96) % 24
    train = pd.DataFrame(
        {"vendor": [f"V{n}" for n in vendors], "account_code": 4000 + 170 * vendors}
    )
    answers = table_of(
        run("predict train new -t account_code", train, "vendor\nV3\nV77\n")
    ).prediction
    assert answers[0] == "4510"
    assert int(answers[1]) in set(train.account_code)
    train["account_code"] += np.arange(96)
    assert "--task classification" in run("evaluate train -t account_code", train, code=1).stderr


def test_rows_whose_target_is_a_marker_are_predicted(run):
    train = houses(90)
    train.loc[:7, "price"] = -999
    table = table_of(run("predict train -t price --why", train))
    assert table.price.astype(float).tolist() == [-999] * 8
    assert table.low.astype(float).min() > 0


def test_groups_and_times_are_found_given_and_refused(run):
    def method(words, train):
        found = json.loads(run(f"evaluate {words} --json", train).stdout)
        return found["method"], "shuffled" in found

    by_customer = "new values of 'customer_id', in 5 folds", True
    assert method("train -t churned", visits()) == by_customer
    assert method("train -t churned --group none", visits()) == ("5 folds", False)
    run(
        "fit train -t churned --group who -o model", visits().rename(columns={"customer_id": "who"})
    )
    assert method("model", visits()) == ("new values of 'who', in 5 folds", True)
    assert method("train -t sales", random_walk()) == ("80 later rows by 'date'", True)
    assert method("train -t sales --time none", random_walk()) == ("5 folds", False)
    assert (
        "holding out later rows" in run("choose-k train -t sales --time date", random_walk()).stderr
    )
    assert (
        "no dates or numbers"
        in run("fit train -t price --time town -o m", houses(30), code=1).stderr
    )


def test_a_typed_date_gives_its_weekday(run):
    told = json.loads(run("explain train -t sales date=2024-06-01 --json", weekends()).stdout)
    assert told["query"]["date (weekday)"] == "Sat"
    assert told["prediction"] == pytest.approx(180, abs=8)


def test_a_threshold_can_be_given_to_a_saved_model(run):
    train = houses(300)
    train["dear"] = np.where(train.pop("price") > 700_000, "yes", "no")
    new = train[:100].to_csv(index=False)
    run("fit train -t dear -o model -k 25 --weights uniform", train)
    for option, share in (("0.1", 0.1), ("no=0.1", 0.9)):
        table = table_of(run(f"predict model new --why --threshold {option}", train, new))
        shares = table["share of yes"].astype(float)
        assert ((table.prediction == "yes") == (shares > share)).all()
    run("evaluate model --threshold f1 --calibration c.svg", train)
    assert "Calibration for yes" in Path("c.svg").read_text("utf-8")
    assert "a share such as" in run("predict model new --threshold 20", train, new, code=1).stderr


def test_text_with_no_known_word_is_marked(run):
    new = "review,price\nstale and bitter,5\ntrès mauvais,5\n,5\n"
    table = table_of(run("predict train new -t liked", reviews(200), new))
    assert table.prediction[0] == "False"
    assert table.doubt[1:].tolist() == ["far", "gaps"]


def test_a_place_that_new_rows_lack_is_dropped(run):
    result = run("predict train new -t rent", flats(100), "lat,lon,sqm\n" + ",10.7,50\n" * 4)
    assert "['lat', 'lon'] empty, so that was dropped" in result.stderr


def test_corrections_are_saved_and_can_be_turned_off(run):
    explained = "explain {} lat=60 lon=10.7 sqm=50 --json"
    run("fit train -t rent -o model", flats(200))
    saved, fresh, plain = (
        json.loads(run(explained.format(model), flats(200)).stdout)
        for model in ("model", "train -t rent", "train -t rent --no-adjust")
    )
    assert saved == fresh
    assert saved["neighbors"][0]["corrections"].keys() == {"sqm", "lat & lon"}
    assert "corrections" not in plain["neighbors"][0]
