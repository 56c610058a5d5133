"""An index's rows at one moment. A change makes new holdings, so a query never sees half of one.

Added rows form a segment of their own, and segments of like size are joined, so that a row is
copied only a few times. Removed rows are masked, until they are a fifth of their segment.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.tensors import to_host
from nearkin.search.results import RadiusNeighbors, merge, radius_order, without_own
from nearkin.search.segment import Choice, Recipe, Segment, joined

_GROWTH = 4  # a segment is left alone if it is so many times as large as those after it
_SMALL = 256  # rows
_MOST_SEGMENTS = 32
_MOST_REMOVED = 0.2


class Holdings(NamedTuple):
    choices: tuple[Choice, ...]  # in the order of their ids
    size: int
    issued: int  # ids

    def added(self, recipe: Recipe, rows: Any) -> "Holdings":
        count, choices = rows.shape[0], (*self.choices, Choice(Segment(recipe, rows, self.issued)))
        grown = Holdings(choices, self.size + count, self.issued + count)
        return grown.tidied() if len(choices) > _MOST_SEGMENTS else grown

    def removed(self, ids: np.ndarray) -> "Holdings":
        """The ids are distinct."""
        places = [choice.segment.places_of(ids) for choice in self.choices]
        pairs = zip(self.choices, places, strict=True)
        held = sum(len(at) if c.mask is None else np.count_nonzero(c.mask[at]) for c, at in pairs)
        if held < len(ids):
            unknown = int(ids[~np.isin(ids, self.ids())][0])
            why = "has been removed already" if 0 <= unknown < self.issued else "was never added"
            raise ValueError(f"row {unknown} {why}, so nothing is removed")
        choices = []
        for choice, at in zip(self.choices, places, strict=True):
            if len(at):
                segment = choice.segment
                mask = np.ones(segment.count, bool) if choice.mask is None else choice.mask.copy()
                mask[at] = False
                choice = Choice(segment, mask)
                if 0 < choice.count < (1 - _MOST_REMOVED) * segment.count and not segment.pinned:
                    choice = joined([choice])
            choices += [choice] * bool(choice.count)
        return Holdings(tuple(choices), self.size - len(ids), self.issued)

    def tidied(self, *, wholly: bool = False) -> "Holdings":
        """With segments of like size joined or, if `wholly`, all that can be."""
        runs: list[list[Choice]] = []
        behind = 0
        for choice in reversed(self.choices):
            alike = wholly or choice.count <= _GROWTH * behind + _SMALL
            if runs and alike and not choice.segment.pinned:
                runs[-1].insert(0, choice)
                behind += choice.count
            else:
                runs.append([choice])
                behind = choice.count
        choices = (joined(run) if len(run) > 1 else run[0] for run in reversed(runs))
        return self._replace(choices=tuple(choices))

    def ids(self) -> np.ndarray:
        return np.concatenate([np.empty(0, np.int64), *(choice.ids() for choice in self.choices)])

    @property
    def is_whole(self) -> bool:
        return len(self.choices) == 1 and self.choices[0].mask is None

    def _rows(self) -> Any:
        return joined(list(self.choices)).segment.rows

    def nearest(self, choices: tuple[Choice, ...], queries: Any, k: int) -> Sequence[Any]:
        """Among `choices` of these rows. None stands for all of them, each without itself."""
        if len(choices) == 1 and (queries is not None or self.is_whole):
            return choices[0].search(queries, k)
        if queries is None:
            return without_own(
                self.ids(), *map(to_host, self.nearest(choices, self._rows(), k + 1))
            )
        parts = [choice.search(queries, min(k, choice.count)) for choice in choices]
        return merge([list(map(to_host, part)) for part in parts], k)

    def within(
        self, choices: tuple[Choice, ...], queries: Any, radii: np.ndarray, *, by_row: bool
    ) -> RadiusNeighbors:
        if not choices:
            offsets = np.zeros(len(radii) + 1, np.int64)
            return RadiusNeighbors(offsets, np.empty(0), np.empty(0, np.int64))
        if len(choices) == 1 and (queries is not None or self.is_whole):
            return choices[0].search_radius(queries, radii, by_row=by_row)
        if queries is None:
            found = self.within(choices, to_host(self._rows()), radii, by_row=by_row)
            return found.only(found.indices != self.ids()[found.owners])
        parts = [choice.search_radius(queries, radii, by_row=True) for choice in choices]
        return radius_order(parts, by_row=by_row)[0]
