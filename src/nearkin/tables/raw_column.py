"""One column's cells before they are understood, with what every kind needs to read them."""

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.runtime.locks import cached_property
from nearkin.tables import spelling
from nearkin.tables.spelling import NUMBER_GAPS, Ambiguous
from nearkin.tables.table import Table

# By what is in doubt: the values of the option that settles it, and the step to take in Python.
_REMEDIES = {
    "decimal": (("point", "comma"), "convert the column to numbers"),
    "dates": (("dmy", "mdy"), "convert the column to dates"),
}


def distinct_texts(cells: Any) -> tuple[Any, np.ndarray]:
    """Return the different texts, trimmed, and each cell's place among them."""
    cells = pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells
    coded = spelling.trimmed(spelling.texts_of(cells, "large_string")).dictionary_encode()
    return coded.dictionary, coded.indices.to_numpy()


class RawColumn:
    def __init__(self, table: Table, place: int) -> None:
        self.table, self.place = table, place
        self.name = table.names[place]
        if fault := table.faults.get(self.name):  # It matters only now that the column is used.
            raise ValueError(fault)
        self.cells = table.cells[place]
        self.type = getattr(self.cells, "type", None)  # Arrow's, unless they are NumPy numbers

    @cached_property
    def distinct(self) -> tuple[Any, np.ndarray]:
        cells = self.cells
        return distinct_texts(cells.as_cells() if hasattr(cells, "as_cells") else cells)

    @cached_property
    def gaps(self) -> np.ndarray:
        """Which of the distinct texts would mean no value among numbers."""
        return spelling.is_gap(self.distinct[0], (*NUMBER_GAPS, *self.table.spelling.missing))

    @cached_property
    def may_be_quantities(self) -> bool:
        """Whether there are digits in its text, and its type does not declare it to be labels."""
        if self.type is None or pa.types.is_dictionary(self.type):
            return False
        return bool(spelling.flags(pc.match_substring_regex(self.distinct[0], r"\d")).any())

    def without_markers(self, values: np.ndarray) -> np.ndarray:
        for marker in self.table.spelling.missing:
            with contextlib.suppress(ValueError):
                values[values == float(marker.replace(",", "."))] = np.nan
        return values

    @contextlib.contextmanager
    def naming_doubts(self) -> Iterator[None]:
        """Turn a doubt about one of the distinct texts into a message that names its cell."""
        try:
            yield
        except Ambiguous as doubt:
            table, (texts, codes) = self.table, self.distinct
            values, step = _REMEDIES[doubt.remedy]
            options = " or ".join(table.option(doubt.remedy, value) for value in values)
            raise ValueError(
                f"{table.place(int((codes == doubt.cell).argmax()))}: column {self.name!r} "
                f"has {texts[doubt.cell].as_py()!r}, which can be read in two ways; "
                + (f"pass {options}" if table.file else step)
            ) from None

    def refuse(self, wrong: np.ndarray, kind: str, *, may_be_labels: bool = False) -> NoReturn:
        """`wrong` is true for each cell that is not of the column's kind."""
        table, (texts, codes) = self.table, self.distinct
        strays = [texts[code].as_py()[:40] for code in dict.fromkeys(codes[wrong][:1000].tolist())]
        others = f", and later {strays[1:5]}" * (len(strays) > 1)
        remedy = f"correct it, or pass {table.option('missing', *strays[:5])} if it means no value"
        if may_be_labels:
            remedy += f", or {table.option('categorical', self.name)} if these are labels"
        raise ValueError(
            f"{table.place(int(wrong.argmax()))}: column {self.name!r} holds {kind}s, but has "
            f"{strays[0]!r}{others}; {remedy}"
        )
