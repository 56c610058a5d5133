"""Each command as calls to the library."""

import dataclasses
import functools
import json as json_format
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.cli.options import Columns, Fitting, Reading
from nearkin.files.headers import Expected
from nearkin.files.reading import ReadOptions, read_array, read_parts, read_table
from nearkin.files.writing import batch_of, rounded, writer_for
from nearkin.learn.automatic import TableModel
from nearkin.learn.columns.meaning import read_column
from nearkin.learn.columns.measuring import Measured
from nearkin.learn.columns.spelling import Spelling
from nearkin.learn.columns.table import Table
from nearkin.learn.columns.targets import holds_classes
from nearkin.learn.fitting import Settings, fit_table
from nearkin.learn.stored import load_model, save_model
from nearkin.learn.summary import summary_of
from nearkin.learn.table_study import TableStudy
from nearkin.search.catalogue import POWERS
from nearkin.search.index import Index
from nearkin.show.progress import is_watched, progress
from nearkin.show.text import harmless
from nearkin.storage.archive import is_archive

_USUAL_NEIGHBORS = 5
_PICTURES = (".png", ".svg", ".pdf", ".jpg")


def _tell(lines: list[str]) -> None:
    sys.stderr.write("".join(f"{harmless(line)}\n" for line in lines))
    lines.clear()


def _print(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))


def _read_options(reading: Reading) -> ReadOptions:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(
        reading.separator or "", reading.separator
    )
    if separator is not None and len(separator.encode()) != 1:
        raise ValueError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
    return ReadOptions(
        sheet=reading.sheet,
        separator=separator,
        encoding=reading.encoding,
        header=reading.header,
        missing=tuple(reading.missing or ()),
        decimal={"point": ".", "comma": ","}.get(reading.decimal or ""),
        day_first={"dmy": True, "mdy": False}.get(reading.dates or ""),
    )


def _named(table: Table, columns: Columns) -> dict[str, list[str]]:
    return {
        option: [
            table.names[table.locate(key.strip())]
            for keys in given or ()
            for key in ([keys] if table.matches(keys) else keys.split(","))
        ]
        for option, given in dataclasses.asdict(columns).items()
    }


def _drawer(path: str | None) -> Callable[[Callable[[Any], Any]], None]:
    """Refuses an unknown extension at once."""
    if path is None:
        return lambda draw: None
    if not path.lower().endswith(_PICTURES):
        raise ValueError(f"cannot tell how to draw {path}; end it in one of {', '.join(_PICTURES)}")
    from nearkin.show.pictures import save_picture

    return lambda draw: save_picture(draw, path)


