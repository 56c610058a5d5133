"""Time fitting, `choose_k`, `explain` and the command line, beside what one would otherwise write.

python tuning.py [fit] [growth] [choose] [explain] [command]
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from accuracy import grid_search
from sklearn import neighbors
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import nearkin

SCRIPT = """
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
train, new = pd.read_csv("train.csv"), pd.read_csv("new.csv")
model = make_pipeline(StandardScaler(), KNeighborsClassifier(5, n_jobs=-1))
shares = model.fit(train.drop(columns="y"), train.y).predict_proba(new)
new["prediction"], new["confidence"] = model.classes_[shares.argmax(axis=1)], shares.max(axis=1)
new.to_csv("theirs.csv", index=False)
"""


def seconds(job: Callable[..., object], *arguments: object, runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        job(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def table(rows: int, columns: int, classes: int = 3) -> tuple[pd.DataFrame, np.ndarray]:
    signal = {
        "n_informative": max(3, columns // 2),
        "n_redundant": 0,
        "n_clusters_per_class": 1 + (classes < 4),
    }
    X, y = make_classification(rows, columns, n_classes=classes, **signal, random_state=0)
    return pd.DataFrame(X).add_prefix("f"), y


def show(job: str, ours: float, theirs: float) -> None:
    print(f"{job:44}{theirs / ours:7.1f}x  nearkin {ours:.3f} s, other {theirs:.2f} s", flush=True)


def fit() -> None:
    for rows, columns in [(1000, 4), (1000, 20), (10_000, 4), (10_000, 20), (30_000, 8)]:
        X, y = table(rows, columns)
        ours = seconds(nearkin.AutoKNNClassifier().fit, X, y, runs=3)
        show(f"fit {rows:,} x {columns}", ours, seconds(grid_search(True).fit, X, y))


def growth() -> None:
    small, large = (
        seconds(nearkin.AutoKNNClassifier().fit, *table(n, 20), runs=2) for n in (10**5, 10**6)
    )
    print(
        f"fit 100,000 x 20 in {small:.2f} s, and a million in {large:.2f} s: {large / small:.1f} "
        "times"
    )


def choose() -> None:
    for rows, columns, classes in [
        (5000, 4, 3),
        (5000, 10, 0),
        (5000, 20, 2),
        (5000, 64, 10),
        (20_000, 8, 3),
    ]:
        X, y = table(rows, columns, classes or 2)
        X, y = X.to_numpy(), y if classes else y + X.f0.to_numpy()
        search = GridSearchCV(
            neighbors.KNeighborsClassifier() if classes else neighbors.KNeighborsRegressor(),
            {"n_neighbors": range(1, 51)},
            cv=(StratifiedKFold if classes else KFold)(5, shuffle=True, random_state=0),
            scoring="accuracy" if classes else "neg_mean_squared_error",
            refit=False,
        )
        job = functools.partial(nearkin.choose_k, X, y, range(1, 51), 5)
        show(
            f"choose_k {rows:,} x {columns}, {classes or 'no'} classes",
            seconds(job, runs=5),
            seconds(search.fit, X, y),
        )
        np.testing.assert_allclose(
            job().errors, bool(classes) - search.cv_results_["mean_test_score"]
        )


def explain() -> None:
    for columns in (3, 20):
        X, y = table(10**6, columns)
        for model, rows in [
            (nearkin.KNeighborsClassifier(), X.to_numpy()),
            (nearkin.AutoKNNClassifier(), X),
        ]:
            model.fit(rows[100:], y[100:]).predict(rows[:100])
            jobs = (
                model.predict,
                lambda row, model=model: model.explain(row).neighbors,
                lambda row, model=model: str(model.explain(row)),
            )
            first = seconds(jobs[2], rows[:1])
            plain, explained, printed = (
                1000 * np.median([seconds(job, rows[row : row + 1]) for row in range(100)])
                for job in jobs
            )
            print(
                f"{type(model).__name__}, a million x {columns}: predict {plain:.2f} ms, explain "
                f"{explained:.2f} ms, as text {printed:.2f} ms (the first {1000 * first:.0f} ms); "
                f"allowed {3 * plain + 2:.2f} ms"
            )


def run(folder: str, *arguments: str) -> tuple[float, float]:
    """Seconds, and peak memory in MiB. A small Python starts it, so that ours is not counted."""
    starter = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    command = [sys.executable, "-c", starter, sys.executable, *arguments]
    peak = subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, int(peak) / 1024


def command() -> None:
    ours = [
        "-m",
        "nearkin",
        "predict",
        "train.csv",
        "new.csv",
        "--target",
        "y",
        "-k",
        "5",
        "-o",
        "ours.csv",
    ]
    for known, columns in [(10_000, 4), (10_000, 10), (100_000, 20)]:
        X, y = table(known + 10**6, columns)
        with tempfile.TemporaryDirectory() as folder:
            X[:known].round(4).assign(y=y[:known]).to_csv(
                os.path.join(folder, "train.csv"), index=False
            )
            X[known:].round(4).to_csv(os.path.join(folder, "new.csv"), index=False)
            (mine, peak), theirs = (
                min(run(folder, *ours) for _ in range(2)),
                run(folder, "-c", SCRIPT),
            )
            show(f"predict a million x {columns} from {known:,}", mine, theirs[0])
            if columns == 10:
                for _ in range(3):
                    X[known:].round(4).to_csv(
                        os.path.join(folder, "new.csv"), index=False, header=False, mode="a"
                    )
                print(
                    f"    peak {peak:.0f} MiB, and {run(folder, *ours)[1]:.0f} for 4 million; "
                    f"other {theirs[1]:.0f}"
                )
    helps = [
        seconds(
            subprocess.check_output, [sys.executable, "-m", "nearkin", *words, "--help"], runs=5
        )
        for words in ([], ["predict"])
    ]
    print(f"--help in {max(helps):.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, growth, choose, explain, command)}
    for name in sys.argv[1:] or parts:
        parts[name]()
