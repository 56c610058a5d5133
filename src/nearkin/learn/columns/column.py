"""A column once it has been read: numbers, dates, times or the codes of a category."""

import dataclasses
from typing import Any

import numpy as np

from nearkin.learn.columns.dates import DAY
from nearkin.runtime.locks import cached_property
from nearkin.search.alignment import loose_name

GAP, UNSEEN = -1, -2  # among a category's codes
TRUTHS = {"true": "1.0", "yes": "1.0", "y": "1.0", "false": "0.0", "no": "0.0", "n": "0.0"}


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    kind: str  # "number", "date" (in days since 1970), "time" (in days) or "category"
    values: np.ndarray  # float64 with NaN for a gap, or places in `levels`
    levels: list[str] = dataclasses.field(default_factory=list)
    unit: str = ""  # for dates: whether they have a time zone, or the order of day and month

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> "Column":
        return Column(self.name, self.kind, self.values[rows], self.levels, self.unit)

    @property
    def gaps(self) -> np.ndarray:
        return self.values == GAP if self.kind == "category" else np.isnan(self.values)

    @cached_property
    def reach(self) -> float:
        return float(np.fmax.reduce(abs(self.values), initial=0))

    def tidied(self) -> "Column":
        """With only the levels that occur, commonest first, whatever the order of the rows."""
        if self.kind != "category":
            return self
        counts = np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:].tolist()
        order = sorted(np.flatnonzero(counts).tolist(), key=lambda i: (-counts[i], self.levels[i]))
        codes = np.full(len(self.levels) + 1, GAP, np.int32)
        codes[order] = np.arange(len(order))
        return Column(self.name, self.kind, codes[self.values], [self.levels[i] for i in order])

    def shown(self, rows: Any) -> list[Any]:
        """Some cells as plain Python values, with None for a gap."""
        values = self.values[rows].tolist()
        if self.kind == "category":
            return [self.levels[code] if code >= 0 else None for code in values]
        if self.kind == "number":
            return [value if value == value else None for value in values]
        stamps = (str(np.datetime64(round(v * DAY), "s")) if v == v else "" for v in values)
        if self.kind == "time":
            return [stamp[11:] or None for stamp in stamps]
        return [stamp.removesuffix("T00:00:00").replace("T", " ") or None for stamp in stamps]

    @cached_property
    def _codes(self) -> tuple[dict[str, int], dict[str, int]]:
        loose: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            loose[_loose_level(level)] = UNSEEN if _loose_level(level) in loose else code
        return {level: code for code, level in enumerate(self.levels)}, loose

    def code_of(self, text: str, markers: tuple[str, ...]) -> int:
        """The same level or, failing that, the one level that is only spelt differently."""
        exact, loose = self._codes
        if text in exact:
            return exact[text]
        return GAP if text.lower() in markers else loose.get(_loose_level(text), UNSEEN)


def _loose_level(level: str) -> str:
    try:
        return repr(float(level))
    except ValueError:
        return TRUTHS.get(loose_name(level), loose_name(level).rstrip("."))
