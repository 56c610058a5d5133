"""A column of labels, and its encoding."""

import dataclasses
import re
import unicodedata
from typing import Any, Self

import numpy as np
import pyarrow as pa

from nearkin.runtime.locks import cached_property
from nearkin.search.alignment import loose_name
from nearkin.storage import format1
from nearkin.storage.checks import in_schema_order, require
from nearkin.tables import spelling
from nearkin.tables.column_names import names_a_person, names_an_id
from nearkin.tables.kinds.basis import MOST_INDICATORS, Basis, Indicators
from nearkin.tables.kinds.column import Column, Encoding, SeparateEncoding
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.spelling import GAPS
from nearkin.tables.table import Table

GAP, UNSEEN = -1, -2  # among a category's codes
SHORT_TEXT, FREE_TEXT = "names or free text", "free text"
# These are the reasons to leave out a column that tells rows apart.
IDENTIFYING = ("IDs", "groups", SHORT_TEXT)
_TRUTHS = {"true": "1.0", "yes": "1.0", "y": "1.0", "false": "0.0", "no": "0.0", "n": "0.0"}
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
_SLIP = 8  # times rarer than the usual spelling
_MOST_PROOFREAD = 2000  # levels
_INDICATORS = 48  # a category with more levels gets a pattern of bits for each
_BITS = 32
_SAMPLE = 1000  # levels


class CategoryColumn(Column):
    kind = "category"
    ordered = False
    basis_kind = Indicators
    gap = GAP

    @classmethod
    def from_text(cls, raw: RawColumn) -> Self:
        (texts, codes), table = raw.distinct, raw.table
        levels = texts.to_pylist()
        if table.file and len(levels) <= _MOST_PROOFREAD:
            counts = np.bincount(codes, minlength=len(levels))
            codes = _meant(table, raw.name, levels, counts)[codes]
        gaps = spelling.is_gap(texts, (*_word_gaps(levels), *table.spelling.missing))
        return cls(raw.name, np.where(gaps[codes], GAP, codes).astype(np.int32), levels)

    def tidied(self) -> Self:
        """Keep only the levels that occur, commonest first, whatever the order of the rows."""
        values, levels = self.values, self.levels
        counts = np.bincount(values + 1, minlength=len(levels) + 1)[1:].tolist()
        order = sorted(np.flatnonzero(counts).tolist(), key=lambda i: (-counts[i], levels[i]))
        codes = np.full(len(levels) + 1, GAP, np.int32)
        codes[order] = np.arange(len(order))
        return type(self)(self.name, codes[values], [levels[i] for i in order])

    def read(self, raw: RawColumn) -> np.ndarray:
        table, (texts, codes) = raw.table, raw.distinct
        markers = (*GAPS, *(marker.lower() for marker in table.spelling.missing))
        found = np.array([self.code_of(text, markers) for text in texts.to_pylist()], int)
        if (found == UNSEEN).any():
            table.remark(
                f"Column {self.name!r} of {table.source} has labels that are new to the model."
            )
        return found[codes]

    def as_cells(self) -> Any:
        return pa.array([*self.levels, ""]).take(self.values % (len(self.levels) + 1))

    def extended(self, raw: RawColumn) -> Self:
        values, levels = self.read(raw), self.levels
        if len(unseen := np.flatnonzero(values == UNSEEN)):
            new = self.from_text(RawColumn(raw.table.only([raw.place]).take(unseen), 0))
            values[unseen] = np.where(new.gaps, GAP, new.values + len(levels))
            levels = levels + new.levels
        return type(self)(self.name, np.append(self.values, values), levels).tidied()

    @cached_property
    def _codes(self) -> tuple[dict[str, int], dict[str, int]]:
        loose: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            loose[_loose_level(level)] = UNSEEN if _loose_level(level) in loose else code
        return {level: code for code, level in enumerate(self.levels)}, loose

    def code_of(self, text: str, markers: tuple[str, ...]) -> int:
        """Find the same level or, failing that, the one level that is only spelt differently."""
        exact, loose = self._codes
        if text in exact:
            return exact[text]
        return GAP if text.lower() in markers else loose.get(_loose_level(text), UNSEEN)

    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        return _fit_levels(self, has_gaps=marks_gaps and bool(self.gaps.any()))

    def fit_basis(self, pieces: int) -> Basis:
        return Indicators(self.levels)

    def terms(self, pieces: int) -> int:
        return min(len(self.levels), MOST_INDICATORS)

    def restore_encoding(self, stored: Any) -> Encoding:
        levels = Levels(*in_schema_order(stored, format1.Levels))
        require(levels.patterns.shape[1:] == (len(self.levels) - UNSEEN,), self.name)
        return levels

    def updated_encoding(self, encoding: Encoding, *, marks_gaps: bool) -> Encoding:
        return self.fit_encoding("none", marks_gaps=marks_gaps)

    def shown(self, rows: Any) -> list[Any]:
        return [self.levels[code] if code >= 0 else None for code in self.values[rows].tolist()]

    @staticmethod
    def are_gaps(values: np.ndarray) -> np.ndarray:
        return values == GAP

    def is_sound(self) -> bool:
        codes = self.values
        return codes.dtype.kind == "i" and bool(((codes >= GAP) & (codes < len(self.levels))).all())

    def reason_to_leave_out(self, rows: int) -> str | None:
        counts = np.bincount(self.values[~self.gaps])
        levels, filled = len(counts), counts.sum()
        words = np.mean([_word_count(level) for level in self.levels[:_SAMPLE]])
        if levels == filled == len(self) > 3 or levels > max(20, 0.7 * filled):
            return "IDs" if words < 2 else SHORT_TEXT if words < 6 else FREE_TEXT
        varied = (counts == 1).mean() >= 0.25 or levels > max(50, filled / 5)
        if words >= 4 and levels >= 5 and varied:
            return FREE_TEXT
        if levels <= max(20, filled / 4):
            return None
        if names_an_id(self.name):
            return "IDs"
        return SHORT_TEXT if names_a_person(self.name) else None


