"""A tuned model whose neighbours are corrected before they vote."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from nearkin.neighbors import vote
from nearkin.neighbors.adjustment import Adjustment, Baselines, Corrections
from nearkin.neighbors.ballots import Ballots
from nearkin.neighbors.targets import Output
from nearkin.runtime.locks import cached_property
from nearkin.tuning.effects import MOST_ADJUSTED_CLASSES
from nearkin.tuning.tuned_model import Queries, TunedModel, Verdicts


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class AdjustedModel(TunedModel):
    """The mean of the corrected targets is the query's baseline plus the voters' mean residual."""

    adjustment: Adjustment

    @property
    def strength(self) -> float:
        return self.adjustment.strength

    def _followed(self, grown: Self) -> Self:
        adjustment = self.adjustment.updated(grown.features.encoder.columns)
        if (classes := grown.output.classes) is not None:
            codes = grown.output.values[: self.samples.size]
            adjustment = adjustment.renumbered(self.output.values, codes, len(classes))
        return dataclasses.replace(grown, adjustment=adjustment)

    @cached_property
    def _baselines(self) -> Baselines:
        return self.adjustment.of_records(self.features.encoder.columns, self.pool.records.order)

    def _swept_baselines(self) -> Baselines | None:
        """Many classes can only have come by growth, and the sweep seats them query by query."""
        return self._baselines if self.pool.records.classes <= MOST_ADJUSTED_CLASSES else None

    @cached_property
    def _residuals(self) -> np.ndarray:
        """By output and voter. Rows at one point have one baseline."""
        voters = self.pool.seating.totals
        baselines = self._baselines.fitted[voters.rows].T
        outcomes = voters.targets
        if self.output.classes is not None:
            outcomes = np.arange(len(baselines))[:, None] == outcomes
        return np.ascontiguousarray(outcomes - self.strength * baselines)

    def _moves(self, queries: Queries) -> np.ndarray:
        return self.strength * self.adjustment.baselines(queries.values)

    def _means(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance to the nearest row, and the corrected mean in each output."""

        def summary(ballots: Ballots, _: Output) -> np.ndarray:
            return np.column_stack(
                [ballots.nearest(), vote.means_of_each(ballots, self._residuals)]
            )

        (found,) = self.summarise(queries, summary)
        return found[:, 0], found[:, 1:] + self._moves(queries)

    def _verdicts(self, queries: Queries) -> Verdicts:
        return self._limited(*self._means(queries))

    def _limited(self, nearest: np.ndarray, means: np.ndarray) -> Verdicts:
        if self.output.classes is None:
            return Verdicts(means[:, 0].clip(*self._range), nearest)
        shares = np.maximum(means, 0)
        shares /= shares.sum(axis=1, keepdims=True)
        factors = self.vote.class_factors
        best = (shares if factors is None else shares * factors).argmax(axis=1)
        return Verdicts(best, nearest, shares[np.arange(len(best)), best], shares)

    def coded_answers(self, queries: Queries) -> np.ndarray:
        return self._verdicts(queries).best

    def predict(self, queries: Queries) -> np.ndarray:
        return self.output.as_given(self.coded_answers(queries))

    def probabilities(self, queries: Queries) -> Any:
        return self._verdicts(queries).shares

    def quantiles(self, queries: Queries, levels: np.ndarray) -> np.ndarray:
        """An answer that is held at an end of the range must not have its interval squeezed shut.

        The side within the range moves back with the answer. The other may pass that end, unless
        targets pile up there, as at a top rating.
        """
        found = self._unbounded_quantiles(queries, np.append(0.5, levels)) + self._moves(queries)
        middles, ends, (low, high) = found[:, :1], found[:, 1:], self._range
        excess = middles - middles.clip(low, high)
        passing = (excess * (levels - 0.5) > 0) & np.where(excess > 0, *self._open_ends[::-1])
        return np.where(passing, ends.clip(*self._signs), (ends - excess).clip(low, high))

    @cached_property
    def _open_ends(self) -> np.ndarray:
        targets = self.output.values
        return (targets[:, None] == self._range).sum(axis=0) < max(2, len(targets) / 200)

    def corrections(self, position: Any, rows: np.ndarray) -> Corrections:
        queries, columns = self.queries_at(position), self.features.encoder.columns
        nearest, means = self._means(queries)
        (answer,), _, confidence, shares = self._limited(nearest, means)
        output, final = (0, answer) if confidence is None else (int(answer), confidence[0])
        theirs = [column.values[rows] for column in columns]
        is_limited = not math.isclose(final, means[0, output], rel_tol=1e-12)
        return Corrections(
            answer,
            None if shares is None else shares[0],
            [columns[effect.place].name for effect in self.adjustment.effects],
            self.adjustment.corrections(queries.values, theirs, output),
            float(final - means[0, output]) if is_limited else 0.0,
        )


def with_adjustment(model: TunedModel, adjustment: Adjustment | None) -> TunedModel:
    fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    return AdjustedModel(**fields, adjustment=adjustment) if adjustment else model
