"""Explanations, pictures and the report."""

import base64
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from support.tables import customers

import nearkin
from nearkin.show.pictures import rendered

TISSUES = pd.DataFrame({"acid": [7, 7, 3, 1], "strength": [7, 4, 4, 4]}, index=list("pqrs"))
QUALITY = ["bad", "bad", "good", "good"]
ODD = ["<script>alert(1)</script>", "$x^2$", "[red]", "_hidden", "$\\oops$"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.mark.parametrize(
    "row",
    [[3, 7], np.array([[3, 7]]), {"strength": 7, "acid": 3}, pd.Series({"strength": 7, "acid": 3})],
)
@pytest.mark.parametrize(
    "model", [nearkin.KNeighborsClassifier(3), nearkin.AutoKNNClassifier(3, scaling="none")]
)
def test_the_textbook_table(model, row):
    why = model.fit(TISSUES, QUALITY).explain(row)
    assert (why.prediction, why.votes, why.is_far) == ("good", {"good": 2, "bad": 1}, False)
    assert [(n.label, n.rank, round(n.distance**2), n.votes, n.target) for n in why.rows] == [
        ("r", 1, 9, True, "good"),
        ("s", 2, 13, True, "good"),
        ("p", 3, 16, True, "bad"),
        ("q", 4, 25, False, "bad"),
    ]
    assert why.runners_up[0].shares == pytest.approx({"acid": 0.64, "strength": 0.36})
    assert why.neighbors[0].values == {"acid": 3, "strength": 4}
    assert str(why).endswith("good 2, bad 1: good")
    assert (
        why.to_frame()["acid"].tolist() == why.to_frame("polars")["acid"].to_list() == [3, 1, 7, 7]
    )
    assert json.loads(why.to_json())["neighbors"][0]["label"] == "r"


@given(
    seed=st.integers(0, 2**32),
    family=st.sampled_from(["first", "share", "radius", "auto"]),
    weights=st.sampled_from(["uniform", "distance", "triangular", "gaussian"]),
    rows=st.sampled_from([12, 12, 900]),
    k=st.integers(1, 8),
)
def test_the_tally_is_the_prediction(seed, family, weights, rows, k):
    rng = np.random.default_rng(seed)
    X, query = rng.integers(2 if rows > 99 else 4, size=(rows, 2)), rng.integers(4, size=(1, 2))
    X[0], X[1] = 0, 1
    prefix, options = {
        "radius": ("RadiusNeighbors", {"radius": 5.0}),
        "auto": ("AutoKNN", {"n_neighbors": k, "column_weights": "equal"}),
    }.get(family, ("KNeighbors", {"n_neighbors": k, "ties": family}))
    sizes = rng.integers(1, 3, rows)
    voter = getattr(nearkin, f"{prefix}Classifier")(weights=weights, **options)
    why = voter.fit(X, rng.permutation(rows) % 3, sizes).explain(query[0])
    tally = np.bincount([n.target for n in why.neighbors], [n.weight for n in why.neighbors], 3)
    np.testing.assert_allclose(tally / tally.sum(), voter.predict_proba(query)[0], atol=1e-12)
    assert why.prediction == voter.predict(query)[0]
    assert why.votes == pytest.approx({label: tally[label] for label in why.votes})
    assert len({n.row for n in why.rows}) == len(why.rows)
    averager = getattr(nearkin, f"{prefix}Regressor")(weights=weights, **options)
    why = averager.fit(X, rng.normal(size=rows), sizes).explain(query[0])
    mean = np.average([n.target for n in why.neighbors], weights=[n.weight for n in why.neighbors])
    assert why.prediction == averager.predict(query)[0] == pytest.approx(mean)


def test_the_mean_written_out():
    why = (
        nearkin.KNeighborsRegressor(2, weights="distance")
        .fit([[0], [3], [9]], [10, 40, 0])
        .explain([1])
    )
    assert "(1 \N{MULTIPLICATION SIGN} 10 + 0.5 \N{MULTIPLICATION SIGN} 40) / 1.5 = 20" in str(why)


@pytest.mark.parametrize("scaling", ["standard", "rank"])
def test_a_far_query_is_called_a_guess(scaling):
    frame, _, amounts = customers()
    model = nearkin.AutoKNNRegressor(scaling=scaling).fit(frame, amounts)
    new = customers(30, 1)[0]
    assert sum(model.explain(new.iloc[row]).is_far for row in range(30)) <= 1
    why = model.explain(new[:1].assign(income=10**6))
    assert "This is a guess" in str(why)
    assert why.neighbors[0].shares["income"] > 0.8


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({"p": 1}, [3 / 7, 4 / 7]),
        ({"p": 3}, [27 / 91, 64 / 91]),
        ({"metric": "chebyshev"}, [0, 1]),
        ({"metric_params": {"w": [16, 9]}}, [0.5, 0.5]),
        ({"metric": "seuclidean", "metric_params": {"V": [9, 16]}}, [0.5, 0.5]),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.diag([16, 9])}}, [0.5, 0.5]),
        ({"metric": lambda a, b: 1.0}, [0, 0]),
    ],
)
def test_what_a_distance_is_made_of(options, shares):
    row = nearkin.KNeighborsRegressor(1, **options).fit([[3, -4]], [0]).explain([0, 0]).neighbors[0]
    assert [row.shares.get(name, 0) for name in ("x0", "x1")] == pytest.approx(shares)


