"""A latitude and a longitude, in degrees, as one place on the globe."""

import dataclasses
import math
import re
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np

from nearkin.search.alignment import LATITUDE, LONGITUDE, spaced_name
from nearkin.storage import format2
from nearkin.tables.kinds.basis import Basis
from nearkin.tables.kinds.column import Column, Encoding, Relation
from nearkin.tables.kinds.composite import Centred, Composite
from nearkin.tables.kinds.number import NumberColumn
from nearkin.tables.raw_column import RawColumn

EARTH_RADIUS = 6371.0088  # km
_JOINT = " & "  # between the two names
_LIMITS = {"latitude": 90, "longitude": 360}
_LEAST_DEGREES = 7  # Numbers that all stay under this may be radians, or standardised.
_SAMPLE = 4000  # places
_GRID = 2.0**32  # steps of 1.5 mm in the radius, which hide the last bits of a platform's sines
_BUMPS = (6, 24, 96)  # at each scale

# Along an icosahedron's six axes, even a Manhattan distance hardly depends on the direction.
_GOLDEN = (1 + math.sqrt(5)) / 2
_AXES = np.array([np.roll([0, side, _GOLDEN], turn) for side in (1, -1) for turn in range(3)])


def _on_sphere(places: np.ndarray) -> np.ndarray:
    latitudes, longitudes = np.radians(places.T)
    across = np.cos(latitudes)
    points = [across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)]
    return np.rint(np.column_stack(points) * _GRID) / _GRID


def _squared_chords(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = np.zeros((len(points), len(others)))
    for axis in range(3):
        squares += np.square(points[:, [axis]] - others[:, axis])
    return squares


def _chords(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sqrt(_squared_chords(points, others))


def kilometres(place: np.ndarray, others: np.ndarray) -> np.ndarray:
    (chords,) = _chords(_on_sphere(place[None]), _on_sphere(others))
    return 2 * EARTH_RADIUS * np.arcsin((chords / 2).clip(max=1))


class Globe(Centred):
    def located(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("rd,ad->ra", _on_sphere(values), _AXES)

    def relation(self, query: np.ndarray, values: np.ndarray) -> Relation:
        distances = kilometres(query, values).round(3).tolist()
        return Relation("km away", [None if math.isnan(each) else each for each in distances])


@dataclasses.dataclass(frozen=True)
class Bumps(Basis):
    """Gaussian bumps at several scales, each as wide as the way to the next but one."""

    name = "bumps"
    schema = format2.Bumps
    centres: np.ndarray  # on the unit sphere
    widths: np.ndarray

    @property
    def size(self) -> int:
        return len(self.widths)

    def suits(self, levels: list[str], values: np.ndarray) -> bool:
        shaped = self.centres.shape == (*self.widths.shape, 3) and self.widths.ndim == 1
        return (
            shaped and self.centres.dtype == self.widths.dtype == float and bool(self.widths.all())
        )

    def matrix(self, values: np.ndarray) -> np.ndarray:
        squares = _squared_chords(_on_sphere(values), self.centres)
        return np.nan_to_num(np.exp(squares / (-2 * self.widths**2)), copy=False)

    def families(self, values: np.ndarray) -> list[np.ndarray]:
        scales = np.hsplit(np.eye(self.size), np.cumsum(_BUMPS))
        return [scale for scale in scales if scale.size]


class PlaceColumn(Composite):
    """It is derived from two columns of numbers, and is measured in their stead."""

    kind = "place"
    basis_kind = Bumps

    @classmethod
    def among(cls, columns: Sequence[Column], names: Collection[str] | None = None) -> list[Self]:
        """Pair each latitude with the one longitude whose name is otherwise the same.

        With `names`, only places that have one of those are made.
        """
        numbers = [c for c in columns if isinstance(c, NumberColumn) and _JOINT not in c.name]
        latitudes, longitudes = (_by_stem(numbers, word) for word in (LATITUDE, LONGITUDE))
        pairs = [(own, longitudes[stem]) for stem, own in latitudes.items() if stem in longitudes]
        asked = [pair for pair in pairs if names is None or _name_of(*pair) in names]
        return [cls._of(*pair) for pair in asked if _are_degrees(*pair)]

    @classmethod
    def _of(cls, latitude: Column, longitude: Column) -> Self:
        empty = cls(_name_of(latitude, longitude), np.empty((0, 2)), unit=latitude.unit)
        return empty.with_values(empty.derive(latitude.values, longitude.values))

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.name.split(_JOINT))

    @property
    def parts(self) -> list[Column]:
        pairs = zip(self.sources, self.values.T, strict=True)
        return [NumberColumn(name, values, unit=self.unit) for name, values in pairs]

    def derive(self, *values: np.ndarray) -> np.ndarray:
        for name, degrees, (word, limit) in zip(self.sources, values, _LIMITS.items(), strict=True):
            if len(beyond := degrees[abs(degrees) > limit]):
                raise ValueError(
                    f"column {name!r} has {beyond[0]:g}, which is no {word}; correct it, or leave "
                    "that cell empty"
                )
        places = np.column_stack(values)
        places[np.isnan(places).any(axis=1)] = np.nan
        return places

    @classmethod
    def from_text(cls, raw: RawColumn) -> None:
        return None

    def read(self, raw: RawColumn) -> np.ndarray:
        raise NotImplementedError

    def written(self, value: np.ndarray) -> str:
        return ", ".join(f"{degrees:.7g}" for degrees in value)

    def is_sound(self) -> bool:
        return super().is_sound() and self.values.shape[1] == len(self.sources) == 2

    def fit_encoding(self, scaling: str, *, marks_gaps: bool) -> Encoding:
        return Globe(np.empty(0), 1.0, 1.0).fitted_to(self.distinct_cells(_SAMPLE))

    def restore_encoding(self, stored: Any) -> Encoding:
        return Globe.restored(stored, len(_AXES))

    def fit_basis(self, pieces: int) -> Basis:
        points = _on_sphere(self.distinct_cells(_SAMPLE))
        scales = [points[:count] for count in _BUMPS if 2 * count <= len(points)]
        scales = scales or [np.vstack([points, np.eye(3)])[: _BUMPS[0]]]
        widths = [np.sort(_chords(each, each), axis=1)[:, 2] for each in scales]
        return Bumps(np.vstack(scales), np.concatenate(widths).clip(1e-6))


def _name_of(latitude: Column, longitude: Column) -> str:
    return latitude.name + _JOINT + longitude.name


def _by_stem(columns: Sequence[Column], word: re.Pattern[str]) -> dict[str, Column]:
    """Key the columns that have the word by the rest of their names, where that is theirs alone."""
    named = [column for column in columns if word.search(spaced_name(column.name))]
    stems = [word.sub("", spaced_name(column.name)).lower() for column in named]
    return {stem: c for stem, c in zip(stems, named, strict=True) if stems.count(stem) == 1}


def _are_degrees(latitude: Column, longitude: Column) -> bool:
    """Go by most of the rows, so that a stray value is refused and not passed over."""
    both = ~(latitude.gaps | longitude.gaps)
    reaches = np.array([np.nanquantile(abs(each.values), 0.9) for each in (latitude, longitude)])
    within = (reaches <= list(_LIMITS.values())).all() and reaches.max() >= _LEAST_DEGREES
    return bool(within and both.any() and latitude.unit == longitude.unit)
