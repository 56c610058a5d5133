"""A tuned model of a table: what it learnt, and its answers."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nearkin.learn import vote
from nearkin.learn.ballots import Ballots
from nearkin.learn.columns.block import APART, Block
from nearkin.learn.columns.column import Column
from nearkin.learn.columns.table import Table
from nearkin.learn.intervals import Calibration
from nearkin.learn.pool import Pool
from nearkin.learn.training import ColumnReader, Training
from nearkin.learn.tuning.choices import QUERIES, Tuned
from nearkin.learn.tuning.curve import Curve
from nearkin.learn.tuning.held_out import held_out_errors
from nearkin.learn.tuning.records import Records
from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import slices

_VOTERS_AT_ONCE = 2**19
_TELLING_ROWS, _CHANCE = 3, 0.01


@dataclasses.dataclass(frozen=True)
class TableModel:
    training: Training
    tuned: Tuned
    names: list[str]  # of the columns, in the layout's order
    order: np.ndarray  # the training row at each of the pool's places
    row_weights: np.ndarray  # by training row, as is the next
    originals: np.ndarray  # the row of which each is a mere repeat, or itself
    leaks: dict[str, str]
    search: dict[str, Any]

    @cached_property
    def columns(self) -> list[Column]:
        by_name = {column.name: column for column in self.training.columns}
        return [by_name[name] for name in self.names]

    def _in_order(self) -> Records:
        order, places = self.order, np.empty_like(self.order)
        places[order] = np.arange(len(order))
        columns, targets = [column.take(order) for column in self.columns], self.training.targets
        originals = places[self.originals[order]]
        return Records(columns, targets[order], self.row_weights[order], originals)

    @cached_property
    def pool(self) -> Pool:
        records = self._in_order()
        return Pool(
            self.tuned.layout, records.values, records.targets, records.weights, **self.search
        )

    def with_training(self, training: Training) -> "TableModel":
        """The same rows and answers, under other names or beside other unused columns."""
        other = dataclasses.replace(self, training=training)
        vars(other)["pool"] = self.pool
        return other

    @cached_property
    def _calibration(self) -> Calibration:
        return Calibration(self.pool, self._in_order(), self.tuned.k, self.tuned.kernel)

    def curve_to(self, most: int) -> Curve:
        """The tuning curve again, for every k up to `most`."""
        records, curve = self._in_order(), self.tuned.curve
        if most >= len(self.order):
            raise ValueError(
                f"k cannot reach {most}, since each row has {len(self.order) - 1} others"
            )
        ks, kernels = np.arange(1, most + 1), [self.tuned.kernel]
        ((errors, spreads),) = held_out_errors(
            self.pool, records, records.sample(QUERIES), ks, kernels, curve.scoring
        )
        return dataclasses.replace(curve, ks=ks, errors=errors, standard_errors=spreads)

    @cached_property
    def _reader(self) -> ColumnReader:
        return ColumnReader(self.columns)

    def read(self, table: Table) -> Sequence[np.ndarray]:
        return self._reader.read(self.training.aligned(table))

    def points(self, table: Table) -> np.ndarray:
        return self.placed(self.read(table))

    def placed(self, values: Sequence[np.ndarray]) -> np.ndarray:
        return self.tuned.layout.points(values, self.search["n_jobs"])

    def void_among(self, values: Sequence[np.ndarray]) -> list[str]:
        """The columns that count, and that these new rows all leave empty by more than chance."""
        if (count := len(values[0])) < _TELLING_ROWS:
            return []
        suspects = self.tuned.layout.weights > 0
        if isinstance(values, Block):
            suspects[values.slots != APART] &= np.isnan(values.numbers[:, 0])
        columns = (
            (self.columns[place], values[place]) for place in np.flatnonzero(suspects).tolist()
        )
        return [
            column.name
            for column, cells in columns
            if dataclasses.replace(column, values=cells).gaps.all()
            and column.gaps.mean() ** count < _CHANCE
        ]

    def nearest(self, points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances to each query's nearest distinct training rows, and those rows."""
        pool = self.pool
        distances, places = pool.index.query(points, min(most, len(pool.points)))
        return distances, self.order[pool.members.rows[pool.members.starts[places]]]

    def _answers(
        self,
        points: np.ndarray,
        summary: Callable[[Ballots, np.ndarray], np.ndarray],
        k: int | None = None,
    ) -> np.ndarray:
        k, pool = k or self.tuned.k, self.pool
        answers = [
            summary(
                pool.weighed(pool.near(points[some], k, self.tuned.kernel), pool.totals),
                pool.totals.targets,
            )
            for some in slices(len(points), _VOTERS_AT_ONCE // k) or [slice(0)]
        ]
        return np.concatenate(answers)

    def winners(self, points: np.ndarray, k: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each query's class, and that class's share of the vote."""
        count = len(self._classes)

        def summary(ballots: Ballots, labels: np.ndarray) -> np.ndarray:
            best = vote.winners(ballots._replace(of_query=slice(None)), labels, count, fair=True)
            return np.column_stack([best[ballots.of_query], vote.share_of(ballots, labels, best)])

        best, shares = self._answers(points, summary, k).T
        return best.astype(np.int64), shares

    def answers(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The predictions and, for classes, their shares of the vote."""
        if self.training.classes is None:
            return self.means(points), None
        best, shares = self.winners(points)
        return self.training.classes[best], shares

    def shares(self, points: np.ndarray) -> np.ndarray:
        return self._answers(points, functools.partial(vote.shares, classes=len(self._classes)))

    def means(self, points: np.ndarray, k: int | None = None) -> np.ndarray:
        return self._answers(points, vote.means, k)

    def quantiles(self, points: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._answers(
            points, lambda ballots, _: self._calibration.quantiles(ballots, levels)
        )

    @property
    def _classes(self) -> np.ndarray:
        assert self.training.classes is not None
        return self.training.classes