def test_sparse_precomputed_and_several_outputs(tmp_path):
    X, y = np.random.default_rng(0).random((30, 5)).round(), np.arange(30) % 2
    expected = nearkin.KNeighborsClassifier().fit(X, y).explain(X[0]).votes
    for rows, metric in [(scipy.sparse.csr_array(X), "l2"), (cdist(X, X), "precomputed")]:
        model = nearkin.KNeighborsClassifier(metric=metric).fit(rows, y)
        assert model.explain(rows[:1]).votes == expected
        model.report(tmp_path / "report.html", rows[:1])
    assert (
        nearkin.KNeighborsClassifier().fit(X, np.c_[1 - y, y]).explain(X[0], output=1).votes
        == expected
    )


def test_nobody_in_reach():
    why = nearkin.RadiusNeighborsClassifier(0.1).fit(TISSUES, QUALITY).explain([3, 7])
    assert (why.prediction, why.neighbors, len(why.runners_up)) == (None, [], 3)
    assert "No row is in reach" in str(why)
    assert why.plot(Figure().subplots()).get_title("left") == "No row is in reach"


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_the_edge_has_the_shape_of_the_metric(p):
    why = nearkin.KNeighborsClassifier(2, p=p).fit(TISSUES, QUALITY).explain([3, 7])
    ax = Figure().subplots()
    assert why.plot(ax, regions=True) is ax
    edge, spokes = (each for each in ax.collections if isinstance(each, LineCollection))
    lengths = np.linalg.norm(np.vstack(edge.get_segments()) - [3, 7], p, axis=1)
    np.testing.assert_allclose(lengths, why.distances[-1], rtol=0.01)
    assert [end.tolist() for _, end in spokes.get_segments()] == TISSUES.to_numpy()[
        why.indices
    ].tolist()


def test_pictures_of_more_columns():
    frame, classes, amounts = customers()
    model = nearkin.AutoKNNRegressor().fit(frame, amounts)
    why = model.explain(frame[:1])
    assert "projection" in why.plot(Figure().subplots()).get_title("left")
    ax = why.plot(Figure().subplots(), columns=["joined", "city"])
    assert {label.get_text() for label in ax.get_yticklabels()} == set(frame.city)
    with pytest.raises(ValueError, match="two numeric columns"):
        why.plot(regions=True)
    flat = nearkin.AutoKNNClassifier().fit(frame[["income", "balance"]], classes)
    axes = flat.plot_regions((1, 25), Figure().subplots(1, 2))
    edges = [np.diff(ax.images[0].get_array(), axis=0).any(axis=2).sum() for ax in axes]
    assert edges[0] > 1.5 * edges[1]


