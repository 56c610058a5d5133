"""Each command as calls to the library."""

import collections
import dataclasses
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.cli import row_selection
from nearkin.cli.inputs import Inputs, named_columns, read_options
from nearkin.cli.options import Columns, Reading, as_flag
from nearkin.explanation.evidence import evidence_for
from nearkin.explanation.method import decision_of, method_of
from nearkin.files.read.formats import ReadOptions, read_array, read_table
from nearkin.files.read.headers import Expected
from nearkin.files.write.formats import batch_of, rounded, writer_for
from nearkin.files.write.predictions import predictions
from nearkin.runtime.progress import progress
from nearkin.search.alignment import check_latitude_first
from nearkin.search.index import Index
from nearkin.search.spaces.catalogue import POWERS
from nearkin.show.results import Curve, Explanation, as_evaluation
from nearkin.show.text import harmless
from nearkin.tables.table import Table, counted
from nearkin.tasks.similar_rows import RowPoints
from nearkin.tuning.evaluation import cross_validate, evaluate_on
from nearkin.tuning.stored import save_model

_USUAL_NEIGHBORS = 5
_DOUBTS = {
    "empty": "Left {} with no prediction, for want of any value to go by.",
    "far": "Marked {} as far from all the known ones: such an answer is a guess.",
    "gaps": "Marked {} as having gaps: such an answer rests on the other columns.",
}
_PICTURES = (".png", ".svg", ".pdf", ".jpg")


def _tell(lines: list[str]) -> None:
    sys.stderr.write("".join(f"{harmless(line)}\n" for line in lines))


def _print(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))


def _drawer(path: str | None) -> Callable[[Callable[[Any], Any]], None]:
    """Return a function that draws to the path. An unknown extension is refused at once."""
    if path is None:
        return lambda draw: None
    if not path.lower().endswith(_PICTURES):
        raise ValueError(f"cannot tell how to draw {path}; end it in one of {', '.join(_PICTURES)}")
    from nearkin.show.pictures import save_picture

    return lambda draw: _tell(save_picture(draw, path))


def _warn_of_own_votes(given: Inputs, new: str) -> None:
    if given.is_train(new):
        given.notes.append(
            "NEW is TRAIN, so each known row votes for itself. Leave NEW out to answer only for "
            "the rows with no target; `evaluate` tests the others fairly."
        )


def fit(given: Inputs, output: str) -> None:
    save_model(output, given.model)
    _tell([*given.summary(), f"Saved {output}, which holds the training rows."])


def predict(given: Inputs, new: str | None, output: str | None, *, raw: bool, why: bool) -> None:
    write = writer_for(output, raw=raw)
    if new:
        _warn_of_own_votes(given, new)
        tables = given.parts(new)
    elif unknown := given.unknown_rows():
        tables = iter([unknown])
    else:
        raise ValueError(f"give a table to predict, since {given.path} has no row without a target")
    tables = itertools.chain([given.suit(next(tables))], tables)
    model = given.model

    def parts(report: Callable[[str], None]) -> Iterator[pa.RecordBatch]:
        done = 0
        doubts = collections.Counter[str]()
        for table in tables:
            batch, counts = predictions(model, table, why=why)
            yield batch
            doubts.update(counts)
            done += len(table)
            report(f"Predicted {done:,} rows")
        given.notes += [
            _DOUBTS[kind].format(counted(count, "row")) for kind, count in doubts.items() if count
        ]

    with progress("Predicting", shown=bool(output) or not sys.stdout.isatty()) as report:
        write(parts(report))
    _tell(given.summary())


def evaluate(
    given: Inputs,
    test: str | None,
    folds: int | None,
    plot: str | None,
    calibration: str | None,
    *,
    as_json: bool,
) -> None:
    if test and given.is_train(test):
        raise ValueError(f"{test} holds the training rows; leave out --test to cross-validate")
    draw, draw_calibration = _drawer(plot), _drawer(calibration)
    predictor = given.predictor()
    with progress("Evaluating"):
        if not test:
            held_out = cross_validate(predictor, given.design(folds))
        elif folds:
            raise ValueError("give either rows to test on, or folds, but not both")
        else:
            table, found = given.model.labelled(given.aligned(given.read(test)), None)
            held_out = evaluate_on(predictor, table, found.y)
    result = as_evaluation(held_out)
    draw_calibration(result.plot_calibration)
    draw(result.plot)
    _tell(given.summary())
    _print(json.dumps(result.to_dict()) if as_json else str(result))


