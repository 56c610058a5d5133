"""What a user of pandas and scikit-learn would write. As a script, it stands in for each command.

Each job imports only what it needs, since that is most of the time of a small one.
"""

import io
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def pipeline(classes: bool, **options: Any) -> Any:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
    from sklearn.pipeline import Pipeline, make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_exclude="number"),
        ),
    )
    kind = KNeighborsClassifier if classes else KNeighborsRegressor
    return Pipeline([("columns", columns), ("knn", kind(**options))])


def grid(classes: bool, **more: Any) -> Any:
    from sklearn.model_selection import GridSearchCV

    choices = {"knn__n_neighbors": [1, 3, 5, 7, 11, 15, 21, 31, 51]}
    others = {"knn__weights": ["uniform", "distance"], "knn__p": [1, 2]}
    return GridSearchCV(pipeline(classes), choices | (more or others))


def explanation(model: Any, known: pd.DataFrame, query: np.ndarray) -> str:
    (distances,), (rows,) = model.kneighbors(query)
    table = known.iloc[rows].assign(distance=distances)
    return f"{table.to_string()}\n{table.level.value_counts().to_dict()}"


def draw_neighbours(ax: Any, model: Any, X: np.ndarray, y: np.ndarray, query: np.ndarray) -> None:
    from sklearn.decomposition import PCA

    plane = PCA(2).fit(some := X[:4000])
    for label in model.classes_:
        ax.scatter(*plane.transform(some[y[:4000] == label]).T, s=9, label=label)
    ringed = X[model.kneighbors(query)[1][0]]
    ax.scatter(*plane.transform(ringed).T, s=120, fc="none", ec="k", label="neighbours")
    ax.scatter(*plane.transform(query).T, s=280, marker="*", label="query")
    ax.set(title=f"Predicted {model.predict(query)[0]}", xlabel="first", ylabel="second")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def write_report(path: Path, model: Any, X: Any, y: Any) -> None:
    """Held-out scores, the confusion matrix, error against k, and five mistakes."""
    from matplotlib.figure import Figure
    from sklearn.metrics import ConfusionMatrixDisplay, classification_report
    from sklearn.model_selection import ValidationCurveDisplay, cross_val_predict

    predicted = cross_val_predict(model, X, y)
    figures, page = [Figure(layout="constrained") for _ in range(2)], io.StringIO()
    ConfusionMatrixDisplay.from_predictions(y, predicted, ax=figures[0].subplots())
    ValidationCurveDisplay.from_estimator(
        model,
        X,
        y,
        param_name="knn__" * hasattr(model, "steps") + "n_neighbors",
        param_range=[1, 3, 5, 7, 11, 15, 21, 31, 51],
        score_type="test",
        ax=figures[1].subplots(),
    )
    page.write(f"<pre>{classification_report(y, predicted)}</pre>")
    for figure in figures:
        figure.savefig(page, format="svg")
    path.write_text(page.getvalue() + pd.DataFrame(X)[predicted != y][:5].to_html())


def main(command: str, source: str) -> None:
    import joblib

    if source == "saved":
        model, known = joblib.load(source)
    else:
        known = pd.read_csv(source)
        X, y = known.drop(columns="level"), known.level
        model = pipeline(True, n_neighbors=15, n_jobs=-1 if len(known) > 50_000 else None)
        if command in ("fit", "predict", "neighbors"):
            model.fit(X, y)
    new = pd.read_csv("new.csv") if command in ("predict", "explain", "neighbors") else None
    if command == "fit":
        joblib.dump((model, known), "saved")
    elif command == "predict":
        shares = model.predict_proba(new)
        answers = {"prediction": model.classes_[shares.argmax(1)], "confidence": shares.max(1)}
        new.assign(**answers).to_csv(sys.stdout, index=False)
    elif command == "explain":
        print(explanation(model[-1], known, model[0].transform(new[:1])))
    elif command == "neighbors":
        distances, rows = model[-1].kneighbors(model[0].transform(new), 5)
        pd.DataFrame({"neighbor": rows.ravel(), "distance": distances.ravel()}).to_csv(sys.stdout)
    elif command == "evaluate":
        from sklearn.model_selection import cross_val_score

        print(cross_val_score(model, X, y).mean())
    elif command == "choose-k":
        print(grid(True, knn__p=[2]).fit(X, y).cv_results_["mean_test_score"])
    else:
        write_report(Path("report.html"), model, X, y)


if __name__ == "__main__":
    main(*sys.argv[1:])