@pytest.fixture(scope="module")
def odd_model():
    X = np.random.default_rng(0).normal(size=(100, 2)) + np.arange(100)[:, None] % 5
    frame = pd.DataFrame(X, columns=ODD[1::3])
    return nearkin.AutoKNNClassifier(100 // 2).fit(frame, pd.Series(ODD * 20, name=ODD[0])), frame


def test_labels_stay_as_typed(odd_model):
    model, frame = odd_model
    why = model.explain([2, 2])
    for draw, labels in [
        (why.plot, ODD),
        (model.evaluate().plot, ODD),
        (model.plot_column_weights, frame),
    ]:
        picture = html.unescape(rendered(draw, "svg", (7, 5)).decode())
        assert all(f">{label}<" in picture for label in labels)
    assert all(label in f"{why}{model.explain([0, 0])}" for label in ODD)
    assert "<script>" not in why._repr_html_()
    loud = nearkin.KNeighborsClassifier(1).fit([[0]], ["\x1b[2Jgone"]).explain([0])
    assert "\x1b" not in str(loud)


def test_the_report_needs_no_network(odd_model, tmp_path):
    model, frame = odd_model
    model.report(tmp_path / "report.html", frame[:2])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "How well it does",
        "The choice of k",
        "How the neighbours are corrected",
        "What became of each column",
        "The worst mistakes",
        "New rows",
    ]
    assert all(link.startswith("data:") for link in re.findall('(?:src|href)="(.{5})', page))
    for picture in re.findall('base64,(.*?)"', page):
        assert not re.search(rb'href="(?!#|data:)', base64.b64decode(picture))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 1200])
def test_the_report_in_a_browser(odd_model, tmp_path, width):
    model, frame = odd_model
    model.report(tmp_path / "report.html", frame[:2])
    (tmp_path / "frame.html").write_text(
        f"""<iframe src="report.html" width="{width}" onload="
        const page = this.contentDocument;
        document.body.textContent = JSON.stringify({{
            heading: page.querySelector('h1').textContent,
            scripts: page.scripts.length,
            pictures: [...page.images].map(image => image.naturalWidth > 0),
            valuesInView: [...page.querySelector('.query').cells].filter(
                cell => cell.textContent && cell.getBoundingClientRect().right <= {width}
            ).length > 1,
            spills: page.documentElement.scrollWidth > page.documentElement.clientWidth,
        }})"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    shown = subprocess.run(
        [*command, (tmp_path / "frame.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    assert json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.DOTALL)[1])) == {
        "heading": f"Predicting {ODD[0]}",
        "scripts": 0,
        "pictures": [True] * 6,
        "valuesInView": True,
        "spills": False,
    }


@pytest.mark.parametrize("kind", [nearkin.KNeighborsClassifier, nearkin.AutoKNNClassifier])
def test_embeddings_are_shown_by_their_names(kind, tmp_path):
    X, y = np.random.default_rng(0).normal(size=(40, 50)), np.arange(40) % 2
    names = [f"sentence {n}, which is longer than a cell usually may be" for n in range(40)]
    model = kind(3).fit(X[:30], y[:30], row_names=names[:30])
    model.partial_fit(X[30:], y[30:], row_names=names[30:]).save(tmp_path / "model")
    for row in (3, 33):
        text = str(nearkin.load(tmp_path / "model").explain(X[row]))
        assert re.search(f"^{names[row]} +0 +1 +yes", text, re.MULTILINE)
        assert not re.search(r"x\d", text)
    with pytest.raises(ValueError, match=r"row_names has shape \(30,\), but there are 40"):
        model.fit(X, y, row_names=names[:30])
    with pytest.raises(ValueError, match="labels such as 'a', but the classes are such as 0"):
        model.evaluate(X[:2], ["a", "b"])


def test_an_explanation_follows_set_params():
    model = nearkin.KNeighborsClassifier(3).fit(TISSUES, ["bad", "bad", "good", "good"])
    assert str(model.explain([3, 7])).startswith("The 3 nearest")
    assert str(model.set_params(n_neighbors=2).explain([3, 7])).startswith("The 2 nearest")


def test_a_negative_share_comes_last():
    model = nearkin.KNeighborsClassifier(1, metric="inner_product").fit([[4, -3, 1]], ["a"])
    shares = model.explain([1, 1, 1]).neighbors[0].shares
    assert list(shares.items()) == [("x0", 2), ("x2", 0.5), ("x1", -1.5)]