def choose_k(given: Inputs, most: int | None, output: str | None, plot: str | None) -> None:
    write, draw, model = writer_for(output, raw=False), _drawer(plot), given.model
    curve = Curve(**vars(model.curve_to(most) if most else model.curve))
    draw(curve.plot)
    _tell(given.summary() + str(curve).splitlines()[:1] + curve.notes * bool(most))
    errors = [rounded(part, 5) for part in (curve.errors, curve.standard_errors)]
    write([batch_of(["k", "error", "standard_error"], [curve.ks, *errors])])


def _row_to_explain(given: Inputs, new: str | None, selection: row_selection.RowSelection) -> Table:
    training = given.model.features.table
    if new:
        return selection.row_of(given.suit(given.read(new, empty_rows=True)), given.notes)
    if selection.describes_a_row(training):
        return selection.typed_row(training, given.options)
    if given.saved or selection == row_selection.RowSelection([], None, None):
        raise ValueError("say what to explain: a table and --row, or values as name=value")
    row = selection.row_of(given.table, given.notes)
    if np.isin(np.asarray(row.labels), np.asarray(given.model.samples.labels)).any():
        given.notes.append("This is a training row, so it votes for itself.")
    elif unknown := given.unknown_rows():
        given.suit(unknown)
    return row


def explain(
    given: Inputs, new: str | None, selection: tuple[Any, ...], plot: str | None, *, as_json: bool
) -> None:
    draw, row = _drawer(plot), _row_to_explain(given, new, row_selection.RowSelection(*selection))
    with progress("Searching"):
        why = Explanation(**vars(evidence_for(given.model, given.aligned(row))))
    draw(why.plot)
    _tell(
        [
            line
            for line in given.summary()
            if line not in (method_of(given.model), *decision_of(given.model))
        ]
    )
    _print(why.to_json(ensure_ascii=False) if as_json else str(why))


def report(given: Inputs, new: str | None, output: str, folds: int | None) -> None:
    if new:
        _warn_of_own_votes(given, new)
    rows = given.read(new) if new else given.unknown_rows()
    rows = None if rows is None else given.without_blank_rows(given.aligned(given.suit(rows)))
    with progress("Writing the report"):
        from nearkin.explanation.report import report_on, with_choices
        from nearkin.show.pages import write_report

        found = report_on(given.predictor(), rows, folds, time=given.unwanted_time())
        write_report(with_choices(found, given.model, as_flag), output)
    _tell([*given.summary(), f"Wrote {output}."])


def _filled_rows(
    path: str, options: ReadOptions, notes: list[str], expected: Expected
) -> tuple[Table, np.ndarray]:
    """Read a file's rows that are not empty, and their numbers among all its rows."""
    table = read_table(path, dataclasses.replace(options, keeps_empty_rows=True), notes, expected)
    filled = np.flatnonzero(~table.empty_rows())
    return (table.take(filled) if len(filled) < len(table) else table), filled


def neighbors(
    data: str,
    queries: str | None,
    k: int | None,
    metric: dict[str, Any],
    scale: str,
    output: str | None,
    columns: Columns,
    reading: Reading,
) -> None:
    write, notes = writer_for(output, raw=False), list[str]()
    with progress("Searching"):
        rows, asked = (read_array(path) if path else None for path in (data, queries))
        row_numbers = query_numbers = None
        if rows is None or scale != "none" or columns != Columns() or (queries and asked is None):
            table, row_numbers = _filled_rows(data, read_options(reading), notes, Expected())
            p = metric["p"] or POWERS.get(metric["metric"], 2)
            measured = RowPoints(table, scale, p, **named_columns(table, columns))
            if metric["metric"] == "haversine":
                check_latitude_first(measured.names, table.source)
            notes += [f"Left out {name!r} ({why})." for name, why in measured.left_out.items()]
            rows, query_numbers = measured.points(table), row_numbers
            if queries:
                options, expected = read_options(reading, new=True), Expected(table.names)
                new, query_numbers = _filled_rows(queries, options, notes, expected)
                asked = measured.points(new)
        index = Index(rows, **metric, copy=False)
        usual = max(1, min(_USUAL_NEIGHBORS, len(index) - (asked is None)))
        distances, indices = index.query(asked, k or usual)
    notes.append(f"Searched {len(index):,} rows of {rows.shape[1]:,} columns. Rows count from 0.")
    _tell(notes)
    query, rank = np.indices(indices.shape).reshape(2, -1)
    if row_numbers is not None and query_numbers is not None:
        query, indices = query_numbers[query], row_numbers[indices]
    found = batch_of(
        ["query", "rank", "neighbor", "distance"],
        [query, rank + 1, indices.ravel(), distances.ravel()],
    )
    write(found.slice(start, 2**18) for start in range(0, max(1, len(found)), 2**18))
