"""A model of a table whose choices were made on held-out rows, with the evidence for them."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np

from nearkin.neighbors import vote
from nearkin.neighbors.adjustment import Baselines
from nearkin.neighbors.ballots import Ballots
from nearkin.neighbors.canonical_order import Records
from nearkin.neighbors.dependence import Dependence
from nearkin.neighbors.model import Model, Question, Summary
from nearkin.neighbors.pool import MergedPool
from nearkin.neighbors.samples import Samples
from nearkin.neighbors.table_features import TableFeatures
from nearkin.neighbors.target_column import Labelled, labelled_rows
from nearkin.neighbors.targets import Output
from nearkin.runtime.locks import cached_property
from nearkin.runtime.public import warn
from nearkin.tables.conversion import cells_of
from nearkin.tables.imputation import Imputer
from nearkin.tables.kinds.category import CategoryColumn
from nearkin.tables.kinds.quantity import Quantity
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.table import Table
from nearkin.tables.typed_table import sources_of
from nearkin.tuning.choices import QUERIES, ROWS
from nearkin.tuning.curve import ErrorCurve
from nearkin.tuning.decision import by_threshold, class_factors
from nearkin.tuning.evaluation import MOST_CLASSES
from nearkin.tuning.held_out_votes import held_out_errors, held_out_tallies
from nearkin.tuning.intervals import Calibration
from nearkin.tuning.relevance import relevance
from nearkin.tuning.structure import time_that_matters, tuning_roles

_MOST_KEY_COLUMNS = 6
_MOST_LACKING = 2  # of those; each such set that is found empty costs one more fit
_KEY_SHARE = 0.03  # of all the columns' strength
INTERVAL = np.array([0.05, 0.95])  # the one that files and explanations show


class Queries(NamedTuple):
    points: np.ndarray
    gaps: np.ndarray  # by row and by the encoder's column
    values: Sequence[np.ndarray]  # of each such column


class Verdicts(NamedTuple):
    best: np.ndarray  # an amount, or a place among the classes
    nearest: np.ndarray  # the distance to the nearest row
    confidence: np.ndarray | None = None
    shares: np.ndarray | None = None


class Answers(NamedTuple):
    predicted: np.ndarray
    far: np.ndarray
    with_gaps: np.ndarray
    confidence: np.ndarray | None = None  # the predicted class's share
    shares: np.ndarray | None = None  # of every class


@dataclasses.dataclass(frozen=True, eq=False)
class TunedModel(Model):
    """A row that lacks a key column is answered by a model that was tuned without that column."""

    features: TableFeatures
    pool: MergedPool
    curve: ErrorCurve
    leaks: dict[str, str]  # by column, how it gives the target away
    fit_without: Callable[["TunedModel", Collection[str]], "TunedModel"]
    target_markers: Sequence[float] = ()
    threshold: dict[Any, float] | None = None
    later_rows: int = 0  # at the end, which were taken in after the choices were made

    @property
    def strength(self) -> float:
        """The share of the baselines' difference by which a neighbour is corrected."""
        return 0.0

    def grown(
        self, inputs: Any, y: np.ndarray, more: Samples, classes: Any, **settings: Any
    ) -> Self:
        grown = super().grown(inputs, y, more, classes, class_weight=None)
        grown = dataclasses.replace(
            grown, settings=self.settings | settings, later_rows=self.later_rows + more.size
        )
        return self._followed(grown).decided(self.threshold)

    def _followed(self, grown: Self) -> Self:
        """Bring whatever else a model holds in step with its new rows."""
        return grown

    def decided(self, threshold: Any) -> Self:
        """Settle how the shares of the vote are turned into a class."""
        if threshold is None:
            factors = class_factors(self.output, self.samples, self.settings.get("class_weight"))
            return self.voting(class_factors=factors)
        factors, threshold = by_threshold(self.output, threshold, self._held_out_shares)
        return dataclasses.replace(self.voting(class_factors=factors), threshold=threshold)

    def _held_out_shares(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        records = self._records
        rows = records.testable(records.sample(ROWS))
        votes = held_out_tallies(self.pool, records, rows, self.vote, self.strength)
        return records.targets[rows], records.weights[rows], votes / votes.sum(axis=0)

    @cached_property
    def _records(self) -> Records:
        records = self.pool.records
        roles = tuning_roles(self.samples.dependence.take(records.order))
        return records._replace(roles=roles, baselines=self._swept_baselines())

    def _swept_baselines(self) -> Baselines | None:
        return None

    @cached_property
    def originals(self) -> np.ndarray:
        return self.pool.records.training_originals()

    @cached_property
    def _key_columns(self) -> np.ndarray:
        """The few columns that count so much that no estimate of them will do, strongest first."""
        encoder, records = self.features.encoder, self.pool.records
        sample = records.sample(self.samples.size)
        sample = sample[records.order[sample] < self.samples.size - self.later_rows][:ROWS]
        columns = [column.take(records.order[sample]) for column in encoder.columns]
        told = relevance(records.take(sample)._replace(columns=columns))
        parts = encoder.weights**2, told * (encoder.weights > 0) + 1e-9
        strengths = np.mean([part / part.sum() for part in parts], axis=0)
        order = np.argsort(-strengths, kind="stable")
        strong = strengths[order] >= _KEY_SHARE * strengths.sum()
        return order[strong & encoder.unknown[order]][:_MOST_KEY_COLUMNS]

    @cached_property
    def _reduced(self) -> dict[frozenset[str], "TunedModel"]:
        return {}

    def _without(self, places: np.ndarray) -> "TunedModel":
        names = frozenset(sources_of([self.features.encoder.columns[place] for place in places]))
        if names and names not in self._reduced:
            self._reduced.setdefault(names, self.fit_without(self, names))
        return self._reduced[names] if names else self

    def _read(self, table: Table) -> tuple[Sequence[np.ndarray], np.ndarray]:
        encoder = self.features.encoder
        values = encoder.read(table)
        return values, encoder.gaps_in(values)

    def _routes(self, gaps: np.ndarray) -> list[tuple["TunedModel", Any]]:
        """Pair each model that answers some of the rows with those rows."""
        unknown = self.features.encoder.unknown
        if not (gaps.any() and (gaps & unknown).any()):
            return [(self, slice(None))]
        keys = self._key_columns
        lacking = gaps[:, keys] & (gaps[:, keys].cumsum(axis=1) <= _MOST_LACKING)
        patterns = lacking @ 2 ** np.arange(len(keys))
        groups = [np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)]
        return [(self._without(keys[lacking[rows[0]]]), rows) for rows in groups]

    def _refuse_blank_rows(self, table: Table, gaps: np.ndarray) -> None:
        if self.features.encoder.unknown.any() and len(blank := np.flatnonzero(gaps.all(axis=1))):
            raise ValueError(
                f"{table.place(blank[0])} is empty in every column that the model uses, so it has "
                "no answer; leave it out"
            )

    def answering(self, inputs: Any) -> "TunedModel":
        gaps = self._read(inputs)[1]
        self._refuse_blank_rows(inputs, gaps)
        return self._routes(gaps)[0][0]

    def ask(self, inputs: Table, question: Question) -> Any:
        values, gaps = self._read(inputs)
        if gaps.any():
            self._refuse_blank_rows(inputs, gaps)
            if not inputs.file and (void := self.features.void_among(values)):
                warn(f"X leaves {void} empty, unlike the training rows; fit with drop={void}")
        return self._routed(inputs, values, gaps, question)

    def _routed(self, inputs: Table, values: Any, gaps: np.ndarray, question: Question) -> Any:
        """The question's answer is an array or a tuple of them, with an entry for each row."""
        routes = self._routes(gaps)
        if len(routes) == 1 and routes[0][0] is self:
            return question(self, self._queries(values, gaps))
        parts = []
        for model, rows in routes:
            part = inputs.take(rows)
            parts.append(question(model, model._queries(*model._read(part))))
        places = np.concatenate([rows for _, rows in routes]).argsort()
        if not isinstance(parts[0], tuple):
            return np.concatenate(parts)[places]
        fields = zip(*parts, strict=True)
        return [None if each[0] is None else np.concatenate(each)[places] for each in fields]

    def _queries(self, values: Sequence[np.ndarray], gaps: np.ndarray) -> Queries:
        return Queries(
            self.features.encoder.encode(values, self.features.options.n_jobs), gaps, values
        )

    def queries_at(self, columns: Sequence[Any]) -> Queries:
        values = self.features.in_encoder_order(columns)
        return self._queries(values, self.features.encoder.gaps_in(values))

    def summarise(self, queries: Queries, summary: Summary) -> list[np.ndarray]:
        return super().summarise(queries.points, summary)

    def _gap_variances(self, gaps: np.ndarray) -> np.ndarray:
        targets = self.output.values
        variances = cast(Imputer, self.features.encoder.imputer).unexplained(gaps, targets)
        return variances.clip(max=targets.var()) if variances.any() else variances

    @cached_property
    def _calibration(self) -> Calibration:
        def own_variances(rows: np.ndarray) -> np.ndarray:
            gaps = [column.take(rows).gaps for column in self.features.encoder.columns]
            return self._gap_variances(np.column_stack(gaps))

        return Calibration(
            self.pool,
            self._records,
            self.vote,
            self.strength,
            own_variances,
            forward=self.samples.dependence.times is not None,
            learned_columns=len(self.features.names) * (self.features.scaling == "learned"),
        )

    @cached_property
    def _range(self) -> tuple[float, float]:
        """That of the targets. Later rows may leave it, though not their sign."""
        if self.samples.dependence.times is None:
            return self.output.values.min(), self.output.values.max()
        return self._signs

    @cached_property
    def _signs(self) -> tuple[float, float]:
        targets = self.output.values
        return (0 if targets.min() >= 0 else -np.inf), (0 if targets.max() <= 0 else np.inf)

    def quantiles(self, queries: Queries, levels: np.ndarray) -> np.ndarray:
        return self._unbounded_quantiles(queries, levels).clip(*self._range)

    def _unbounded_quantiles(self, queries: Queries, levels: np.ndarray) -> np.ndarray:
        calibration = self._calibration
        (moments,) = self.summarise(queries, lambda ballots, _: calibration.moments(ballots))
        return calibration.quantiles(moments, self._gap_variances(queries.gaps), levels)

    def interval(self, position: Any) -> np.ndarray | None:
        if self.output.classes is not None:
            return None
        return self.quantiles(self.queries_at(position), INTERVAL)[0]

    @cached_property
    def trend(self) -> Quantity | None:
        return time_that_matters(self.features, self.output)

    def answers(self, table: Table) -> Answers:
        """Predict, and say how sure each answer is, from one search."""
        return Answers(*self._routed(table, *self._read(table), TunedModel._answers))

    def _verdicts(self, queries: Queries) -> Verdicts:
        classes = self.output.classes
        listed = classes is not None and len(classes) <= MOST_CLASSES

        def summary(ballots: Ballots, voters: Output) -> np.ndarray:
            best = self.count(ballots._replace(of_query=slice(None)), voters)
            parts = [best[ballots.of_query], ballots.nearest()]
            if classes is not None:
                parts.append(vote.share_of(ballots, voters.values, best))
                parts += [vote.shares(ballots, voters.values, len(classes))] if listed else []
            return np.column_stack(parts)

        (found,) = self.summarise(queries, summary)
        if classes is None:
            return Verdicts(found[:, 0], found[:, 1])
        return Verdicts(
            found[:, 0].astype(int), found[:, 1], found[:, 2], found[:, 3:] if listed else None
        )

    def _answers(self, queries: Queries) -> Answers:
        best, nearest, confidence, shares = self._verdicts(queries)
        far = self.are_far(nearest)
        for strange in self.features.unrecognised(queries.values).values():
            far |= strange
        if trend := self.trend:
            names = [column.name for column in self.features.encoder.columns]
            far |= self._outrun(trend, queries.values[names.index(trend.name)])
        lacking: Any = queries.gaps[:, self.features.doubtful_gaps].any(axis=1)
        lacking |= self.samples.places is not None
        return Answers(self.output.as_given(best), far, lacking, confidence, shares)

    def curve_to(self, most: int) -> ErrorCurve:
        """Work out the tuning curve again, for every k up to `most`."""
        records, others = self._records, self.samples.size - 1
        if most > others:
            raise ValueError(f"k cannot reach {most}, since each row has {others} others")
        ks, kernels = np.arange(1, most + 1), [str(self.vote.weighting)]
        queries = records.testable(records.sample(ROWS))[:QUERIES]
        ((errors, spreads),) = held_out_errors(
            self.pool, records, queries, ks, kernels, self.curve.scoring, [self.strength]
        )
        return dataclasses.replace(self.curve, ks=ks, errors=errors, standard_errors=spreads)

    def labelled(
        self, table: Table, y: Any, sample_weight: Any = None, dependence: Dependence | None = None
    ) -> tuple[Table, Labelled]:
        """Pick an aligned table's rows that have a target and a value. `y=None` is its column."""
        classes, name = self.output.classes, self.targets.name
        y = name if y is None else y
        found = labelled_rows(
            table, y, sample_weight, classes=classes is not None, markers=self.target_markers
        )
        if dependence:
            found = found.depending(dependence)
        if (blank := self.features.blank_rows(table)[found.rows]).any():
            found = found.without(blank)
        if not len(found.rows):
            raise ValueError(f"{table.source} has no row with a {name!r}")
        if table.file and classes is not None:  # A file may spell a class differently.
            known = CategoryColumn("", found.rows, [str(label) for label in classes])
            codes = known.read(RawColumn(Table([""], [cells_of(found.y)]), 0))
            spelt = np.where(codes >= 0, classes.astype(object)[codes.clip(0)], found.y)
            found = found._replace(y=spelt)
        return (table.take(found.rows) if len(found.rows) < len(table) else table), found
