"""A model of a table whose choices were made by leave-one-out, with the evidence for them."""

import dataclasses
from typing import Any

import numpy as np

from nearkin.neighbors import vote
from nearkin.neighbors.ballots import Ballots
from nearkin.neighbors.model import Model
from nearkin.neighbors.pool import MergedPool
from nearkin.neighbors.table_features import TableFeatures
from nearkin.neighbors.target_column import Labelled, labelled_rows
from nearkin.neighbors.targets import Output
from nearkin.runtime.locks import cached_property
from nearkin.tables.conversion import cells_of
from nearkin.tables.kinds.category import CategoryColumn
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table
from nearkin.tuning.choices import QUERIES
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.intervals import Calibration
from nearkin.tuning.leave_one_out import held_out_errors


@dataclasses.dataclass(frozen=True, eq=False)
class TunedModel(Model):
    features: TableFeatures
    pool: MergedPool
    curve: ErrorCurve
    leaks: dict[str, str]  # by column, how it gives the target away

    @cached_property
    def originals(self) -> np.ndarray:
        return self.pool.records.training_originals()

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(self.pool, self.vote.k, str(self.vote.weighting))

    def quantiles(self, queries: Any, levels: np.ndarray) -> np.ndarray:
        calibrated = self._calibration.quantiles
        return self.summarise(queries, lambda ballots, _: calibrated(ballots, levels))[0]

    def answers(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the predictions and, for classes, their shares of the vote, from one search."""
        if self.output.classes is None:
            return self.predict(queries), None

        def summary(ballots: Ballots, voters: Output) -> np.ndarray:
            best = self.count(ballots._replace(of_query=slice(None)), voters)
            shares = vote.share_of(ballots, voters.values, best)
            return np.column_stack([best[ballots.of_query], shares])

        best, shares = self.summarise(queries, summary)[0].T
        return self.output.classes[best.astype(np.int64)], shares

    def curve_to(self, most: int) -> ErrorCurve:
        """Work out the tuning curve again, for every k up to `most`."""
        records, others = self.pool.records, self.samples.size - 1
        if most > others:
            raise ValueError(f"k cannot reach {most}, since each row has {others} others")
        ks, kernels = np.arange(1, most + 1), [str(self.vote.weighting)]
        ((errors, spreads),) = held_out_errors(
            self.pool, records, records.sample(QUERIES), ks, kernels, self.curve.scoring
        )
        return dataclasses.replace(self.curve, ks=ks, errors=errors, standard_errors=spreads)

    def labelled(self, table: Table, y: Any, sample_weight: Any = None) -> tuple[Table, Labelled]:
        """Pick the rows of an aligned table that have a target. `y=None` is its own column."""
        classes, name = self.output.classes, self.targets.name
        y = name if y is None else y
        found = labelled_rows(table, y, sample_weight, classes=classes is not None)
        if not len(found.rows):
            raise ValueError(f"{table.source} has no row with a {name!r}")
        if table.file and classes is not None:  # A file may spell a class differently.
            known = CategoryColumn("", found.rows, [str(label) for label in classes])
            codes = known.read(RawColumn(Table([""], [cells_of(found.y)]), 0))
            spelt = np.where(codes >= 0, classes.astype(object)[codes.clip(0)], found.y)
            found = found._replace(y=spelt)
        return (table.take(found.rows) if len(found.rows) < len(table) else table), found
