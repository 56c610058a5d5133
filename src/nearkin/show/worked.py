"""An explanation as a table and a few sentences, for the terminal and the page alike."""

import math
import shutil
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearkin.explanation.evidence import Evidence, Neighbor
from nearkin.explanation.method import decision_of, method_of
from nearkin.neighbors.model import Model
from nearkin.show.corrections import Sums, sums_of
from nearkin.show.text import abridged, in_columns, number, shown, widths_of

_MOST_VOTERS = 25
_MOST_TERMS = 8
_MOST_COLUMNS = 30
_LEAST_COLUMNS = 3
_SENTENCE = 60  # characters
_RELATION = 36  # characters
_FIXED = 6  # columns before the values


class Worked(NamedTuple):
    header: list[str]
    query: list[str]
    rows: list[list[str]]
    voting: list[bool]
    numeric: set[int]
    tally: str
    notes: list[str]
    sums: Sums | None
    omitted: int  # of the rows' own columns

    def keeping(self, values: int) -> "Worked":
        """Keep only so many of the rows' own columns."""
        return self._rearranged([*range(_FIXED + values), len(self.header) - 1])

    def for_page(self) -> "Worked":
        """Bring forward what makes up each distance, if it would be out of sight."""
        last, early = len(self.header) - 1, _FIXED + _LEAST_COLUMNS
        return (
            self._rearranged([*range(early), last, *range(early, last)]) if last > early else self
        )

    def _rearranged(self, kept: list[int]) -> "Worked":
        header, query, *rows = (
            [row[i] for i in kept] for row in (self.header, self.query, *self.rows)
        )
        numeric = {place for place, old in enumerate(kept) if old in self.numeric}
        return self._replace(header=header, query=query, rows=rows, numeric=numeric)


def _is_embedding(why: Evidence) -> bool:
    """Say whether the rows have names, and their many columns are mere coordinates."""
    features, labels = why.model.features, why.model.samples.labels
    named = bool(features.identifier) or (labels is not None and labels.dtype == object)
    many = len(features.names) > _MOST_COLUMNS
    return named and many and all(name.removeprefix("x").isdigit() for name in features.names)


def _distinct_columns(why: Evidence) -> list[str]:
    """A place stands for its latitude and longitude."""
    features = why.model.features
    parts = {part.name for name in why.relations or () for part in features.named(name).parts}
    return [name for name in why.query if name not in parts]


def _columns(why: Evidence, names: list[str]) -> list[str]:
    """What tells rows apart comes first, then what matters most, then what sets these apart."""
    features = why.model.features
    identifiers = [each.name for each in [features.identifier] if each and each.name in names]
    weighted = features.importances is not None and np.ptp(features.importances) > 0
    if len(names) <= (_LEAST_COLUMNS if weighted else 8):
        return names
    if _is_embedding(why):
        return identifiers
    if features.importances is not None:
        pairs = zip(features.names, features.importances.tolist(), strict=True)
        sizes = {name: size for name, size in pairs if name in why.query}
        heaviest = sorted(sizes, key=lambda name: -sizes[name])[: _LEAST_COLUMNS * weighted]
        sizes |= {
            name: max(sizes.values(), default=0) + share for name, share in _cited(why).items()
        }
        first = identifiers + heaviest
        names = [name for name in names if any(row.values[name] is not None for row in why.rows)]
    else:
        sizes = {name: sum(row.shares.get(name, 0) for row in why.rows) for name in names}
        first = []
    others = sorted((n for n in names if n not in first), key=lambda name: -sizes.get(name, -1))
    return (first + others)[:_MOST_COLUMNS]


class _Shown(NamedTuple):
    """A column of the worked table that comes from the rows' cells."""

    heading: str
    query: str
    cells: list[str]
    is_numeric: bool


