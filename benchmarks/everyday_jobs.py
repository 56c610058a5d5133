"""Every public function and command, and what a user would write without nearkin.

A job takes the data and says whether it is nearkin's turn. It prepares what is not to be timed, and
returns what is.
"""

import functools
import io
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import without_nearkin as other
from matplotlib.figure import Figure
from scipy.spatial import cKDTree
from sklearn import neighbors
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.model_selection import GridSearchCV, cross_val_score

import nearkin

K = 5
Timed = Callable[[], Any]
JOBS: dict[str, tuple[str, Callable[["Data", bool], Timed]]] = {}


class Data:
    """`size` rows to search, and a fifth as many queries, up to 10,000."""

    def __init__(self, size: int, folder: Path) -> None:
        self.folder, count = folder, size + min(size // 5, 10_000)
        rng = np.random.default_rng(2027)
        causes = rng.standard_t(5, (count, 4))
        bent = np.column_stack([causes, np.sin(2 * causes), causes * causes[:, ::-1] / 3])
        readings = bent @ rng.normal(size=(12, 7)) + 0.3 * rng.normal(size=(count, 7))
        topics = rng.standard_normal((200, 96), np.float32)[rng.zipf(1.3, count) % 200]
        wide = topics + rng.standard_normal((count, 96), np.float32)
        amounts = causes[:, 0] + np.sin(2 * causes[:, 1]) + 0.3 * rng.normal(size=count)
        labels = np.array(["low", "middle", "high"])[np.digitize(amounts, [-0.6, 0.8])]
        frame = pd.DataFrame(readings[:, :5].round(3), columns=[*"abcde"]).assign(
            spent=np.where(rng.random(count) < 0.05, np.nan, np.exp(causes[:, 0] / 3 + 5).round(2)),
            region=np.array(["north", "east", "south", "west"])[(causes[:, 1] * 2).astype(int) % 4],
            member=np.where(causes[:, 2] > 0.3, "yes", "no"),
        )
        self.X, self.Q, self.wide, self.wide_Q = (
            part for whole in (readings, wide) for part in (whole[:size], whole[size:])
        )
        self.y, self.amounts, self.new_y = labels[:size], amounts[:size], labels[size:]
        self.frame, self.new = frame[:size], frame[size:]
        self.mask = rng.random(size) < 0.3
        # Within which a typical query has about ten rows.
        self.radius = float(np.median(cKDTree(self.X).query(self.Q[:50], [10])[0]))
        self.frame.assign(level=self.y).to_csv(folder / "train.csv", index=False)
        self.new.to_csv(folder / "new.csv", index=False)


def job(name: str, alternative: str) -> Callable[[Any], Any]:
    return lambda prepare: JOBS.setdefault(name, (alternative, prepare)) and prepare


def tree(X: np.ndarray) -> Any:
    return cKDTree(X, balanced_tree=False)


def nearest(built: Any, Q: np.ndarray, k: int = K) -> Any:
    """On every core where that is the faster, as for all the alternatives."""
    return built.query(Q, k, workers=-1 if len(Q) > 500 else 1)


def cores(data: Data) -> int | None:
    return -1 if len(data.X) > 50_000 else None


def drawn(draw: Callable[[Any], Any]) -> Timed:
    def picture() -> None:
        figure = Figure(layout="constrained")
        draw(figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    return picture


@job("Index.query, 7 columns", "cKDTree")
def _(d: Data, ours: bool) -> Timed:
    return lambda: nearkin.Index(d.X).query(d.Q, K) if ours else nearest(tree(d.X), d.Q)


@job("Index.query, 96 columns", "NearestNeighbors")
def _(d: Data, ours: bool) -> Timed:
    if ours:
        return lambda: nearkin.Index(d.wide).query(d.wide_Q, K)
    return lambda: neighbors.NearestNeighbors().fit(d.wide).kneighbors(d.wide_Q)


@job("Index.query, tensors, cosine", "a product and topk")
def _(d: Data, ours: bool) -> Timed:
    import torch

    X, Q, unit = torch.tensor(d.wide), torch.tensor(d.wide_Q), torch.nn.functional.normalize

    def theirs() -> Any:
        rows = unit(X).T
        return [(part @ rows).topk(K) for part in unit(Q).split(256)]

    return (lambda: nearkin.Index(X, "cosine").query(Q, K)) if ours else theirs


@job("Index.query(None)", "cKDTree")
def _(d: Data, ours: bool) -> Timed:
    return lambda: nearkin.Index(d.X).query(None, K) if ours else nearest(tree(d.X), d.X, K + 1)


@job("Index.query, 200 single rows", "cKDTree")
def _(d: Data, ours: bool) -> Timed:
    built, rows = nearkin.Index(d.X) if ours else tree(d.X), list(np.resize(d.Q, (200, 7)))
    return lambda: [built.query(row, K) for row in rows]


@job("Index.query(among=)", "a cKDTree of those rows")
def _(d: Data, ours: bool) -> Timed:
    index, masks = nearkin.Index(d.X), [d.mask, np.roll(d.mask, 1)]
    if ours:
        return lambda: [index.query(d.Q, K, among=mask) for mask in masks]
    return lambda: [np.flatnonzero(mask)[nearest(tree(d.X[mask]), d.Q)[1]] for mask in masks]


@job("Index.query_radius", "cKDTree")
def _(d: Data, ours: bool) -> Timed:
    if ours:
        return lambda: nearkin.Index(d.X).query_radius(d.Q, d.radius)
    return lambda: tree(d.X).query_ball_point(d.Q, d.radius, workers=cores(d) or 1)


@job("Index.add and remove, then query", "a new cKDTree")
def _(d: Data, ours: bool) -> Timed:
    index, rows = nearkin.Index(d.X), [d.X]

    def change() -> Any:
        index.remove(index.ids[:10])
        index.add(d.Q[:10])
        return index.query(d.Q, K)

    def rebuild() -> Any:
        rows[0] = np.vstack([rows[0][10:], d.Q[:10]])
        return nearest(tree(rows[0]), d.Q)

    return change if ours else rebuild


@job("Index.save and load, then query", "a pickled cKDTree")
def _(d: Data, ours: bool) -> Timed:
    built, path = nearkin.Index(d.X) if ours else tree(d.X), d.folder / "index"

    def theirs() -> Any:
        path.write_bytes(pickle.dumps(built))
        return nearest(pickle.loads(path.read_bytes()), d.Q)

    return (lambda: built.save(path) or nearkin.Index.load(path).query(d.Q, K)) if ours else theirs


def estimator(d: Data, ours: bool, name: str, **options: Any) -> Any:
    if name.startswith("Radius") or "radius" in options:
        options["radius"] = d.radius
    kind = getattr(nearkin if ours else neighbors, name)
    return kind(n_jobs=None if ours else cores(d), **options)


def _drop_in(name: str, method: str, options: dict[str, Any], d: Data, ours: bool) -> Timed:
    y, more = d.amounts if "Regressor" in name else d.y, [d.new_y] * (method == "score")
    return lambda: getattr(estimator(d, ours, name, **options).fit(d.X, y), method)(d.Q, *more)


for _name, _method, _options in [
    ("KNeighborsClassifier", "predict", {}),
    ("KNeighborsClassifier", "predict_proba", {"weights": "distance"}),
    ("KNeighborsClassifier", "score", {"p": 1}),
    ("KNeighborsRegressor", "predict", {}),
    ("RadiusNeighborsClassifier", "predict", {"outlier_label": "most_frequent"}),
    ("RadiusNeighborsRegressor", "predict", {}),
    ("NearestNeighbors", "kneighbors", {}),
    ("NearestNeighbors", "radius_neighbors", {"radius": None}),
    ("KNeighborsTransformer", "transform", {}),
    ("RadiusNeighborsTransformer", "transform", {}),
]:
    job(f"{_name}.{_method}", "scikit-learn")(functools.partial(_drop_in, _name, _method, _options))


@job("kneighbors_graph", "scikit-learn")
def _(d: Data, ours: bool) -> Timed:
    home, n_jobs = (nearkin, None) if ours else (neighbors, cores(d))
    return lambda: home.kneighbors_graph(d.X, K, n_jobs=n_jobs)


@job("radius_neighbors_graph", "scikit-learn")
def _(d: Data, ours: bool) -> Timed:
    home, n_jobs = (nearkin, None) if ours else (neighbors, cores(d))
    return lambda: home.radius_neighbors_graph(d.X, d.radius, n_jobs=n_jobs)


@job("predict_interval", "kneighbors and np.quantile")
def _(d: Data, ours: bool) -> Timed:
    model = estimator(d, ours, "KNeighborsRegressor", n_neighbors=20).fit(d.X, d.amounts)
    if ours:
        return lambda: model.predict_interval(d.Q)
    return lambda: np.quantile(d.amounts[model.kneighbors(d.Q)[1]], [0.05, 0.95], axis=1)


@job("predict on a Dask array", "map_blocks")
def _(d: Data, ours: bool) -> Timed:
    import dask.array as da

    model = estimator(d, ours, "KNeighborsRegressor").fit(d.X, d.amounts)
    Q = da.from_array(d.Q, chunks=(len(d.Q) // 4, -1))
    if ours:
        return lambda: model.predict(Q).compute()
    return lambda: Q.map_blocks(model.predict, drop_axis=1, dtype=float).compute()


@job("partial_fit, then predict", "a new fit")
def _(d: Data, ours: bool) -> Timed:
    model = estimator(d, ours, "KNeighborsClassifier").fit(d.X, d.y)
    if ours:
        return lambda: model.partial_fit(d.Q[:1], d.new_y[:1]).predict(d.Q)
    return lambda: model.fit(np.vstack([d.X, d.Q[:1]]), np.append(d.y, d.new_y[0])).predict(d.Q)


def _stored(model: Any, Q: Any, path: Path, ours: bool) -> Timed:
    if ours:
        return lambda: model.save(path) or nearkin.load(path).predict(Q)
    return lambda: joblib.dump(model, path) and joblib.load(path).predict(Q)


@job("save and load, then predict", "joblib")
def _(d: Data, ours: bool) -> Timed:
    model = estimator(d, ours, "KNeighborsClassifier").fit(d.X, d.y)
    return _stored(model, d.Q, d.folder / "model", ours)


@job("explain, as text", "kneighbors and a frame")
def _(d: Data, ours: bool) -> Timed:
    model = estimator(d, ours, "KNeighborsClassifier").fit(d.X, d.y)
    if ours:
        return lambda: str(model.explain(d.Q[0]))
    known = pd.DataFrame(d.X).assign(level=d.y)
    return lambda: other.explanation(model, known, d.Q[:1])


@job("evaluate", "cross_val_score")
def _(d: Data, ours: bool) -> Timed:
    model = estimator(d, ours, "KNeighborsClassifier")
    if ours:
        return lambda: model.fit(d.X, d.y).evaluate(cv=5).score
    return lambda: cross_val_score(model, d.X, d.y)


@job("choose_k", "GridSearchCV")
def _(d: Data, ours: bool) -> Timed:
    if ours:
        return lambda: nearkin.choose_k(d.X, d.y, range(1, 31), 5)
    model = estimator(d, ours, "KNeighborsClassifier")
    return lambda: GridSearchCV(model, {"n_neighbors": range(1, 31)}, refit=False).fit(d.X, d.y)


@job("Explanation.plot", "PCA and Matplotlib")
def _(d: Data, ours: bool) -> Timed:
    model = estimator(d, ours, "KNeighborsClassifier").fit(d.X, d.y)
    if ours:
        return drawn(lambda ax: model.explain(d.Q[0]).plot(ax))
    return drawn(lambda ax: other.draw_neighbours(ax, model, d.X, d.y, d.Q[:1]))


@job("plot_regions", "DecisionBoundaryDisplay")
def _(d: Data, ours: bool) -> Timed:
    X, codes = d.X[:, :2], np.unique(d.y, return_inverse=True)[1]
    model = estimator(d, ours, "KNeighborsClassifier").fit(X, codes)

    def theirs(ax: Any) -> None:
        DecisionBoundaryDisplay.from_estimator(model, X, grid_resolution=240, ax=ax, alpha=0.2)
        ax.scatter(*X[:4000].T, c=codes[:4000])

    return drawn((lambda ax: model.plot_regions([K], [ax])) if ours else theirs)


def _tuned(d: Data, ours: bool, y: np.ndarray) -> Any:
    """Fitted with the same k on both sides, so that what follows is the same job."""
    classes = y.dtype.kind != "f"
    if ours:
        return (nearkin.AutoKNNClassifier if classes else nearkin.AutoKNNRegressor)(15).fit(
            d.frame, y
        )
    return other.pipeline(classes, n_neighbors=15, n_jobs=cores(d)).fit(d.frame, y)


@job("AutoKNNClassifier.fit", "a grid search")
def _(d: Data, ours: bool) -> Timed:
    return lambda: (nearkin.AutoKNNClassifier() if ours else other.grid(True)).fit(d.frame, d.y)


@job("AutoKNNRegressor.fit", "a grid search")
def _(d: Data, ours: bool) -> Timed:
    model = nearkin.AutoKNNRegressor() if ours else other.grid(False)
    return lambda: model.fit(d.frame, d.amounts)


@job("AutoKNNClassifier.predict", "a pipeline")
def _(d: Data, ours: bool) -> Timed:
    return functools.partial(_tuned(d, ours, d.y).predict, d.new)


@job("AutoKNNClassifier.predict_proba, one row", "a pipeline")
def _(d: Data, ours: bool) -> Timed:
    return functools.partial(_tuned(d, ours, d.y).predict_proba, d.new[:1])


@job("AutoKNNRegressor.predict_interval", "kneighbors and np.quantile")
def _(d: Data, ours: bool) -> Timed:
    model = _tuned(d, ours, d.amounts)
    if ours:
        return lambda: model.predict_interval(d.new)
    return lambda: np.quantile(
        d.amounts[model[-1].kneighbors(model[0].transform(d.new))[1]], [0.05, 0.95], axis=1
    )


@job("AutoKNNClassifier.partial_fit, then predict", "a new fit of a pipeline")
def _(d: Data, ours: bool) -> Timed:
    model, X, y = _tuned(d, ours, d.y), d.new[:1], d.new_y[:1]
    if ours:
        return lambda: model.partial_fit(X, y).predict(d.new)
    return lambda: model.fit(pd.concat([d.frame, X]), np.append(d.y, y)).predict(d.new)


@job("AutoKNNClassifier.save and load, then predict", "joblib")
def _(d: Data, ours: bool) -> Timed:
    return _stored(_tuned(d, ours, d.y), d.new, d.folder / "model", ours)


@job("AutoKNNClassifier.explain, as text", "kneighbors and a frame")
def _(d: Data, ours: bool) -> Timed:
    model, known, row = _tuned(d, ours, d.y), d.frame.assign(level=d.y), d.new[:1]
    if ours:
        return lambda: str(model.explain(row))
    return lambda: other.explanation(model[-1], known, model[0].transform(row))


@job("AutoKNNClassifier.evaluate", "cross_val_score of a grid search")
def _(d: Data, ours: bool) -> Timed:
    if ours:
        return nearkin.AutoKNNClassifier().fit(d.frame, d.y).evaluate
    return lambda: cross_val_score(other.grid(True), d.frame, d.y)


@job("report", "cross-validation and Matplotlib")
def _(d: Data, ours: bool) -> Timed:
    model, path = estimator(d, ours, "KNeighborsClassifier").fit(d.X, d.y), d.folder / "page.html"
    return lambda: model.report(path) if ours else other.write_report(path, model, d.X, d.y)


class Peak(int):
    """A command's KiB. A small Python starts it, so that this process's are not counted."""


_STARTER = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def _command(words: str, first: str, d: Data, ours: bool) -> Timed:
    def run(words: str) -> Peak:
        program = (
            ["-m", "nearkin", *words.split()] if ours else [other.__file__, *words.split()[:2]]
        )
        starter = [sys.executable, "-S", "-c", _STARTER, sys.executable]
        return Peak(subprocess.check_output([*starter, *program], cwd=d.folder))

    if first:
        run(first)
    return functools.partial(run, words)


_FIT = "fit train.csv -t level -k 15 -o saved"
for _words, _first in [
    ("predict train.csv new.csv -t level -k 15", ""),
    (_FIT, ""),
    ("predict saved new.csv", _FIT),
    ("explain saved new.csv --row 1", _FIT),
    ("evaluate train.csv -t level -k 15", ""),
    ("choose-k train.csv -t level", ""),
    ("neighbors train.csv new.csv --drop level --scale standard", ""),
    ("report train.csv -t level -k 15", ""),
]:
    job(f"nearkin {_words.split()[0]}{' MODEL' * bool(_first)}", "pandas and scikit-learn")(
        functools.partial(_command, _words, _first)
    )
