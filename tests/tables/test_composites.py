"""Columns of text, of vectors, and of places."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import haversine_distances
from support.tables import embedded, flats, reviews

import nearkin
from nearkin import AutoKNNClassifier, AutoKNNRegressor
from nearkin.tables.kinds.words import Words

CASES = {
    "text": (AutoKNNClassifier, reviews, "liked", "review"),
    "vector": (AutoKNNClassifier, embedded, "topic", "e"),
    "place": (AutoKNNRegressor, flats, "rent", "lat & lon"),
}
each_kind = pytest.mark.parametrize("kind", CASES)


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def fitted(kind, rows=300):
    estimator, make, target, _ = CASES[kind]
    return estimator().fit(make(rows), target), make(rows), make(100, 1), target


@each_kind
def test_it_is_one_column_that_predicts(kind):
    model, _, new, target = fitted(kind)
    name = CASES[kind][3]
    assert model.column_kinds_[name] == kind
    assert len(model.column_kinds_) == 2
    assert not model.dropped_columns_
    assert model.score(new, target) > 0.9
    assert model.evaluate().score > 0.9
    why = model.explain(new.iloc[0])
    assert why.prediction == pytest.approx(model.predict(new[:1])[0], rel=1e-12)
    assert sum(why.neighbors[0].shares.values()) == pytest.approx(1)
    assert name in why.neighbors[0].shares


@each_kind
def test_no_order_or_batch_matters(kind):
    model, table, new, target = fitted(kind)
    shuffled = type(model)().fit(table.sample(frac=1, random_state=1).iloc[:, ::-1], target)
    np.testing.assert_array_equal(answers(shuffled, new), answers(model, new))
    alone = np.concatenate([answers(model, new[row : row + 1]) for row in range(9)])
    np.testing.assert_array_equal(alone, answers(model, new)[:9])


@each_kind
def test_it_grows_and_is_saved(kind, tmp_path):
    model, _, new, target = fitted(kind)
    model.partial_fit(new[:50], target).save(tmp_path / "model")
    assert model.explain(new.iloc[7]).distances[0] == 0
    for other in (nearkin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(answers(other, new), answers(model, new))
        assert str(other.explain(new.iloc[60])) == str(model.explain(new.iloc[60]))
    model.report(tmp_path / "report.html", new[:1])
    assert f"<td>{kind}<" in (tmp_path / "report.html").read_text("utf-8")


@each_kind
def test_it_may_have_gaps(kind):
    estimator, make, target, name = CASES[kind]
    table, new, source = make(300), make(100, 1), name.partition(" ")[0]
    table.loc[::7, source] = None
    model = estimator().fit(table, target)
    assert model.score(new, target) > 0.85
    row = new.iloc[0].to_dict() | {source: None}
    assert source in model.explain(row).gaps
    assert np.isfinite(answers(model, [row])).all()


def test_words_are_weighted_as_tf_idf():
    texts = reviews(60).review.to_numpy(object)
    words = Words.fit(texts)
    oracle = TfidfVectorizer(sublinear_tf=True, vocabulary=words.words).fit_transform(texts)
    np.testing.assert_allclose(words.matrix(texts).toarray(), oracle.toarray(), atol=1e-12)


def test_words_are_found_in_any_script():
    words = Words.fit(
        np.array(["Caf\u00e9, CAFE\u0301!", "好吃", "не плохо", "'isn\u2019t'"], object)
    )
    assert set(words.words) == {"café", "好", "吃", "не", "плохо", "isn't"}


def test_text_is_explained_by_shared_words():
    model, _, new, _ = fitted("text")
    why = model.explain(new.iloc[0])
    for row in why.neighbors:
        both = set(row.values["review"].split()) & set(new.review[0].split())
        listed = set((row.relations["review"] or "").replace(",", "").split())
        assert listed <= both
        assert len(listed) == min(len(both), 6)
    assert "shared words" in str(why)
    strange = model.explain({"review": "entirely unknown", "price": 5})
    assert strange.is_far
    assert "no word that the model knows" in str(strange)


def test_the_typing_of_accents_and_spaces_changes_nothing():
    table, new = reviews(100), reviews(20, 1)
    tails = " caf\u00e9", "\u00a0 cafe\u0301"
    models = [
        AutoKNNClassifier().fit(table.assign(review=table.review + t), "liked") for t in tails
    ]
    np.testing.assert_array_equal(*(model.predict_proba(new) for model in models))


def test_text_without_spaces_is_text():
    rng = np.random.default_rng(0)
    liked = rng.random(200) < 0.5
    signs = ["".join(map(chr, rng.integers(0x4E00, 0x4E80, 12))) for _ in liked]
    texts = np.char.add(signs, np.where(liked, "很好", "很差"))
    model = AutoKNNClassifier().fit({"review": texts[:150]}, liked[:150])
    assert model.score({"review": texts[150:]}, liked[150:]) > 0.95


def test_text_that_tells_nothing_is_used_only_on_request():
    table = reviews(300).assign(liked=lambda table: table.price > 15)
    assert AutoKNNClassifier().fit(table, "liked").dropped_columns_ == {"review": "free text"}
    assert AutoKNNClassifier(keep="review").fit(table, "liked").column_kinds_["review"] == "text"


def test_a_few_sentences_are_enough():
    texts = [
        "the tea was cold",
        "cold and late again",
        "a lovely warm meal",
        "lovely staff, thanks",
    ]
    model = AutoKNNClassifier(1).fit({"note": texts}, ["bad", "bad", "good", "good"])
    assert model.predict({"note": ["Lovely!", "so cold"]}).tolist() == ["good", "bad"]


def test_vectors_are_the_same_in_any_form():
    table = embedded(60)
    vectors, y = np.stack(table.e), table.topic.to_numpy()
    plain = nearkin.Index(vectors[:50]).query(vectors[50], 3).distances[0]
    texts, tensors = [str(row) for row in vectors.tolist()], list(torch.tensor(vectors))
    for cells in (vectors, vectors.tolist(), texts, tensors):
        for frame in (dict, pl.DataFrame)[: 1 + (cells is not tensors)]:
            model = AutoKNNClassifier(3, scaling="none", metric="euclidean")
            model.fit(frame({"e": cells[:50]}), y[:50])
            np.testing.assert_allclose(model.explain({"e": cells[50]}).distances, plain)


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ([1.0, 2.0], "vectors of 24 values, but this one has 2"),
        ([np.nan] + [0.0] * 23, "has a value missing"),
        ("[0.1 0.2 ... 0.3]", "vectors of 24 values, but this one has 4"),
    ],
)
def test_a_broken_vector_is_refused(cell, fault):
    model, table, *_ = fitted("vector", 40)
    with pytest.raises(ValueError, match=f"row 0: column 'e' .*{fault}"):
        model.predict([{"e": cell, "age": 30}])
    with pytest.raises(ValueError, match=f"row 39: column 'e' .*{fault}"):
        model.fit(table.assign(e=[*table.e[:39], cell]), "topic")


@pytest.mark.parametrize("longitude", [10.7, 180])
def test_a_place_is_measured_in_kilometres(longitude):
    table = flats(400, longitude=longitude)
    model = AutoKNNRegressor(25).fit(table[["lat", "lon"]], table.rent)
    why = model.explain({"lat": 60.01, "lon": longitude})
    places = np.radians(table[["lat", "lon"]].to_numpy()[why.indices])
    km = haversine_distances(np.radians([[60.01, longitude]]), places)[0] * 6371.0088
    np.testing.assert_allclose([row.relations["lat & lon"] for row in why.neighbors], km, atol=1e-3)
    np.testing.assert_allclose(why.distances / km, np.mean(why.distances / km), rtol=0.12)
    ax = why.plot(Figure().subplots(), regions=True)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lon", "lat")
    assert ax.get_aspect() == pytest.approx(2, rel=0.01)
    assert np.ptp(ax.get_xlim()) < 2
    assert any(text.get_text().endswith(" km") for text in ax.texts)
    assert len(model.plot_regions((1, 9), Figure().subplots(1, 2))) == 2


def test_degrees_stay_numbers_if_they_may_be_none_or_the_user_measures():
    table = flats(60)
    radians = table.assign(lat=np.radians(table.lat), lon=np.radians(table.lon))
    for model, rows in [(AutoKNNRegressor(), radians), (AutoKNNRegressor(scaling="none"), table)]:
        assert set(model.fit(rows, "rent").column_kinds_.values()) == {"number"}
    model = AutoKNNRegressor().fit(table, "rent")
    assert (
        model.explain(table.iloc[0]).plot(Figure().subplots(), columns=["lat", "sqm"]).get_xlabel()
        == "lat"
    )
    with pytest.raises(ValueError, match="'lat' has 120, which is no latitude"):
        model.predict(table.assign(lat=120))
    with pytest.raises(ValueError, match="'lat' has -999, which is no latitude"):
        model.fit(table.assign(lat=[-999, *table.lat[1:]]), "rent")


def test_a_places_weight_can_be_given_back():
    model, table, *_ = fitted("place")
    again = AutoKNNRegressor(column_weights=model.column_weights_).fit(table, "rent")
    assert again.column_weights_ == model.column_weights_
    assert again.evaluate().score > 0.9


def test_a_few_stray_places_do_no_harm():
    model, table, new, _ = fitted("place")
    table.loc[:2, ["lat", "lon"]] = 0.0
    assert (
        AutoKNNRegressor().fit(table, "rent").score(new, "rent") > model.score(new, "rent") - 0.01
    )


def test_each_pair_is_a_place():
    start, end = flats(60), flats(60, 1)
    table = pd.DataFrame(
        {
            "toLng": end.lon,
            "from_latitude": start.lat,
            "from_longitude": start.lon,
            "toLat": end.lat,
        }
    )
    kinds = AutoKNNRegressor().fit(table, start.rent).column_kinds_
    assert kinds == {"from_latitude & from_longitude": "place", "toLat & toLng": "place"}
