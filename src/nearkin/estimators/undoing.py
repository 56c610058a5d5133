"""Follow a pipeline's columns back through its steps, to the table's own names and values."""

import collections
import itertools
import math
import numbers
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from nearkin.tables.conversion import counted_names
from nearkin.tables.labels import is_missing

_NOISE = 4e-15  # of a column's centre, which is all that is left of a 0


class Traced(NamedTuple):
    """One column of an explanation."""

    cells: np.ndarray  # the query's, and then the neighbours'
    parts: np.ndarray  # whatever adds up over columns, such as shares of a distance
    is_exact: bool = True  # whether the cells are surely those that the step was given


Columns = dict[str, Traced]


def _is_idle(step: Any) -> bool:
    plain = isinstance(step, FunctionTransformer) and step.func is None
    return plain or step is None or (isinstance(step, str) and step == "passthrough")


def names_in(step: Any, names: Sequence[str]) -> list[str]:
    """The names that a step was fitted with come before those that are handed to it."""
    if (own := getattr(step, "feature_names_in_", None)) is not None:
        return own.tolist()
    count = getattr(step, "n_features_in_", len(names))
    return list(names if len(names) == count else counted_names(count))


def names_out(step: Any, names: Sequence[str]) -> list[str]:
    """They are empty if the step does not tell them."""
    names = names_in(step, names)
    if _is_idle(step):
        return names
    if isinstance(step, Pipeline):
        return _stages(step, names)[-1]
    if isinstance(step, ColumnTransformer):
        return [name for branch in _branches(step, names) for name in branch.outputs]
    if hasattr(step, "get_feature_names_out"):
        return step.get_feature_names_out(names or None).tolist()
    return names if getattr(step, "inverse_func", None) else []


def _stages(pipeline: Pipeline, names: list[str]) -> list[list[str]]:
    steps = [step for _, step in pipeline.steps]
    return list(itertools.accumulate(steps, lambda own, step: names_out(step, own), initial=names))


class _Branch(NamedTuple):
    step: Any
    inputs: list[str]
    own_outputs: list[str]  # as the step calls them
    outputs: list[str]  # as the whole does
    weight: float


def _branches(whole: ColumnTransformer, names: list[str]) -> list[_Branch]:
    branches = []
    for label, step, columns in whole.transformers_:
        span = whole.output_indices_[label]
        if width := span.stop - span.start:
            inputs = _picked(names, columns)
            own = names_out(step, inputs)
            own = own if len(own) == width else list(counted_names(width))
            weight = (whole.transformer_weights or {}).get(label, 1)
            outputs = [f"{label}__{name}" for name in own]
            branches += [_Branch(step, inputs, own, outputs, weight)]
    return branches


def _picked(names: list[str], columns: Any) -> list[str]:
    """Name the columns that a `ColumnTransformer` picks, in whichever way it is told."""
    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        start = names.index(start) if isinstance(start, str) else start
        return names[start : names.index(stop) + 1 if isinstance(stop, str) else stop]
    keys = np.atleast_1d(columns)
    return keys.tolist() if keys.dtype.kind in "OU" else np.array(names)[keys].tolist()


def undone(step: Any, names: Sequence[str], columns: Columns) -> Columns:
    """Put a step's inputs in the place of its outputs. What cannot be undone stays as it is."""
    names = names_in(step, names)
    if _is_idle(step):
        return columns
    if isinstance(step, Pipeline):
        stages = _stages(step, names)
        for place in reversed(range(len(step))):
            renaming = zip(names_in(step[place], stages[place]), stages[place], strict=False)
            columns = _renamed(undone(step[place], stages[place], columns), dict(renaming))
        return columns
    if isinstance(step, ColumnTransformer):
        return _undone_by_branch(step, names, columns)
    return _undone_alone(step, names, columns)


def _renamed(columns: Columns, names: dict[str, str]) -> Columns:
    return {names.get(name, name): column for name, column in columns.items()}


def _undone_by_branch(whole: ColumnTransformer, names: list[str], columns: Columns) -> Columns:
    found, others = Columns(), dict(columns)
    for step, inputs, own_outputs, outputs, weight in _branches(whole, names):
        whole_names = dict(zip(own_outputs, outputs, strict=True)) if weight else {}
        mine = {own: others.pop(name) for own, name in whole_names.items() if name in others}
        if weight != 1:
            mine = {name: each._replace(cells=each.cells / weight) for name, each in mine.items()}
        for name, column in undone(step, inputs, mine).items():
            name = name if name in inputs else whole_names.get(name, name)
            earlier = found[name].parts if name in found else 0
            found[name] = column._replace(parts=column.parts + earlier)
    return {name: found.pop(name) for name in names if name in found} | found | others


