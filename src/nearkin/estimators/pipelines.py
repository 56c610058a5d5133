"""Explain a scikit-learn pipeline's answer in the table's own names and values."""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from nearkin.estimators.supervised import Supervised, as_row
from nearkin.estimators.undoing import Columns, Traced, agree, names_in, names_out, undone
from nearkin.explanation.evidence import plain
from nearkin.show.results import Explanation
from nearkin.tables.conversion import as_frame, as_table, counted_names
from nearkin.tables.labels import is_missing
from nearkin.tables.table import Table

_DIGITS = 13


def explain(pipeline: Any, row: Any, X: Any = None, *, output: int = 0) -> Explanation:
    """Show the neighbours behind a pipeline's answer, with the table's own names and values.

    Scalers, encoders, imputers and selectors are undone. A step that mixes or loses values, such
    as PCA, cannot be, so its outputs are shown, and the table's own values only if `X` is given.

    Parameters
    ----------
    pipeline : estimator
        A fitted pipeline, or a search over one, that ends in one of nearkin's classifiers or
        regressors. Such a model alone will do too.
    row : sequence, mapping, str, or a table of one row
        The query, as the pipeline takes it.
    X : array-like or data frame, optional
        The table that the pipeline was fitted on, for the neighbours' cells and labels. Without it,
        a cell that an imputer has filled shows as filled, and its column is listed in `inexact`.
    output : int, default=0
        Which target to explain, if there are several.

    Returns
    -------
    Explanation
        The answer and the whole reason for it.

    Raises
    ------
    TypeError
        If the pipeline ends in another library's model.
    ValueError
        If it is not fitted, the row lacks a column, or `X` is another table.

    Examples
    --------
    >>> import nearkin
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> pipeline = make_pipeline(StandardScaler(), nearkin.KNeighborsClassifier(1))
    >>> pipeline = pipeline.fit([[100], [900]], ["low", "high"])
    >>> nearkin.explain(pipeline, [200]).neighbors[0].values
    {'x0': 100.0}
    """
    steps, last = _steps_of(pipeline)
    if not isinstance(last, Supervised):
        kind = f"{type(last).__module__.partition('.')[0]}'s {type(last).__name__}"
        raise TypeError(f"the last step must be nearkin's classifier or regressor, not {kind}")
    if not steps:
        return last.explain(row, output=output)
    earlier = Pipeline([(str(place), step) for place, step in enumerate(steps)])
    given = transformed = _as_input(row, getattr(steps[0], "feature_names_in_", None))
    for step in steps:
        transformed = step.transform(transformed)
    why = last.explain(transformed, output=output)
    names = names_in(earlier, [])
    columns = undone(earlier, names, _traced(why, names_out(earlier, names)))
    query = _cells(_as_table(given), names)
    is_narrow = getattr(transformed, "dtype", None) == np.float32
    columns = _with_query(columns, query, exact=not is_narrow)
    return _showing(why, columns) if X is None else _from_table(why, columns, query, _as_table(X))


def _with_query(columns: Columns, query: dict[str, list[Any]], *, exact: bool) -> Columns:
    """Put in the query's cells as they were given. A date that has become a number is not it."""
    found = Columns()
    for name, column in columns.items():
        cells = _rounded(column.cells)
        (given,) = query.get(name, cells[:1])
        if isinstance(cells[0], float) and not (is_missing(given) or isinstance(given, Number)):
            found[f"{name} (as a number)"] = column
        else:
            is_exact = name not in query or (exact and column.is_exact)
            found[name] = Traced(np.array([given, *cells[1:]], object), column.parts, is_exact)
    return found


def _from_table(
    why: Explanation, columns: Columns, query: dict[str, list[Any]], table: Table
) -> Explanation:
    samples, names = why.model.samples, list(query)
    fitted = samples.size if samples.used is None else len(samples.used)
    if len(table) != fitted:
        raise ValueError(f"X has {len(table)} rows, but the pipeline was fitted on {fitted}")
    own = Columns()
    for name, cells in _cells(table.take(samples.places_of(why.nearby.rows)), names).items():
        undone_column = columns.get(name)
        parts = undone_column.parts if undone_column else np.zeros((2, len(cells)))
        is_known = undone_column and undone_column.is_exact
        if is_known and not all(map(agree, cells, columns[name].cells[1:])):
            raise ValueError(
                f"X differs in {name!r} from the table that the pipeline was fitted on; give the "
                "same rows in the same order"
            )
        own[name] = Traced(np.array([*query[name], *cells], object), parts)
    if table.labels is not None:
        labels = table.labels[samples.places_of(np.arange(samples.size))]
        model = dataclasses.replace(why.model, samples=samples._replace(labels=labels))
        why = dataclasses.replace(why, model=model)
    return _showing(why, own | {name: each for name, each in columns.items() if name not in own})


