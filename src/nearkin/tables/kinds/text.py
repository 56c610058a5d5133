"""A column of free text, and its encoding."""

import dataclasses
import hashlib
import unicodedata
from typing import Any, Self

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.storage import format2
from nearkin.storage.checks import check_array, require
from nearkin.tables import spelling
from nearkin.tables.column_names import names_a_person
from nearkin.tables.kinds.basis import Basis
from nearkin.tables.kinds.category import FREE_TEXT, SHORT_TEXT
from nearkin.tables.kinds.column import Column, Encoding, Relation
from nearkin.tables.kinds.composite import Centred, Composite
from nearkin.tables.kinds.words import Words
from nearkin.tables.principal_axes import principal_axes
from nearkin.tables.raw_column import RawColumn

_TOPICS = 64
_TOPIC_SAMPLE = 8000  # texts
_WORD_SAMPLE = 50_000
_SHARED = 6  # words


@dataclasses.dataclass(frozen=True)
class Topics(Centred):
    """The direction of a text's weighted words, along the axes in which texts differ most."""

    schema = format2.Topics
    words: list[str]
    rarities: np.ndarray
    axes: np.ndarray  # by word and topic

    @cached_property
    def _basis(self) -> Words:
        return Words(self.words, self.rarities)

    def located(self, values: np.ndarray) -> np.ndarray:
        """A text with no known word lies where a gap does."""
        points = self._basis.apply(values, self.axes)
        lengths = np.sqrt(np.einsum("rt,rt->r", points, points))
        return points / np.where(lengths > 0, lengths, np.nan)[:, None]

    def unrecognised(self, values: np.ndarray) -> np.ndarray:
        return (np.diff(self._basis.matrix(values).indptr) == 0) & (values != "")

    def relation(self, query: str, values: np.ndarray) -> Relation:
        shared = self._basis.shared(query, values)
        return Relation("shared words", [", ".join(words[:_SHARED]) or None for words in shared])


class TextColumn(Composite):
    """Its values are strings, and a gap is the empty one."""

    kind = "text"
    basis_kind = Words
    gap = ""

    @classmethod
    def instead_of(cls, labels: Column, reason: str | None) -> Self | None:
        """Read labels as text, if that is the reason why they are of no use as labels."""
        if reason not in (FREE_TEXT, SHORT_TEXT) or names_a_person(labels.name):
            return None
        return cls(labels.name, np.array([*labels.levels, ""], object)[labels.values])

    @classmethod
    def from_text(cls, raw: RawColumn) -> Self:
        texts, codes = raw.distinct
        gaps = spelling.is_gap(texts, (*spelling.GAPS, *raw.table.spelling.missing))
        return cls(raw.name, np.where(gaps, "", texts.to_numpy(zero_copy_only=False))[codes])

    def read(self, raw: RawColumn) -> np.ndarray:
        return (raw.cells if isinstance(raw.cells, TextColumn) else self.from_text(raw)).values

    @staticmethod
    def are_gaps(values: np.ndarray) -> np.ndarray:
        return values == ""

    @cached_property
    def keys(self) -> np.ndarray:
        return np.fromiter(map(_key, self.values), np.int64, len(self))

    def is_sound(self) -> bool:
        return self.values.ndim == 1 and set(map(type, self.values)) == {str}

    def written(self, value: str) -> str:
        return value

    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        texts = self.distinct_cells(_TOPIC_SAMPLE)
        basis = Words.fit(texts)
        axes = principal_axes(basis.matrix(texts), _TOPICS)
        return Topics(np.empty(0), 1.0, 1.0, basis.words, basis.rarities, axes).fitted_to(texts)

    def restore_encoding(self, stored: Any) -> Encoding:
        topics = Topics.restored(stored, stored["axes"].shape[-1])
        check_array(topics.rarities, self.name, "f", len(topics.words))
        require(topics.axes.shape == (len(topics.words), topics.width), self.name)
        return topics

    def fit_basis(self, pieces: int) -> Basis:
        return Words.fit(self.distinct_cells(_WORD_SAMPLE))


def _key(text: str) -> int:
    """Hash a text, however its accents and spaces are typed, to what float64 holds exactly."""
    plain = " ".join(unicodedata.normalize("NFKC", text).split())
    return int.from_bytes(hashlib.blake2b(plain.encode(), digest_size=6).digest())