def _shown(
    why: Evidence, names: list[str], listed: list[Neighbor], most: int, *, grouped: bool
) -> list[_Shown]:
    """A column's relation to the query comes before it, since that says more."""
    features, columns = why.model.features, []
    measured = set(names if features.importances is None else features.names) if grouped else set()

    def add(heading: str, query: Any, values: list[Any], width: int, **style: Any) -> None:
        own, *cells = (shown(value, width, **style) for value in [query, *values])
        is_numeric = any(isinstance(value, int | float) for value in values)
        columns.append(_Shown(shown(heading, most), own, cells, is_numeric))

    for name in names:
        if relation := (why.relations or {}).get(name):
            values = [(row.relations or {})[name] for row in listed]
            add(relation.heading, None, values, max(most, _RELATION), digits=3)
        # Only a table shows columns that it does not measure, such as IDs.
        values = [row.values[name] for row in listed]
        add(name, why.query[name], values, most, grouped=name in measured)
    return columns


def _cited(why: Evidence) -> dict[str, float]:
    """Name the columns that make up most of some neighbour's distance, and how much in all."""
    cited: dict[str, float] = {}
    for row in why.neighbors[:_MOST_VOTERS]:
        for name, share in list(row.shares.items())[:2]:
            cited[name] = cited.get(name, 0) + share
    return cited


def _made_of(row: Neighbor, most: int) -> str:
    parts = [(name, share) for name, share in list(row.shares.items())[:2] if share >= 0.005]
    return ", ".join(f"{shown(name, most)} {share:.0%}" for name, share in parts)


def worked(
    why: Evidence, order: str = "distance", most: int = 60, *, grouped: bool = False
) -> Worked:
    """`most` is the width of one cell. Amounts that are `grouped` have thousands separators."""
    if order not in ("distance", "row"):
        raise ValueError(f"order must be 'distance' or 'row', not {order!r}")
    model, bare = why.model, _is_embedding(why)
    notes = _certainty(why, grouped=grouped)
    most = max(most, _SENTENCE) if bare else most
    listed = why.neighbors[:_MOST_VOTERS] + why.runners_up
    if order == "row":
        listed.sort(key=lambda row: row.row)
    if (unlisted := len(why.neighbors) - _MOST_VOTERS) > 0:
        notes.append(f"{unlisted:,} more rows vote, and are not listed.")
    if trend := model.outrun_trend(why.position):
        notes.append(f"This is a guess: its {shown(trend, 30)} is well outside the known rows'.")
    elif texts := why.unknown_texts:
        notes.append(
            f"This is a guess: its {shown(texts[0], 30)} has no word that the model knows."
        )
    elif why.is_far:
        notes.append(
            f"This is a guess: the nearest row is {number(why.rows[0].distance)} away, where 99% "
            f"of training rows have another within {number(model.pool.usual_distance or 0)}."
        )
    distinct = _distinct_columns(why)
    names = _columns(why, distinct)
    columns = _shown(why, names, listed, most, grouped=grouped)
    rows = [
        [
            shown(row.label, most) + f" and {row.copies - 1:,} equal" * (row.copies > 1),
            number(row.distance),
            str(row.rank),
            "yes" if row.votes else "no",
            shown(row.target, most, grouped=grouped and model.output.classes is None),
            number(row.weight, 3) if row.votes else "",
            *(column.cells[place] for column in columns),
            "" if bare else _made_of(row, most),
        ]
        for place, row in enumerate(listed)
    ]
    header = [
        model.samples.label_name,
        "distance",
        "rank",
        "votes",
        shown(model.targets.name, most),
        "weight",
    ]
    header += [
        *(column.heading for column in columns),
        "distance is from" * any(row[-1] for row in rows),
    ]
    query = ["query", *[""] * (_FIXED - 1), *(column.query for column in columns), ""]
    numeric = {1, 2, 5} | ({4} if model.output.classes is None else set())
    numeric |= {place for place, column in enumerate(columns, _FIXED) if column.is_numeric}
    sums = sums_of(why, [row for row in listed if row.votes], most, grouped=grouped)
    tally = sums.conclusion if sums else _tally(why, grouped=grouped)
    voting, omitted = [row.votes for row in listed], len(distinct) - len(names)
    return Worked(header, query, rows, voting, numeric, tally, notes, sums, omitted)


