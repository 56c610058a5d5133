"""From a command's options to its model and its tables."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterator
from typing import cast

import numpy as np

from nearkin.cli.options import Columns, Fitting, Reading, as_flag
from nearkin.explain.summary import summary_of
from nearkin.files.read.formats import ReadOptions, read_parts, read_table
from nearkin.files.read.headers import Expected
from nearkin.neighbors.target_column import holds_classes
from nearkin.runtime.progress import is_watched, progress
from nearkin.show.text import harmless
from nearkin.storage.archive import is_archive
from nearkin.tables.inference import read_column
from nearkin.tables.table import Table, joined
from nearkin.tuning.evaluation import Predictor
from nearkin.tuning.fitting import fit_table, table_predictor
from nearkin.tuning.settings import TableSettings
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

    def __init__(
        self,
        train: str,
        fitting: Fitting,
        columns: Columns,
        reading: Reading,
        group: str | None = None,
    ) -> None:
        self.path, self._fitting, self._columns, self._group = train, fitting, columns, group
        self.options, self._new_options = read_options(reading), read_options(reading, new=True)
        self.saved, self.notes = is_archive(train), list[str]()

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
        given = vars(self._fitting) | vars(self._columns) | {"group": self._group}
        if given["target"] == model.targets.name:
            del given["target"]
        if fixed := next((name for name, value in given.items() if value), None):
            raise ValueError(
                f"{self.path} is already fitted, so {as_flag(fixed)} needs the table instead"
            )
        return model

    def _fitted(self, void: list[str]) -> TunedModel:
        table, given = self.table, self._fitting
        if given.target is None:
            raise ValueError(
                f"pass --target, the column to predict; {table.source} has {table.names[:20]}"
            )
        place, named = table.locate(given.target), named_columns(table, self._columns)
        grouping = [table.names[table.locate(self._group)]] if self._group else []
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
            scoring=given.score,
            drop=named["drop"] + grouping + void,
            keep=named["keep"],
            categorical=named["categorical"],
            missing=list(self.options.missing),
        )
        settings = vars(common)
        if classes:
            settings |= {
                "class_weight": "balanced" if given.balanced else None,
                "any_k": given.any_k,
            }
        watched = settings | {"progress": is_watched()}
        model = fit_table(table, table.names[place], None, watched, classify=classes)
        return dataclasses.replace(model, settings=settings)

    def groups(self) -> np.ndarray | None:
        if not self._group:
            return None
        column = read_column(self.table, self.table.locate(self._group), categorical=True)
        return column.values[self.model.samples.used]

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
        used = cast(np.ndarray, self.model.samples.used)
        return None if self.saved or used.all() else self.table.take(np.flatnonzero(~used))

    def suit(self, new: Table) -> Table:
        """Fit again without any column that the new rows cannot fill, such as a final price."""
        features, filled = self.model.features, new.take(np.flatnonzero(~new.empty_rows()))
        void = features.void_among(features.encoder.read(self.aligned(filled)))
        dropped = []
        if void and not self.saved:
            kept = named_columns(self.table, self._columns)["keep"]
            dropped = [name for name in void if name not in kept]
        if 0 < len(dropped) < len(features.names):
            self.model = self._fitted(dropped)
            self.notes.append(f"The rows to predict leave {dropped} empty, so that was dropped.")
        elif void:
            self.notes.append(
                f"The rows to predict leave {void} empty, unlike the training rows, so expect poor "
                "answers; fit with --drop."
            )
        return new