class Job:
    def __init__(
        self,
        train: str,
        fitting: Fitting,
        columns: Columns,
        reading: Reading,
        group: str | None = None,
    ) -> None:
        self._path, self._fitting, self._columns, self._group = train, fitting, columns, group
        self._options, self._notes = _read_options(reading), list[str]()

    @functools.cached_property
    def _table(self) -> Table:
        with progress(f"Reading {harmless(self._path)}"):
            target = self._fitting.target or ""  # a small number or "last" is a place
            names = [] if re.fullmatch(r"-?\d{0,3}|first|last", target) else [target]
            return read_table(self._path, self._options, self._notes, Expected(names))

    @functools.cached_property
    def _made(self) -> tuple[TableModel, Settings]:
        model, settings = self._loaded() if (saved := is_archive(self._path)) else self._fitted()
        self._notes += summary_of(model, TableStudy(model), brief=saved)
        return model, settings

    @property
    def _model(self) -> TableModel:
        return self._made[0]

    def _estimator(self) -> Any:
        from nearkin.estimators.auto import estimator_for  # only folds need scikit-learn

        return estimator_for(*self._made)

    def _loaded(self) -> tuple[TableModel, Settings]:
        model, settings = load_model(self._path)
        given = (
            dataclasses.asdict(self._fitting)
            | dataclasses.asdict(self._columns)
            | {"group": self._group}
        )
        if given["target"] == model.training.target_name:
            del given["target"]
        if fixed := next((name for name, value in given.items() if value), None):
            option = f"-{fixed}" if len(fixed) == 1 else f"--{fixed.replace('_', '-')}"
            raise ValueError(f"{self._path} is already fitted, so {option} needs the table instead")
        return model, settings

    def _fitted(self) -> tuple[TableModel, Settings]:
        table, given = self._table, self._fitting
        if given.target is None:
            raise ValueError(
                f"pass --target, the column to predict; {table.source} has {table.names[:20]}"
            )
        place, named = table.locate(given.target), _named(table, self._columns)
        if self._group:
            named["drop"].append(table.names[table.locate(self._group)])
        classes = given.task == "classification" or (
            given.task is None
            and (table.names[place] in named["categorical"] or holds_classes(table, place))
        )
        if not classes and given.balanced:
            raise ValueError(
                "--balanced is for classes; add --task classification if that is meant"
            )
        settings = Settings(
            classes,
            given.k,
            weights=given.weights,
            metric=given.metric,
            p=given.p,
            scaling=given.scale,
            column_weights=given.column_weights,
            scoring=given.score,
            drop=named["drop"],
            keep=named["keep"],
            categorical=named["categorical"],
            missing=list(self._options.missing),
            class_weight="balanced" if given.balanced else None,
            any_k=given.any_k,
        )
        watched = dataclasses.replace(settings, progress=is_watched())
        model = fit_table(table, table.names[place], None, watched)
        labels = [] if model.training.classes is None else model.training.classes.tolist()
        if given.task is None and len(labels) > 2 and all(label.isdigit() for label in labels):
            self._notes.append(
                "The target's numbers are taken for classes; --task regression averages them."
            )
        return model, settings

    @property
    def _expected(self) -> Expected:
        training = self._model.training
        return Expected(training.header, {level for c in training.kept for level in c.levels})

    def _read(self, path: str) -> Table:
        return read_table(path, self._options, self._notes, self._expected)

    def _groups(self) -> np.ndarray | None:
        if not self._group:
            return None
        table, kept = self._table, self._model.training.labels
        rows = np.isin(np.asarray(table.labels), np.asarray(kept))
        return read_column(table, table.locate(self._group), categorical=True).values[rows]

    def fit(self, output: str) -> None:
        save_model(output, *self._made)
        _tell([*self._notes, f"Saved {output}, which holds the training rows."])

    def predict(self, new: str, output: str | None, *, raw: bool) -> None:
        write, model, done = writer_for(output, raw=raw), self._model, 0

        def parts(report: Callable[[str], None]) -> Iterator[pa.RecordBatch]:
            nonlocal done
            for header, table in read_parts(new, self._options, self._notes, self._expected):
                answers, shares = model.answers(model.points(table))
                if shares is None:
                    added = [rounded(answers, 15), pa.nulls(len(table), pa.float64())]
                else:
                    added = [
                        pa.array(answers, None if len(table) else pa.string()),
                        rounded(shares, 4),
                    ]
                yield batch_of([*header, "prediction", "confidence"], [*table.cells, *added])
                report(f"Predicted {(done := done + len(table)):,} rows")

        with progress("Predicting", shown=bool(output) or not sys.stdout.isatty()) as report:
            write(parts(report))
        _tell(self._notes)

    def evaluate(
        self, test: str | None, folds: int | None, plot: str | None, *, json: bool
    ) -> None:
        if test and "-" not in (test, self._path) and os.path.samefile(test, self._path):
            raise ValueError(f"{test} holds the training rows; leave out --test to cross-validate")
        draw, model = _drawer(plot), self._estimator()
        with progress("Evaluating"):
            result = model.evaluate(
                self._read(test) if test else None, cv=folds, groups=self._groups()
            )
        draw(result.plot)
        _tell(self._notes)
        _print(json_format.dumps(result.to_dict()) if json else str(result))

    def choose_k(self, most: int | None, output: str | None, plot: str | None) -> None:
        write, draw, model = writer_for(output, raw=False), _drawer(plot), self._model
        curve = model.curve_to(most) if most else model.tuned.curve
        draw(curve.plot)
        _tell(self._notes + str(curve).splitlines()[:1] + curve.notes * bool(most))
        errors = [rounded(part, 5) for part in (curve.errors, curve.standard_errors)]
        write([batch_of(["k", "error", "standard_error"], [curve.ks, *errors])])

    def typed_row(self, words: list[str]) -> Table:
        training = self._model.training
        known, values = Table(training.header, [], file=self._path), {}
        for word in words:
            name, equals, value = (
                word.rpartition("=")
                if known.matches(word.rpartition("=")[0])
                else word.partition("=")
            )
            if not equals:
                raise ValueError(f"give one table, or values as name=value, not {word!r}")
            values[known.names[known.locate(name.strip())]] = pa.array([value])
        if absent := [column.name for column in training.kept if column.name not in values]:
            raise ValueError(
                f"give a value for {absent[:10]}, or leave it empty as in '{absent[0]}='"
            )
        spelling = Spelling(self._options.missing, self._options.decimal, self._options.day_first)
        cells = [values.get(name, pa.array([""])) for name in training.header]
        return Table(training.header, cells, True, np.ones(1, int), "the command", spelling)

    def file_row(self, path: str | None, row: int | None) -> Table:
        if path is None and (row is None or is_archive(self._path)):
            raise ValueError("say what to explain: a table and --row, or values as name=value")
        table = self._table if path is None else self._read(path)
        if not 1 <= (row or 1) <= len(table):
            raise ValueError(f"{table.source} has no row {row or 1}; it has {len(table):,}")
        if row is None and len(table) > 1:
            self._notes.append(f"This is row 1 of {len(table):,}; --row picks another.")
        return table.take(np.array([(row or 1) - 1]))

    def explain(self, row: Table, plot: str | None, *, json: bool) -> None:
        draw, study = _drawer(plot), TableStudy(self._model)
        with progress("Searching"):
            why = study.explain(row)
        draw(why.plot)
        _tell(self._notes)
        _print(why.to_json(ensure_ascii=False) if json else str(why))

    def report(self, new: str | None, output: str, folds: int | None) -> None:
        model = self._estimator()
        with progress("Writing the report"):
            model.report(output, self._read(new) if new else None, cv=folds, groups=self._groups())
        _tell([*self._notes, f"Wrote {output}."])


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
    write, options, notes = writer_for(output, raw=False), _read_options(reading), list[str]()
    with progress("Searching"):
        rows, asked = (read_array(path) if path else None for path in (data, queries))
        if rows is None or scale != "none" or columns != Columns() or (queries and asked is None):
            table = read_table(data, options, notes)
            p = metric["p"] or POWERS.get(metric["metric"], 2)
            measured = Measured(table, scale, p, **_named(table, columns))
            notes += [f"Left out {name!r} ({why})." for name, why in measured.left_out.items()]
            rows = measured.points(table)
            asked = (
                measured.points(read_table(queries, options, notes, Expected(table.names)))
                if queries
                else None
            )
        index = Index(rows, **metric, copy=False)
        distances, indices = index.query(
            asked, k or max(1, min(_USUAL_NEIGHBORS, len(index) - (asked is None)))
        )
    _tell(
        [*notes, f"Searched {len(index):,} rows of {rows.shape[1]:,} columns. Rows count from 0."]
    )
    query, rank = np.indices(indices.shape).reshape(2, -1)
    found = batch_of(
        ["query", "rank", "neighbor", "distance"],
        [query, rank + 1, indices.ravel(), distances.ravel()],
    )
    write(found.slice(start, 2**18) for start in range(0, max(1, len(found)), 2**18))