def answer_of(why: Evidence, *, grouped: bool = True) -> str:
    if why.model.output.classes is not None:
        return shown(why.prediction)
    return _amount(why.model, why.prediction, grouped=grouped)


def _amount(model: Model, value: float, *, grouped: bool) -> str:
    """Write an amount rounded as the targets were."""
    digits = 6 if model.decimals is None else 15
    return shown(float(model.rounded(value)), digits=digits, grouped=grouped)


def _certainty(why: Evidence, *, grouped: bool) -> list[str]:
    lines = decision_of(why.model)
    if why.interval:
        low, high = (_amount(why.model, end, grouped=grouped) for end in why.interval)
        answer = answer_of(why, grouped=grouped)
        lines.append(f"About {answer}, and 9 times in 10 from {low} to {high}.")
    if why.gaps:
        lines.append(
            f"The query has no {_listed(why.gaps)}, so the answer rests on its other columns."
        )
    if names := _listed(why.inexact):
        lines.append(
            f"The pipeline may have filled, merged or rounded the neighbours' {names}; give "
            "explain the training table to see their own."
        )
    return lines


def _listed(names: Sequence[str]) -> str:
    return abridged([shown(name, 30) for name in names])


def _tally(why: Evidence, *, grouped: bool) -> str:
    if not why.neighbors:
        answer = shown(why.prediction)
        return "No row is in reach" + (f": {answer}" if answer else ", so there is no answer")
    if why.model.output.classes is not None:
        weights = list(why.votes.values())
        numbered = any(shown(label)[:1].isdigit() for label in why.votes)
        form = "class {} ({})" if numbered else "{} {}"
        terms = [
            form.format(shown(label), number(weight, 3)) for label, weight in why.votes.items()
        ]
        tally = abridged(terms)
        rule = "nearer, or else the first," if why.model.vote.share_ties else "first"
        tied = (
            why.model.vote.class_factors is None
            and len(weights) > 1
            and math.isclose(weights[0], weights[1], rel_tol=1e-12)
        )
        return (
            f"{tally}: {'class ' * numbered}{shown(why.prediction)}"
            + f" (the {rule} class wins a tie)" * tied
        )
    voters = [row for row in why.neighbors if row.weight]
    plain = all(row.weight == 1 for row in voters)
    terms = [
        f"{number(row.weight, 3)} \N{MULTIPLICATION SIGN} " * (not plain)
        + number(row.target, 6, grouped=grouped)
        for row in voters[:_MOST_TERMS]
    ]
    terms += [f"{len(voters) - _MOST_TERMS:,} more terms"] * (len(voters) > _MOST_TERMS)
    total = number(math.fsum(row.weight for row in voters))
    return f"({' + '.join(terms)}) / {total} = {number(why.prediction, 6, grouped=grouped)}"


def as_text(why: Evidence, order: str, width: int | None) -> str:
    table = worked(why, order, 22)
    width = width or max(100, shutil.get_terminal_size((120, 0)).columns)
    widths = [size + 2 for size in widths_of([table.header, table.query, *table.rows])]
    values = listed = len(widths) - _FIXED - 1
    while values > _LEAST_COLUMNS and sum(widths[: _FIXED + values]) + widths[-1] > width:
        values -= 1
    table = table.keeping(values)
    header, query, *rows = in_columns([table.header, table.query, *table.rows], table.numeric)
    rule = "-" * max(map(len, [header, *rows]))
    hidden = listed - values + table.omitted
    unseen = f"Not shown: {hidden:,} more column{'s' * (hidden > 1)}, which the JSON form has."
    notes = table.notes + [unseen] * (hidden > 0 and not _is_embedding(why))
    lines = [method_of(why.model), "", header, query, rule, *rows, ""]
    if sums := table.sums:
        header, *rows, means = in_columns([sums.header, *sums.rows], range(1, len(sums.header)))
        rule = "-" * len(header)
        lines += [sums.preface, "", header, rule, *rows, rule, means, ""]
    return "\n".join([*lines, table.tally, *notes])
