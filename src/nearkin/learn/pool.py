"""Equal rows kept once with their totals, so that a shared tie costs no pass over them all."""

import copy
from typing import Any, NamedTuple

import numpy as np

from nearkin.learn.ballots import Ballots, nearest_ballots, runs
from nearkin.learn.columns.coding import Layout
from nearkin.learn.tuning.sweep import Lists
from nearkin.search.index import Index
from nearkin.search.repeats import equal_rows


class Voters(NamedTuple):
    """Grouped by the point at which they stand. Each is one row, or the total of several."""

    starts: np.ndarray  # by point
    rows: np.ndarray  # the first that each stands for
    counts: np.ndarray
    weights: np.ndarray
    targets: np.ndarray  # a class, or a mean

    def seated(self, ballots: Ballots) -> Ballots:
        """Ballots that list voters, from ballots that list points."""
        if len(self.rows) == len(self.starts) - 1:
            return ballots
        places, voters = runs(self.starts, ballots.rows)
        return ballots._replace(
            owners=ballots.owners[places],
            rows=voters,
            distances=ballots.distances[places],
            weights=None if ballots.weights is None else ballots.weights[places],
        )


class Pool:
    def __init__(
        self,
        layout: Layout,
        columns: list[np.ndarray],
        targets: np.ndarray,
        weights: np.ndarray,
        **search: Any,
    ) -> None:
        """`targets` are whole numbers for classes, and floats for amounts."""
        points = layout.points(columns, search["n_jobs"])
        firsts, self.point_of = equal_rows(points)
        self.points = points if len(firsts) == len(points) else points[firsts]
        self.index = Index(self.points, **layout.distance.options, copy=False, **search)
        self.counts = np.bincount(self.point_of) if len(firsts) < len(points) else None
        self._weights = weights
        self._weighted = self.counts is not None or bool((weights != 1).any())
        self._seat(targets)

    def relabelled(self, targets: np.ndarray) -> "Pool":
        """The same points, with other targets."""
        other = copy.copy(self)
        other._seat(targets)
        return other

    def _seat(self, targets: np.ndarray) -> None:
        weights, self.voter_of = self._weights, np.arange(len(targets))
        if self.counts is None:
            starts, ones = np.arange(len(targets) + 1), np.ones(len(targets), np.int64)
            self.members = self.totals = Voters(starts, self.voter_of, ones, weights, targets)
            return
        classes = targets.dtype.kind != "f"
        keys = self.point_of * (targets.max() + 1) + targets if classes else self.point_of
        order = np.argsort(keys, kind="stable")
        starts = np.append(0, self.counts.cumsum())
        self.members = Voters(starts, order, np.ones_like(order), weights[order], targets[order])
        opens = np.append(True, np.diff(keys[order]) > 0)
        self.voter_of[order], heads = opens.cumsum() - 1, order[opens]
        totals = np.bincount(self.voter_of, weights)
        self.totals = Voters(
            np.searchsorted(self.point_of[heads], np.arange(len(self.points) + 1)),
            heads,
            np.bincount(self.voter_of),
            totals,
            targets[heads] if classes else np.bincount(self.voter_of, weights * targets) / totals,
        )

    def near(self, queries: np.ndarray, k: int, kernel: str) -> Ballots:
        """Ballots that list points, with the weight of one row at each."""
        return nearest_ballots(
            self.index, queries, k, len(self.points), kernel, share=True, counts=self.counts
        )

    def weighed(self, near: Ballots, voters: Voters) -> Ballots:
        return voters.seated(near).scaled(voters.weights if self._weighted else None)

    def lists(self, queries: np.ndarray, places: int) -> tuple[Lists, np.ndarray]:
        """Whoever fills each query's first places, and which of the totals each is."""
        near = self.totals.seated(self.near(queries, places, "uniform").apart())
        totals = self.totals
        weights, values = totals.weights[near.rows], totals.targets[near.rows]
        values = values * weights if values.dtype.kind == "f" else values
        return Lists(
            near.owners, near.distances, totals.counts[near.rows], weights, values
        ), near.rows
