"""From a command's options to its model and its tables."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from nearkin.cli.options import Columns, Fitting, Reading, as_flag
from nearkin.explanation.summary import summary_of
from nearkin.files.read.formats import ReadOptions, read_parts, read_table
from nearkin.files.read.headers import Expected
from nearkin.neighbors.target_column import holds_classes, labelled_rows
from nearkin.runtime.progress import is_watched, progress
from nearkin.show.text import harmless
from nearkin.storage.archive import is_archive
from nearkin.tables.inference import read_column
from nearkin.tables.kinds.column import Column
from nearkin.tables.kinds.date import DateColumn
from nearkin.tables.kinds.number import SERIAL_1970, NumberColumn
from nearkin.tables.table import Table, joined
from nearkin.tuning.evaluation import Predictor
from nearkin.tuning.fitting import fit_table, table_predictor
from nearkin.tuning.folds import Design, training_folds
from nearkin.tuning.settings import TableSettings, check_table_settings
from nearkin.tuning.stored import load_model
from nearkin.tuning.tuned_model import TunedModel


def read_options(reading: Reading, *, new: bool = False) -> ReadOptions:
    spelt = {"tab": "\t", "\\t": "\t", "space": " "}
    separator = spelt.get(reading.separator or "", reading.separator)
    if separator is not None and len(separator.encode()) != 1:
        raise ValueError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
    return ReadOptions(
        sheet=(reading.new_sheet if new else None) or reading.sheet,
        separator=separator,
        encoding=reading.encoding,
        header=reading.header,
        missing=tuple(reading.missing or ()),
        decimal={"point": ".", "comma": ","}.get(reading.decimal or ""),
        day_first={"dmy": True, "mdy": False}.get(reading.dates or ""),
        option=as_flag,
    )


def named_columns(table: Table, columns: Columns) -> dict[str, list[str]]:
    return {
        option: [
            table.names[table.locate(key.strip())]
            for keys in given or ()
            for key in ([keys] if table.matches(keys) else keys.split(","))
        ]
        for option, given in dataclasses.asdict(columns).items()
    }


class Inputs:
    """TRAIN, which is read and fitted when first needed, and the tables that go with it."""

    def __init__(self, train: str, fitting: Fitting, columns: Columns, reading: Reading) -> None:
        self.path, self._fitting, self._columns = train, fitting, columns
        self.options, self._new_options = read_options(reading), read_options(reading, new=True)
        self.saved, self.notes = is_archive(train), list[str]()
        self._dates: dict[str, Column] = {}  # TRAIN's columns of day numbers, as NEW has revealed

    @functools.cached_property
    def table(self) -> Table:
        with progress(f"Reading {harmless(self.path)}"):
            target = self._fitting.target or ""  # a small number or "last" is a place
            names = [] if re.fullmatch(r"-?\d{0,3}|first|last", target) else [target]
            return read_table(self.path, self.options, self.notes, Expected(names))

    @functools.cached_property
    def model(self) -> TunedModel:
        return self._loaded() if self.saved else self._fitted([])

    def predictor(self) -> Predictor:
        return table_predictor(self.model, self.model.settings)

    def aligned(self, table: Table) -> Table:
        return self.model.features.table.aligned(table)

    def summary(self) -> list[str]:
        lines = summary_of(self.model, as_flag, brief=self.saved)
        classes = self.model.output.classes
        guessed = not (self.saved or self._fitting.task) and classes is not None
        if guessed and len(classes) > 2 and all(map(str.isdigit, classes)):  # type: ignore[arg-type]
            lines.append(
                "The target's numbers are taken for classes; --task regression averages them."
            )
        return lines + self.notes

    def _loaded(self) -> TunedModel:
        model = load_model(self.path)
        given = vars(self._fitting) | vars(self._columns)
        del given["threshold"]
        given["no_adjust"] = given["adjust"] is False
        if given["target"] == model.targets.name:
            del given["target"]
        if fixed := next((name for name, value in given.items() if value), None):
            raise ValueError(
                f"{self.path} is already fitted, so {as_flag(fixed)} needs the table instead"
            )
        if (threshold := self._threshold(classes=model.output.classes is not None)) is None:
            return model
        settings = model.settings | {"threshold": threshold, "class_weight": None}
        check_table_settings(settings, classify=True)
        return dataclasses.replace(model, settings=settings).decided(threshold)

    def _threshold(self, *, classes: bool) -> Any:
        if (given := self._fitting.threshold) is None:
            return None
        if not classes:
            raise ValueError("--threshold is for a target of two classes")
        label, named, share = given.rpartition("=")
        if not re.fullmatch(r"f1|0?\.\d*[1-9]\d*", share):
            raise ValueError(f"--threshold must be a share such as 0.2, or f1, not {share!r}")
        value = share if share == "f1" else float(share)
        return {label: value} if named else value

    def _column_named(self, given: str | None) -> Any:
        """Return a column's name, None if none was given, or False if none is wanted."""
        if given is None:
            return None
        if given == "none" and not self.table.matches(given):
            return False
        return self.table.names[self.table.locate(given)]

    def design(self, folds: int | None) -> Design:
        return training_folds(self.model, folds, time=self.unwanted_time())

    def unwanted_time(self) -> bool | None:
        """Return False if no date is to be looked for, as `training_folds` takes it."""
        return False if self._column_named(self._fitting.time) is False else None

    def _fitted(self, void: list[str]) -> TunedModel:
        table, given = self.table, self._fitting
        if given.target is None:
            raise ValueError(
                f"pass --target, the column to predict; {table.source} has {table.names[:20]}"
            )
        place, named = table.locate(given.target), named_columns(table, self._columns)
        classes = given.task == "classification" or (
            given.task is None
            and (table.names[place] in named["categorical"] or holds_classes(table, place))
        )
        if not classes and given.balanced:
            raise ValueError(
                "--balanced is for classes; add --task classification if that is meant"
            )
        common = TableSettings(
            given.k,
            weights=given.weights,
            metric=given.metric,
            p=given.p,
            scaling=given.scale,
            column_weights=given.column_weights,
            adjust=given.adjust,
            scoring=given.score,
            drop=named["drop"] + void,
            keep=named["keep"],
            categorical=named["categorical"],
            missing=list(self.options.missing),
        )
        settings, threshold = vars(common), self._threshold(classes=classes)
        if classes:
            settings |= {
                "class_weight": "balanced" if given.balanced else None,
                "threshold": threshold,
                "any_k": given.any_k,
            }
        watched = settings | {"progress": is_watched()}
        groups, time = map(self._column_named, (given.group, given.time))
        if self._dates:
            cells = list(map(self._dates.get, table.names, table.cells))
            table = dataclasses.replace(table, cells=cells)
        model = fit_table(
            table, table.names[place], None, watched, classify=classes, groups=groups, time=time
        )
        return dataclasses.replace(model, settings=settings)

    def is_train(self, path: str) -> bool:
        alike = "-" not in (path, self.path) and self.options == self._new_options
        return alike and os.path.samefile(path, self.path)

    def parts(self, path: str, *, whole: bool = False, empty_rows: bool = True) -> Iterator[Table]:
        training = self.model.features.table
        levels = {level for column in training.kept for level in column.levels}
        expected = Expected(training.header, levels)
        options = dataclasses.replace(self._new_options, keeps_empty_rows=empty_rows)
        return read_parts(path, options, self.notes, expected, whole=whole)

    def read(self, path: str, *, empty_rows: bool = False) -> Table:
        return joined(list(self.parts(path, whole=True, empty_rows=empty_rows)))

    def unknown_rows(self) -> Table | None:
        """Return those of TRAIN's rows that have no target."""
        if self.saved or not self.model.samples.without_target:
            return None
        model = self.model
        classes, markers = model.output.classes is not None, model.target_markers
        found = labelled_rows(
            self.table, model.targets.name, None, classes=classes, markers=markers
        )
        return self.table.take(np.flatnonzero(~cast(np.ndarray, found.samples.used)))

    def without_blank_rows(self, table: Table) -> Table | None:
        """Keep the rows of an aligned table that have something to go by, if any has."""
        rows = np.flatnonzero(~self.model.features.blank_rows(table))
        return table.take(rows) if len(rows) else None

    def _learn_dates(self, new: Table) -> None:
        """Fit again if TRAIN has a spreadsheet's day numbers where the new rows have dates."""
        for column in self.model.features.table.kept:
            if (
                isinstance(column, NumberColumn)
                and column.may_be_serials()
                and isinstance(read_column(new, new.find(column.name)), DateColumn)
            ):
                serials = read_column(self.table, self.table.find(column.name)).values
                self._dates[column.name] = DateColumn(column.name, serials - SERIAL_1970)
        if self._dates:
            self.model = self._fitted([])

    def suit(self, new: Table) -> Table:
        """Fit again without any column that the new rows cannot fill, such as a final price."""
        if not self.saved:
            self._learn_dates(self.aligned(new))
        features, filled = self.model.features, new.take(np.flatnonzero(~new.empty_rows()))
        void = features.void_among(features.encoder.read(self.aligned(filled)))
        dropped = []
        if void and not self.saved:
            kept = named_columns(self.table, self._columns)["keep"]
            dropped = [name for name in void if name not in kept]
        if 0 < len(dropped) < len(features.table.needed):
            self.model = self._fitted(dropped)
            self.notes.append(f"The rows to predict leave {dropped} empty, so that was dropped.")
        elif void:
            self.notes.append(
                f"The rows to predict leave {void} empty, unlike the training rows, so "
                "a fit with --drop may answer better."
            )
        return new
