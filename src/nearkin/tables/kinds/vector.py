"""A column that has a vector, such as an embedding, in each cell."""

import dataclasses
import re
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.storage import format2
from nearkin.tables.kinds.basis import Basis
from nearkin.tables.kinds.column import Column, Encoding
from nearkin.tables.kinds.composite import MOST_TERMS, Centred, Composite
from nearkin.tables.principal_axes import principal_axes
from nearkin.tables.raw_column import RawColumn
from nearkin.tables.spelling import floats

_WRAPPERS = r"np\.\w+|tensor|array|Decimal|dtype=[\w.]+"
_VECTOR = re.compile(
    r"""(?i)[\[({]([-+\d.e,\s"'\[\]()]|None|nan|inf)*[\])}]|(-?\d*\.\d+(e-?\d+)?(\s+|$)){4,}"""
)
_PUNCTUATION = r"""[\[\](){},"'\s]+"""
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_RANGES = 20  # different texts such as [0, 10], up to which they are labels
_SAMPLE = 4000  # cells
_SHOWN = 3  # values


@dataclasses.dataclass(frozen=True)
class Components(Basis):
    """A linear function of a vector."""

    name = "components"
    schema = format2.Components
    centre: np.ndarray

    @property
    def size(self) -> int:
        return len(self.centre)

    def label(self, place: int) -> str:
        return f"value {place}"

    def suits(self, levels: list[str], values: np.ndarray) -> bool:
        return self.centre.shape == values.shape[1:] and self.centre.dtype == float

    def matrix(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values - self.centre)

    def families(self, values: np.ndarray) -> list[np.ndarray]:
        offsets = self.matrix(values[:_SAMPLE])
        size = abs(offsets).max() or 1.0
        length = np.sqrt(np.square(offsets / size).sum(axis=1).mean()) * size
        return [principal_axes(offsets / size, MOST_TERMS) / (length or 1.0)]


class VectorColumn(Composite):
    kind = "vector"
    basis_kind = Components

    @classmethod
    def from_type(cls, raw: RawColumn) -> Self | None:
        if not _holds_lists_of_numbers(raw):
            return None
        return cls._of_lists(raw, raw.cells)

    @classmethod
    def from_text(cls, raw: RawColumn) -> Self | None:
        texts = raw.distinct[0][: _RANGES + 1]
        filled = [re.sub(_WRAPPERS, "", text) for text in texts.to_pylist() if len(text) > 3]
        if not (filled and all(map(_VECTOR.fullmatch, filled))):
            return None
        width = max(len(re.findall(r"(?i)\d[-+\d.e]*", text)) for text in filled)
        is_vector = width > 2 or (width == 2 and len(texts) > _RANGES)
        return cls._of_lists(raw, _parsed(raw)) if is_vector else None

    @classmethod
    def _of_lists(cls, raw: RawColumn, lists: Any) -> Self | None:
        lengths = _lengths(lists)
        if lengths.max() < 2:
            return None
        return cls(raw.name, _stacked(raw, lists, int(np.bincount(lengths)[2:].argmax()) + 2))

    def read(self, raw: RawColumn) -> np.ndarray:
        if isinstance(raw.cells, Column):
            return raw.cells.values
        lists = raw.cells if _holds_lists_of_numbers(raw) else _parsed(raw)
        return _stacked(raw, lists, self.values.shape[1])

    def written(self, value: np.ndarray) -> str:
        cells = [f"{each:.3g}" for each in value[:_SHOWN]] + ["…"] * (len(value) > _SHOWN)
        return f"[{', '.join(cells)}]"

    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        plain = Centred(np.zeros(self.values.shape[1]), 1.0, 1.0)
        return plain if scaling == "none" else plain.fitted_to(self.distinct_cells(_SAMPLE))

    def restore_encoding(self, stored: Any) -> Encoding:
        return Centred.restored(stored, self.values.shape[1])

    def fit_basis(self, pieces: int) -> Basis:
        cells = self.distinct_cells(_SAMPLE)
        return Components(cells.sum(axis=0) / max(len(cells), 1))


def _holds_lists_of_numbers(raw: RawColumn) -> bool:
    if not hasattr(raw.type, "value_field"):
        return False
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(check(raw.cells.type.value_type) for check in checks)


def _lengths(lists: Any) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _parsed(raw: RawColumn) -> Any:
    """Turn text into lists of numbers, with a null for each word that is none."""
    texts, codes = raw.distinct
    texts = pc.replace_substring_regex(texts, f"({_WRAPPERS}|{_PUNCTUATION})+", " ")
    texts = pc.utf8_trim_whitespace(texts)
    lists = pc.utf8_split_whitespace(pc.if_else(pc.or_(raw.gaps, pc.equal(texts, "")), None, texts))
    words = pc.list_flatten(lists)
    numbers = pc.if_else(pc.match_substring_regex(words, _NUMBER), words, None).cast(pa.float64())
    starts = np.append(0, _lengths(lists).cumsum())
    return pa.LargeListArray.from_arrays(starts, numbers).take(codes)


def _stacked(raw: RawColumn, lists: Any, width: int) -> np.ndarray:
    lengths = _lengths(lists)
    if len(odd := np.flatnonzero((lengths != width) & (lengths > 0))):
        _refuse(raw, odd[0], f"holds vectors of {width} values, but this one has {lengths[odd[0]]}")
    values = np.full((len(lengths), width), np.nan)
    numbers = pc.list_flatten(lists).cast(pa.float64(), safe=False)
    values[lengths > 0] = floats(numbers).reshape(-1, width)
    whole = np.isfinite(values).all(axis=1) | np.isnan(values).all(axis=1)
    if len(broken := np.flatnonzero(~whole)):
        _refuse(raw, broken[0], "holds vectors, but this one is cut short or has a value missing")
    return values


def _refuse(raw: RawColumn, row: int, fault: str) -> NoReturn:
    raise ValueError(
        f"{raw.table.place(row)}: column {raw.name!r} {fault}; correct it, or pass "
        f"{raw.table.option('drop', raw.name)}"
    )
