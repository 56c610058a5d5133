"""A tuned model whose neighbours are corrected before they vote."""

import dataclasses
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
            places = np.empty(len(adjustment.intercept), np.int64)
            places[self.output.values] = grown.output.values[: self.samples.size]
            adjustment = adjustment.renumbered(places, len(classes))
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

    def _verdicts(self, queries: Queries) -> Verdicts:
        def summary(ballots: Ballots, _: Output) -> np.ndarray:
            return np.column_stack(
                [ballots.nearest(), vote.means_of_each(ballots, self._residuals)]
            )

        (found,) = self.summarise(queries, summary)
        nearest, means = found[:, 0], found[:, 1:] + self._moves(queries)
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

    def _unbounded_quantiles(self, queries: Queries, levels: np.ndarray) -> np.ndarray:
        return super()._unbounded_quantiles(queries, levels) + self._moves(queries)

    def corrections(self, position: Any, rows: np.ndarray) -> Corrections:
        queries, columns = self.queries_at(position), self.features.encoder.columns
        verdict = self._verdicts(queries)
        output = 0 if verdict.shares is None else int(verdict.best[0])
        parts = self.adjustment.corrections(
            queries.values, [c.values[rows] for c in columns], output
        )
        names = [columns[effect.place].name for effect in self.adjustment.effects]
        return Corrections(
            verdict.best[0], None if verdict.shares is None else verdict.shares[0], names, parts
        )


def with_adjustment(model: TunedModel, adjustment: Adjustment | None) -> TunedModel:
    fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    return AdjustedModel(**fields, adjustment=adjustment) if adjustment else model
