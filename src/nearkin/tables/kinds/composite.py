"""What text, vectors and places share: a cell is a point in a space of its own."""

import abc
import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.search.repeats import row_keys
from nearkin.storage import format2
from nearkin.storage.checks import check_array, in_schema_order
from nearkin.tables.kinds.column import Column, SeparateEncoding
from nearkin.tables.kinds.scale import short

MOST_TERMS = 128  # in its effect on a target


@dataclasses.dataclass(frozen=True)
class Centred(SeparateEncoding):
    """All the coordinates are scaled alike, so the space keeps its shape. A gap is its centre."""

    schema: ClassVar[type] = format2.Centred
    centre: np.ndarray
    slope: float
    contrast: float

    @property
    def width(self) -> int:
        return len(self.centre)

    def located(self, values: np.ndarray) -> np.ndarray:
        """Return each cell's point in its own space, with NaN for a gap."""
        return values

    def fitted_to(self, values: np.ndarray) -> Self:
        """Make some cells as spread out as one standardised number."""
        points = np.nan_to_num(self.located(values))
        centre = np.median(points, axis=0)
        size = max(abs(points - centre).max(), 1e-300)
        squares = np.square((points - centre) / size).mean(axis=1)
        # A few stray cells, such as places at 0° 0°, must not shrink all the others.
        usual = squares.clip(max=np.quantile(squares, 0.9)).mean() or squares.mean()
        spread = math.sqrt(usual) * size or 1.0
        return dataclasses.replace(
            self, centre=centre, slope=short(1 / spread), contrast=1 / len(centre)
        )

    @classmethod
    def restored(cls, stored: Any, width: int) -> Self:
        encoding = cls(*in_schema_order(stored, cls.schema))
        check_array(encoding.centre, "centre", "f", width)
        return encoding

    def coordinates(self, values: np.ndarray, factor: float) -> np.ndarray:
        return np.nan_to_num(self.located(values) - self.centre).T * (self.slope * factor)


class Composite(Column):
    """Unless a subclass says otherwise, the values are rows of floats, all NaN for a gap."""

    ordered = False
    gap: ClassVar[Any] = math.nan

    @staticmethod
    def are_gaps(values: np.ndarray) -> np.ndarray:
        return np.isnan(values[:, 0])

    @cached_property
    def keys(self) -> np.ndarray:
        return row_keys(list(self.values.T))

    def distinct_cells(self, most: int) -> np.ndarray:
        """Sample cells that are filled and all differ, whatever the order of the rows."""
        filled = np.flatnonzero(~self.gaps)
        return self.values[filled[np.unique(self.keys[filled], return_index=True)[1][:most]]]

    def terms(self, pieces: int) -> int:
        return MOST_TERMS

    def is_sound(self) -> bool:
        values = self.values
        return values.dtype == float and values.ndim == 2 and values.shape[1] > 1

    @abc.abstractmethod
    def written(self, value: Any) -> str:
        """Write a cell that is no gap."""

    def shown(self, rows: Any) -> list[Any]:
        values = self.values[rows]
        pairs = zip(values, self.are_gaps(values), strict=True)
        return [None if gap else self.written(value) for value, gap in pairs]
