"""Text as weighted words: TF-IDF, with each text of length 1."""

import dataclasses
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.runtime.locks import cached_property
from nearkin.storage import format2
from nearkin.tables.kinds.basis import Basis

_MOST_WORDS = 30_000
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}])"  # scripts in which each sign counts as a word
_BETWEEN_WORDS = r"[^\p{L}\p{M}\p{N}']+"


def _words_in(texts: np.ndarray) -> tuple[np.ndarray, Any]:
    """List every word, after the number of its text."""
    lowered = pc.utf8_lower(pc.utf8_normalize(pa.array(texts, pa.large_string()), "NFKC"))
    lowered = pc.replace_substring(lowered, "\N{RIGHT SINGLE QUOTATION MARK}", "'")
    spaced = pc.replace_substring_regex(lowered, _UNSPACED, r" \1 ")
    lists = pc.split_pattern_regex(spaced, _BETWEEN_WORDS)
    words = pc.utf8_trim(pc.list_flatten(lists), "'")
    filled = pc.not_equal(words, "")
    return pc.list_parent_indices(lists).filter(filled).to_numpy(), words.filter(filled)


@dataclasses.dataclass(frozen=True)
class Words(Basis):
    name = "words"
    schema = format2.Words
    words: list[str]
    rarities: np.ndarray  # the inverse document frequencies

    @classmethod
    def fit(cls, texts: np.ndarray) -> Self:
        """Keep the words that most texts have."""
        owners, words = _words_in(texts)
        coded = words.dictionary_encode()
        codes, size = coded.indices.to_numpy(), max(len(coded.dictionary), 1)
        counts = np.bincount(np.unique(owners * size + codes) % size, minlength=size)
        listed = coded.dictionary.to_pylist() or [""]
        kept = np.argsort(-counts, kind="stable")[:_MOST_WORDS]
        return cls([listed[i] for i in kept], 1 + np.log((1 + len(texts)) / (1 + counts[kept])))

    @property
    def size(self) -> int:
        return len(self.words)

    def label(self, place: int) -> str:
        return self.words[place]

    def suits(self, levels: list[str], values: np.ndarray) -> bool:
        return self.rarities.shape == (self.size,) and self.rarities.dtype == float

    @cached_property
    def _vocabulary(self) -> Any:
        return pa.array(self.words, pa.large_string())

    def matrix(self, values: np.ndarray) -> Any:
        from scipy.sparse import csr_array

        owners, words = _words_in(values)
        codes = pc.index_in(words, self._vocabulary).fill_null(-1).to_numpy()
        known = codes >= 0
        cells, counts = np.unique(owners[known] * self.size + codes[known], return_counts=True)
        owners, codes = np.divmod(cells, self.size)
        weights = (1 + np.log(counts)) * self.rarities[codes]
        weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
        starts = owners.searchsorted(np.arange(len(values) + 1))
        return csr_array((weights, codes, starts), (len(values), self.size))

    def apply(self, values: np.ndarray, table: np.ndarray) -> np.ndarray:
        return self.matrix(values) @ table

    def shared(self, text: str, others: np.ndarray) -> list[list[str]]:
        """List the words that each of the others shares with a text, heaviest first."""
        matrix = self.matrix(np.append(others, np.array([text], object)))
        places = matrix[[len(others)]].indices
        weights = matrix[:, places].toarray()
        return [
            [self.words[places[i]] for i in np.argsort(-row, kind="stable") if row[i]]
            for row in weights[:-1] * weights[-1]
        ]