def _steps_of(estimator: Any) -> tuple[list[Any], Any]:
    """Return the steps that transform a query, and the model."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if not isinstance(estimator, Pipeline):
        return [], estimator
    inner, last = _steps_of(estimator[-1])
    steps = [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
    return steps + inner, last


def _as_input(row: Any, names: Any) -> Any:
    if isinstance(row, str):
        return [row]
    rows = as_row(row)
    if not isinstance(rows, list | tuple | np.ndarray):
        return rows
    if isinstance(first := rows[0], Mapping):
        if names is None:
            return [list(each.values()) for each in rows]
        table = Table(list(map(str, first)), [])
        rows = [[list(each.values())[table.find(name)] for name in names] for each in rows]
    if names is None:
        return rows
    if len(rows[0]) != len(names):
        raise ValueError(f"the row has {len(rows[0])} values, but the pipeline takes {len(names)}")
    cells = [
        [np.nan if cell is None else cell for cell in each] for each in zip(*rows, strict=True)
    ]
    return as_frame(dict(zip(names, cells, strict=True)))


def _as_table(X: Any) -> Table:
    is_text = len(getattr(X, "shape", ())) < 2 and isinstance(next(iter(X)), str)
    return as_table({"text": X} if is_text else X)


def _cells(table: Table, names: list[str]) -> dict[str, list[Any]]:
    table = table.renamed(names) if names and not table.named else table
    return {name: _values(table.cells[table.find(name)]) for name in names or table.names}


def _values(cells: Any) -> list[Any]:
    return cells.tolist() if isinstance(cells, np.ndarray) else cells.to_pylist()


def _rounded(cells: np.ndarray) -> list[Any]:
    """Take off the error of the way there and back, which goes by the column's size."""
    size = max((abs(cell) for cell in cells if isinstance(cell, float) and cell == cell), default=0)
    if not 0 < size < math.inf:
        return list(cells)
    places = _DIGITS - math.ceil(math.log10(size))
    tidy = (round(float(cell), places) if isinstance(cell, float) else cell for cell in cells)
    return [new if agree(new, old) else old for new, old in zip(tidy, cells, strict=True)]


def _traced(why: Explanation, names: list[str]) -> Columns:
    """Call the model's columns by `names`, which it may never have been told."""
    features, count = why.model.features, len(why.cells)
    known = features.header or counted_names(len(names))
    renaming = dict(zip(known, names, strict=True)) if len(known) == len(names) else {}
    corrections = {}
    if why.corrections:
        corrections = dict(zip(why.corrections.names, why.corrections.parts.T, strict=True))
    columns = {}
    for place, (name, own) in enumerate(why.query.items()):
        shares = np.zeros(count) if why.shares is None else why.shares[:, place]
        parts = np.array([shares, corrections.get(name, np.zeros(count))])
        cells = np.array([own, *(row[place] for row in why.cells)], object)
        columns[renaming.get(name, name)] = Traced(cells, parts)
    return columns


def _showing(why: Explanation, columns: Columns) -> Explanation:
    names = list(columns)
    by_column = (
        [None if is_missing(cell) else plain(cell) for cell in each.cells]
        for each in columns.values()
    )
    query, *cells = map(list, zip(*by_column, strict=True))
    shares, corrections = np.stack([each.parts for each in columns.values()], axis=-1)
    return dataclasses.replace(
        why,
        query=dict(zip(names, query, strict=True)),
        cells=cells,
        inexact=[name for name, column in columns.items() if not column.is_exact],
        shares=None if why.shares is None else shares,
        corrections=why.corrections and why.corrections._replace(names=names, parts=corrections),
    )