def _owner(output: str, inputs: Sequence[str]) -> str | None:
    """Find the input of which an output is the value, a level, or the mark of a gap."""
    if output in inputs:
        return output
    output = output.removeprefix("missingindicator_")
    return max((n for n in inputs if f"{output}_".startswith(f"{n}_")), key=len, default=None)


def _undone_alone(step: Any, inputs: list[str], columns: Columns) -> Columns:
    outputs = names_out(step, inputs)
    present = [name for name in outputs if name in columns]
    owners = {name: _owner(name, inputs) for name in present}
    cells = _inverted(step, inputs, outputs, columns) if present and all(owners.values()) else None
    if cells is None:
        changed = [name for name in present if name in inputs] if outputs else list(columns)
        return _renamed(columns, {name: f"{name} ({type(step).__name__})" for name in changed})
    parts: dict[Any, Any] = collections.defaultdict(int)
    for name, owner in owners.items():
        parts[owner] += columns[name].parts
    others = {name: column for name, column in columns.items() if name not in owners}
    doubtful = _doubtful(step, inputs, cells)
    doubtful |= {owner for name, owner in owners.items() if not columns[name].is_exact}
    own = {n: Traced(cells[n], parts[n], n not in doubtful) for n in inputs if n in parts}
    return own | others


def _doubtful(step: Any, inputs: list[str], cells: dict[str, np.ndarray]) -> set[str | None]:
    """Name the inputs in which other cells would have given the neighbours the same outputs."""
    if getattr(step, "add_indicator", False):
        return set()
    if hasattr(step, "statistics_"):
        fills = zip(inputs, step.statistics_, strict=True)
        return {n for n, fill in fills if any(agree(cell, fill) for cell in cells.get(n, ())[1:])}
    merges = hasattr(step, "categories_") and (
        hasattr(step, "infrequent_categories_") or getattr(step, "categories", "auto") != "auto"
    )
    is_lossy = merges or hasattr(step, "quantiles_") or hasattr(step, "add_indicator")
    return set(inputs) if is_lossy else set()


def agree(cell: Any, other: Any) -> bool:
    """Numbers need only be as close as they are after the way there and back."""
    if is_missing(cell) or is_missing(other):
        return is_missing(cell) and is_missing(other)
    if isinstance(cell, numbers.Real) and isinstance(other, numbers.Real):
        return math.isclose(cell, other, rel_tol=1e-5, abs_tol=1e-9)
    return bool(cell == other)


def _inverted(step: Any, inputs: list[str], outputs: list[str], columns: Columns) -> Any:
    """Return the cells of each input, or None if the step has lost them."""
    count = len(next(iter(columns.values())).cells)
    # Sparse rows show no column that is 0 in all of them.
    cells = {name: columns[name].cells if name in columns else np.zeros(count) for name in outputs}
    if hasattr(step, "get_support") or hasattr(step, "add_indicator"):  # They change no value.
        for name in set(inputs) & set(outputs):
            marks = cells.get(f"missingindicator_{name}", np.zeros(count))
            cells[name] = np.where(marks == 1, np.nan, cells[name])
        return cells if all(_owner(name, inputs) in cells for name in outputs) else None
    is_lossy = hasattr(step, "bin_edges_") or not getattr(step, "inverse_func", True)
    if is_lossy or not hasattr(step, "inverse_transform"):
        return None
    rows = np.column_stack(list(cells.values())).astype(float)
    with warnings.catch_warnings(action="ignore"):  # It may miss the names that it was fitted with.
        try:
            values = np.asarray(step.inverse_transform(rows))
        except (IndexError, ValueError):  # An encoder may give codes that it cannot take back.
            return None
        if values.dtype.kind == "f" and rows.shape == values.shape:
            centres = np.asarray(step.inverse_transform(np.zeros_like(rows)))
            values = np.where(abs(values) < _NOISE * abs(centres), 0.0, values)
    return dict(zip(inputs, values.T, strict=True))