def _word_count(text: str) -> float:
    """Chinese and Japanese have no spaces, and about two signs to a word."""
    return len(text.split()) + len(_UNSPACED.findall(text)) // 2


def _loose_level(level: str) -> str:
    try:
        return repr(float(level))
    except ValueError:
        return _TRUTHS.get(loose_name(level), loose_name(level).rstrip("."))


def _meant(table: Table, name: str, levels: list[str], counts: np.ndarray) -> np.ndarray:
    """Return the level that each stands for. A rare spelling of a common level is a slip."""
    meant, commonest = np.arange(len(levels)), dict[str, int]()
    loose = [loose_name(level).rstrip(".") for level in levels]
    answers = {"yes", "no"} <= set(loose)  # beside which Y and N can mean nothing else
    for code in sorted(range(len(levels)), key=lambda code: (-counts[code], levels[code])):
        answer = _TRUTHS.get(loose[code]) if answers else None
        usual = commonest.setdefault(f"\0{answer}" if answer else loose[code], code)
        same = len({unicodedata.normalize("NFC", levels[each]) for each in (code, usual)}) == 1
        if usual != code and (same or answer or _SLIP * counts[code] <= counts[usual]):
            meant[code] = usual
            table.remark(f"Read {levels[code]!r} as {levels[usual]!r} in column {name!r}.")
    return meant


def _word_gaps(levels: list[str]) -> tuple[str, ...]:
    """Among codes such as those of countries or elements, NA is one of them."""
    others = [level for level in levels[:1000] if level.lower() not in GAPS]
    codes = all(len(level) <= 2 or (len(level) <= 5 and level.isupper()) for level in others)
    coded = codes and (
        not others or any(len(level) == 2 and not level.isdigit() for level in others)
    )
    answers = {level.lower() for level in others} <= set(_TRUTHS) and others
    return tuple(gap for gap in GAPS if gap != "na" or not coded or answers)


@dataclasses.dataclass(frozen=True)
class Levels(SeparateEncoding):
    """Each level has a pattern; so, at the end, have unseen ones and gaps."""

    schema = format1.Levels
    patterns: np.ndarray  # in halves, by coordinate and then by level
    contrast: float

    @property
    def width(self) -> int:
        return len(self.patterns)

    def coordinates(self, values: np.ndarray, factor: float) -> np.ndarray:
        return self.patterns[:, values] * (factor / 2)


def _fit_levels(column: Column, *, has_gaps: bool) -> Levels:
    """Different levels are equally far apart, or nearly so, and an unseen one as far from all."""
    count = len(column.levels) + has_gaps
    if count <= 2:
        known, unseen, contrast = np.array([[0, 2][:count]]), 1, 2.0
    elif count <= _INDICATORS:
        known, unseen, contrast = 2 * np.eye(count), 0, 1.0
    else:  # the multiplier is odd and the shift reversible, so no two levels share a pattern
        words = np.arange(1, count + 1, dtype=np.uint32)
        for _ in range(3):
            words *= np.uint32(0x9E3779B1)
            words ^= words >> 15
        bits = words >> np.arange(_BITS, dtype=np.uint32)[:, None] & 1
        known, unseen, contrast = 2 * bits, 1, 4 / _BITS
    patterns = np.full((len(known), len(column.levels) - UNSEEN), unseen, np.uint8)
    patterns[:, : len(column.levels)] = known[:, : len(column.levels)]
    if has_gaps:
        patterns[:, -1] = known[:, -1]
    return Levels(patterns, contrast)
