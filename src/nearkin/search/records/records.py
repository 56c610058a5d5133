"""The keys and the fields of one segment's rows, which never change."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nearkin.runtime.locks import cached_property
from nearkin.runtime.threads import slices
from nearkin.search import alignment
from nearkin.search.records.field import Field
from nearkin.search.records.keys import as_keys, check_distinct, check_ordered

_KEYS_AT_ONCE = 2**12  # Between these, other threads get their turn.


@dataclasses.dataclass(frozen=True, eq=False)
class Records:
    keys: np.ndarray | None = None
    fields: dict[str, Field] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, keys: Any, fields: Any, count: int, labels: Any) -> "Records":
        """Check what a user gave for `count` rows, whose frame has these `labels`."""
        columns = columns_of(fields, "fields")
        by_field = {f"fields[{name!r}]": column for name, column in columns.items()}
        alignment.check_same_rows(labels, keys=keys, **by_field)
        if keys is not None:
            check_ordered(keys, "keys")
            keys = as_keys(keys)
            if len(keys) != count:
                raise ValueError(f"there are {len(keys):,} keys for {count:,} rows")
            check_distinct(keys)
        return cls(keys, {n: Field.for_each(n, c, count, "rows") for n, c in columns.items()})

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        keys = [part.keys for part in parts if part.keys is not None]
        fields = {n: Field.joined([part.fields[n] for part in parts]) for n in parts[0].fields}
        return cls(np.concatenate(keys) if keys else None, fields)

    def take(self, places: Any) -> "Records":
        keys = None if self.keys is None else self.keys[places]
        return Records(keys, {name: field.take(places) for name, field in self.fields.items()})

    def blank(self) -> "Records":
        """Return those of one row that has the same kinds of things, and tells nothing."""
        keys = None if self.keys is None else np.array([type(self.keys[0])()], object)
        return Records(keys, {name: Field.of(name, None) for name in self.fields})

    @cached_property
    def places(self) -> dict[Any, int]:
        """The place of each key."""
        places: dict[Any, int] = {}
        if (keys := self.keys) is not None:
            for some in slices(len(keys), _KEYS_AT_ONCE):
                places.update(zip(keys[some], range(some.start, some.stop), strict=True))
        return places

    def labels(self, names: tuple[str, ...]) -> np.ndarray:
        """Return the codes of these fields, side by side."""
        if len(names) == 1:
            return self.fields[names[0]].codes
        if (labels := self._stacks.get(names)) is None:
            labels = self._stacks[names] = np.column_stack([self.fields[n].codes for n in names])
        return labels

    @cached_property
    def _stacks(self) -> dict[tuple[str, ...], np.ndarray]:
        return {}


NO_RECORDS = Records()


def columns_of(given: Any, what: str) -> dict[str, Any]:
    """Return the columns of a mapping or a frame, by name."""
    if given is None:
        return {}
    names = list(given) if isinstance(given, Mapping) else None
    if names is None and len(getattr(given, "shape", ())) == 2:
        names = getattr(
            given, "column_names" if hasattr(type(given), "column_names") else "columns", None
        )
    if names is None:
        raise TypeError(f"{what} must be a dict by field's name, not {type(given).__name__}")
    if odd := [name for name in names if not isinstance(name, str)]:
        raise TypeError(f"a field's name must be a string, not {odd[0]!r}")
    return {name: given[name] for name in names}
