"""Held-out quality of the automatic estimators, beside a grid search and a random forest.

    python accuracy.py FOLDER [--rows 1000] [--others]

Every contender gets the same columns and the same folds, and tunes inside the training rows. A
table of up to 2.5 times --rows is cut into 5 folds. From a larger one, --rows training rows and
up to 3,000 test rows are drawn three times. Scores are accuracy or R², times 100.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, neighbors
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import nearkin
from nearkin.files.read.formats import ReadOptions, read_table
from nearkin.tables.inference import read_columns

# file: target, whether it holds classes, and columns that would give it away
TABLES = {
    **dict.fromkeys(("dna.csv", "sonar.csv", "vehicle.csv", "housevotes.csv"), ("Class", True)),
    "glass.csv": ("Type", True),
    "letter.csv": ("lettr", True),
    "pima_na.csv": ("diabetes", True),
    "titanic3.csv": ("survived", True, "boat", "body"),
    "adult.data": ("last", True),
    "credit-g.arff": ("class", True),
    "ozone.csv": ("V4", False),
    "california.csv": ("MedHouseVal", False),
    "diamonds.csv": ("price", False),
    "Carseats.csv": ("Sales", False),
    "winequality-red.csv": ("quality", False),
}
OTHERS = {
    "Dry_Bean_Dataset.xlsx": ("Class", True),
    "pendigits.tra": ("last", True),
    "optdigits.tra": ("last", True),
    "vowel.csv": ("Class", True, "V1"),
    "AirQualityUCI.csv": ("CO(GT)", False),
    "penguins.csv": ("body_mass_g", False),
}
GRID = {
    "n_neighbors": [1, 3, 5, 7, 9, 11, 15, 21, 31],
    "weights": ["uniform", "distance"],
    "p": [1, 2],
}
Problem = tuple[str, pd.DataFrame, np.ndarray, bool]


def read(path: Path, target: str, classes: bool, *leaks: str) -> Problem:
    table = read_table(str(path), ReadOptions(missing=("-200",) * ("Air" in path.name)), [])
    target = table.names[table.locate(target)]
    columns, left_out = read_columns(table, len(table), drop=leaks, keep=(), categorical=())
    frame = pd.DataFrame(
        {
            column.name: column.shown(slice(None)) if column.levels else column.values
            for column in columns
            if column.name not in left_out
        }
    ).dropna(subset=target)
    return path.stem, frame.drop(columns=target), frame[target].to_numpy(), classes


def bundled() -> Iterator[Problem]:
    """scikit-learn's own tables, and made-up ones where a few columns carry all the signal."""
    X = np.random.default_rng(1).normal(size=(1000, 30))
    noise = np.random.default_rng(2).normal(size=1000)
    for name, (rows, y), classes in [
        ("breast cancer", datasets.load_breast_cancer(return_X_y=True), True),
        ("wine cultivars", datasets.load_wine(return_X_y=True), True),
        (
            "5 of 100 columns",
            datasets.make_classification(1000, 100, n_informative=5, n_redundant=0, random_state=7),
            True,
        ),
        ("ring, 2 of 30", (X, np.hypot(X[:, 4], X[:, 20]) > 1.18), True),
        ("parity, 3 of 12", (X[:, :12], X[:, :3].prod(axis=1) > 0), True),
        ("diabetes", datasets.load_diabetes(return_X_y=True), False),
        (
            "linear, 4 of 50",
            datasets.make_regression(1000, 50, n_informative=4, noise=20, random_state=7),
            False,
        ),
        ("product, 2 of 30", (X, X[:, 7] * X[:, 8] + 0.3 * noise), False),
        (
            "steps, 3 of 30",
            (X, 2.0 * (X[:, 0] > 0.3) + (X[:, 1] > -0.5) * (X[:, 2] < 0) + 0.3 * noise),
            False,
        ),
    ]:
        yield name, pd.DataFrame(rows).add_prefix("f"), y, classes


def prepared(model: object) -> object:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=50)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=words
    )
    return make_pipeline(columns, model)


def grid_search(classes: bool) -> object:
    """The columns are prepared once, not in each of its fits, which only makes it faster."""
    kind = neighbors.KNeighborsClassifier if classes else neighbors.KNeighborsRegressor
    return prepared(GridSearchCV(kind(), GRID, cv=KFold(5, shuffle=True, random_state=0)))


def contenders(classes: bool) -> list:
    forest = ensemble.RandomForestClassifier if classes else ensemble.RandomForestRegressor
    ours = nearkin.AutoKNNClassifier if classes else nearkin.AutoKNNRegressor
    return [ours(), grid_search(classes), prepared(forest(random_state=0, n_jobs=-1))]


def splits(count: int, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    if count <= 2.5 * rows:
        yield from KFold(5, shuffle=True, random_state=1).split(np.arange(count))
        return
    for seed in range(1, 4):
        order = np.random.default_rng(seed).permutation(count)
        yield order[:rows], order[rows : rows + 3000]


def compare(name: str, X: pd.DataFrame, y: np.ndarray, classes: bool, rows: int) -> np.ndarray:
    results = []
    for train, test in splits(len(y), rows):
        for model in contenders(classes):
            start = time.perf_counter()
            model.fit(X.iloc[train], y[train])
            seconds = time.perf_counter() - start
            results.append((100 * model.score(X.iloc[test], y[test]), seconds))
    scores, seconds = np.reshape(results, (-1, 3, 2)).mean(axis=0).T
    cells = "".join(f"{score:9.1f}" for score in scores)
    print(f"{name:20}{len(train):7}{cells}{seconds[0]:9.2f}{seconds[1]:9.2f}", flush=True)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--others", action="store_true", help="tables that nothing was tuned on")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    listed = OTHERS if asked.others else TABLES
    if absent := [name for name in listed if not (asked.folder / name).exists()]:
        print(f"not in the folder, so not counted: {', '.join(absent)}")
    problems = [
        read(asked.folder / name, *how) for name, how in listed.items() if name not in absent
    ]
    problems += bundled() if asked.others else []
    nearkin.AutoKNNClassifier().fit(*datasets.load_digits(return_X_y=True))  # loads the kernels
    for wanted, measure in [(True, "accuracy"), (False, "R²")]:
        print(f"{measure:20}   rows  nearkin     grid   forest    fit s   grid s")
        found = [compare(*problem, asked.rows) for problem in problems if problem[3] == wanted]
        print(f"{'mean':27}" + "".join(f"{mean:9.1f}" for mean in np.mean(found, axis=0)) + "\n")
