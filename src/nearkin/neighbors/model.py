"""The model: rows, their targets, and a vote. It never changes, so threads can share it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from nearkin.neighbors import vote
from nearkin.neighbors.adjustment import Corrections
from nearkin.neighbors.ballots import Ballots, Vote
from nearkin.neighbors.canonical_order import canonical
from nearkin.neighbors.features import Features
from nearkin.neighbors.pool import Pool
from nearkin.neighbors.samples import Samples
from nearkin.neighbors.targets import Output, Targets, decimals_of
from nearkin.runtime.locks import cached_property
from nearkin.runtime.public import warn
from nearkin.search.protocol import Search
from nearkin.tables.kinds.quantity import Quantity
from nearkin.tables.table import counted

_FAR = 1.25  # times the distance within which nearly every training row has a neighbour

# From ballots and the voters' targets in one output, to an entry for each query.
Summary = Callable[[Ballots, Output], np.ndarray]

# From a model and its queries to their answers. It is sent to Dask's workers, so it is no lambda.
Question = Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    features: Features
    pool: Pool
    targets: Targets
    samples: Samples
    vote: Vote
    settings: dict[str, Any]  # the estimator's parameters, as they were in fitting

    @classmethod
    def of(
        cls,
        features: Features,
        targets: Targets,
        samples: Samples,
        vote: Vote,
        settings: dict[str, Any],
    ) -> "Model":
        weights = targets.row_weights(samples.weights, settings.get("class_weight"))
        return Model(features, features.pool(targets, weights), targets, samples, vote, settings)

    def grown(
        self, inputs: Any, y: np.ndarray, more: Samples, classes: Any, **settings: Any
    ) -> Self:
        """Take in more rows, and `classes` that may have no row yet. The `settings` hold anew."""
        features, samples = self.features.extended(inputs), self.samples.extended(more)
        targets = self.targets.extended(y).expecting(classes)
        grown = Model.of(features, targets, samples, self.vote, self.settings | settings)
        return dataclasses.replace(self, **vars(grown))

    def voting(self, **changes: Any) -> Self:
        return dataclasses.replace(self, vote=self.vote._replace(**changes))

    def searching(self, search: Search) -> Self:
        """Let another search of the same rows find the voters."""
        return dataclasses.replace(self, pool=Pool(search, self.pool.row_count, self.pool.weights))

    def named_after(self, whole: "Model", rows: np.ndarray) -> Self:
        """Call the rows, columns and target as `whole` does, of which these are some `rows`."""
        labels, label_name = whole.samples.labels_of(rows), whole.samples.label_name
        return dataclasses.replace(
            self,
            features=self.features.named_after(whole.features, rows),
            targets=self.targets._replace(name=whole.targets.name),
            samples=self.samples._replace(labels=labels, label_name=label_name),
        )

    def for_output(self, place: int) -> Self:
        """Return the model of one of the outputs alone."""
        outputs = self.targets.outputs
        if not 0 <= place < len(outputs):
            raise ValueError(f"output is {place}, but y has {counted(len(outputs), 'output')}")
        if self.targets.flat:
            return self
        targets = self.targets._replace(outputs=(outputs[place],), flat=True)
        label = None if self.outlier_labels is None else [self.outlier_labels[place]]
        settings = self.settings | {"outlier_label": label}
        return dataclasses.replace(self, targets=targets, settings=settings)

    @property
    def output(self) -> Output:
        """The first output, which explanations and scores take to be the only one."""
        return self.targets.outputs[0]

    def ask(self, inputs: Any, question: Question) -> Any:
        return question(self, inputs)

    def answering(self, inputs: Any) -> "Model":
        """Return the model that answers this one row."""
        return self

    @property
    def trend(self) -> Quantity | None:
        """A date along which the target drifts, if the model knows its columns' kinds."""
        return None

    def outrun_trend(self, position: Any) -> str | None:
        """Name that date, if a located row's is well outside the known ones."""
        if (trend := self.trend) is None:
            return None
        value = position[list(self.features.names).index(trend.name)]
        return trend.name if self._outrun(trend, value) else None

    @staticmethod
    def _outrun(trend: Quantity, values: Any) -> Any:
        low, high = trend.span
        margin = (_FAR - 1) * (high - low)
        return (values < low - margin) | (values > high + margin)

    def interval(self, position: Any) -> np.ndarray | None:
        """Return the ends of a located row's usual interval, if it can be calibrated."""
        return None

    @cached_property
    def decimals(self) -> int | None:
        """The places to which an amount is rounded for people; -3 is to thousands."""
        return None if self.output.classes is not None else decimals_of(self.output.values)

    def rounded(self, amounts: Any) -> Any:
        return amounts if self.decimals is None else np.round(amounts, self.decimals) + 0.0

    def corrections(self, position: Any, rows: np.ndarray) -> Corrections | None:
        """Correct some training rows for a located one, if the vote is adjusted."""
        return None

    def queries_at(self, columns: Sequence[Any]) -> Any:
        """Return the queries that have these values for each of the features' names."""
        return self.features.encode(columns)

    def coded_answers(self, queries: Any) -> np.ndarray:
        """Return each query's `count` in the first output."""
        return self.summarise(queries, self.count)[0]

    def summarise(self, queries: Any, summary: Summary) -> list[np.ndarray]:
        """Return the summary of all the queries' ballots, for each output."""
        pool = self.pool
        voters = [
            Output(pool.by_voter(values), classes) for values, classes in self.targets.outputs
        ]
        parts = [
            [summary(ballots, output) for output in voters]
            for ballots in pool.ballots(queries, self.vote)
        ]
        return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))

    def count(self, ballots: Ballots, voters: Output) -> np.ndarray:
        """Return each query's mean or winning code: NaN or NOBODY, where nobody votes."""
        if voters.classes is None:
            return self._narrowed(vote.means(ballots, voters.values), ballots)
        if (factors := self.vote.class_factors) is not None:
            ballots = ballots.scaled(factors, voters.values)
        return vote.winners(ballots, voters.values, len(voters.classes), fair=self.vote.share_ties)

    def _narrowed(self, amounts: np.ndarray, ballots: Ballots) -> np.ndarray:
        narrow = self.targets.float32 and ballots.weights is None
        return amounts.astype(np.float32) if narrow else amounts

    def predict(self, queries: Any) -> np.ndarray:
        answers = self.summarise(queries, self.count)
        if self.output.classes is None:
            return self._amounts(answers)
        columns = list(map(Output.as_given, self.targets.outputs, answers))
        if self.vote.by_radius and len(outliers := np.flatnonzero(answers[0] == vote.NOBODY)):
            for place, column in enumerate(columns):
                column[outliers] = self._outlier_label(place, outliers)
        return self.targets.stacked(columns)

    def probabilities(self, queries: Any) -> Any:
        """Return each class's share of the vote; with several outputs, a list of such arrays."""
        shares = self.summarise(queries, _shares)
        if self.vote.by_radius and len(outliers := np.flatnonzero(np.isnan(shares[0][:, 0]))):
            for place, output in enumerate(self.targets.outputs):
                shares[place][outliers] = output.classes == self._outlier_label(place, outliers)
        return shares[0] if self.targets.flat else shares

    def quantiles(self, queries: Any, levels: np.ndarray) -> np.ndarray:
        def summary(ballots: Ballots, voters: Output) -> np.ndarray:
            return self._narrowed(vote.quantiles(ballots, voters.values, levels), ballots)

        return self._amounts(self.summarise(queries, summary))

    def _amounts(self, columns: list[np.ndarray]) -> np.ndarray:
        if self.vote.by_radius and np.isnan(columns[0]).any():
            warn("One or more samples have no neighbors within specified radius; predicting NaN.")
        return self.targets.stacked(columns)

    @cached_property
    def outlier_labels(self) -> Any:
        """For each output, the answer to a query on which nobody votes; or None."""
        labels, outputs = self.settings.get("outlier_label"), self.targets.outputs
        if labels is None:
            return None
        if isinstance(labels, str) and labels == "most_frequent":
            weights = self.samples.weights
            return [each.as_given(np.bincount(each.values, weights).argmax()) for each in outputs]
        labels = labels if np.ndim(labels) else [labels] * len(outputs)
        if len(labels) != len(outputs):
            raise ValueError(
                f"outlier_label has {len(labels)} labels, but y has {len(outputs)} outputs"
            )
        for label, (_, classes) in zip(labels, outputs, strict=True):
            assert classes is not None
            if np.ndim(label) or np.append(classes, label).dtype != classes.dtype:
                raise TypeError(
                    f"outlier_label {label!r} is not one label of the classes' dtype, "
                    f"{classes.dtype}"
                )
        return labels

    def _outlier_label(self, place: int, queries: np.ndarray) -> Any:
        if self.outlier_labels is None:
            raise ValueError(
                f"No neighbors found for test samples {queries!r}, so they have no class; use a "
                "larger radius, or give an outlier_label"
            )
        label, classes = self.outlier_labels[place], self.targets.outputs[place].classes
        if classes is not None and label not in classes:
            warn(
                f"Outlier label {label} is not in training classes, so outliers have probability "
                "0 for all"
            )
        return label

    def are_far(self, nearest: np.ndarray) -> np.ndarray:
        """Say which queries, with their nearest rows so far off, are unlike all training rows."""
        usual = None if self.features.metric == "inner_product" else self.pool.usual_distance
        return nearest > (np.inf if usual is None else _FAR * usual)

    @cached_property
    def originals(self) -> np.ndarray:
        """For each training row, the row of which it is a mere repeat, or itself."""
        features, count = self.features, self.samples.size
        if not features.has_columns:
            return np.arange(count)
        columns = list(map(features.column, range(len(features.names))))
        return canonical(columns, self.output.values, np.ones(count)).training_originals()


# These are the questions. Unlike `Model.predict`, they reach a subclass's method.
def predictions_of(model: Model, queries: Any) -> np.ndarray:
    return model.predict(queries)


def probabilities_of(model: Model, queries: Any) -> Any:
    return model.probabilities(queries)


def quantiles_of(model: Model, queries: Any, levels: np.ndarray) -> np.ndarray:
    return model.quantiles(queries, levels)


def _shares(ballots: Ballots, voters: Output) -> np.ndarray:
    assert voters.classes is not None
    return vote.shares(ballots, voters.values, len(voters.classes))
