"""An adjusted vote as a second table: each neighbour's target, its corrections, and their sum."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.explanation.evidence import Evidence, Neighbor
from nearkin.neighbors.adjustment import LIMIT
from nearkin.show.text import abridged, number, shown

_NAMED = 4  # columns whose corrections stand apart


class Sums(NamedTuple):
    preface: str
    header: list[str]
    rows: list[list[str]]  # the last has the weighted means
    conclusion: str


def sums_of(why: Evidence, listed: list[Neighbor], most: int, *, grouped: bool) -> Sums | None:
    """`listed` are the voters to show. Any others are gathered in one row."""
    if not (corrected := why.corrections):
        return None
    weights, count = why.nearby.weights, len(why.nearby.weights)
    targets, parts = why.nearby.targets[:count], corrected.parts[:count]
    starts = corrected.starts(targets)
    named = np.argsort(-(weights @ abs(parts)), kind="stable")
    named = named if len(named) <= _NAMED + 1 else named[:_NAMED]
    others = [np.delete(parts, named, axis=1).sum(axis=1)] * (len(named) < parts.shape[1])
    limits = [np.full(count, corrected.limit)] * bool(corrected.limit)
    table = np.column_stack([starts, parts[:, named], *others, *limits])
    table = np.column_stack([table, table.sum(axis=1)])
    decimals = _decimals(why)

    def row(label: str, places: Any) -> list[str]:
        weight = weights[places].sum()
        start, *moves, end = np.average(table[places], 0, weights[places] if weight else None)
        form = f"z{',' * grouped}.{decimals}f"
        moved = [format(move, f"+{form}") for move in moves]
        return [label, number(weight, 3), format(start, form), *moved, format(end, form)]

    places = {id(each): place for place, each in enumerate(why.neighbors)}
    rows = [row(shown(each.label, most), [places[id(each)]]) for each in listed]
    if len(listed) < count:
        rows.append(row(f"{count - len(listed):,} more", slice(len(listed), None)))
    rows.append(["weighted mean", "", *row("", slice(None))[2:]])
    target = shown(why.model.targets.name, most)
    own = target if corrected.shares is None else f"is {shown(why.prediction, most)}"
    names = [shown(corrected.names[place], most) for place in named]
    header = [
        why.model.samples.label_name,
        "weight",
        own,
        *names,
        *["others"] * len(others),
        *[LIMIT] * len(limits),
        "adjusted",
    ]
    return Sums(
        _preface(why, target), header, rows, _conclusion(why, limited=bool(limits), grouped=grouped)
    )


def _decimals(why: Evidence) -> int:
    """Amounts get about five digits, counted from their spread."""
    if why.model.output.classes is not None:
        return 3
    spread = float(np.ptp(why.model.output.values[:1000])) or 1.0
    return int(np.clip(4 - math.floor(math.log10(spread)), 0, 15))


def _preface(why: Evidence, target: str) -> str:
    if why.model.output.classes is None:
        return (
            f"Each neighbour's {target} is moved towards what it would be with the query's values:"
        )
    return (
        f"A neighbour counts 1 if it is {shown(why.prediction, 30)}, and 0 if not. That is moved "
        "towards what it would be with the query's values:"
    )


def _conclusion(why: Evidence, *, limited: bool, grouped: bool) -> str:
    if why.model.output.classes is None:
        answer = number(why.prediction, 6, grouped=grouped)
        limit = " The limit keeps it within the range of the known targets."
        return f"The weighted mean of the adjusted values is {answer}.{limit * limited}"
    shares = [f"{shown(label)} {share:.1%}" for label, share in why.probabilities.items()]
    told = f"{abridged(shares)}: {shown(why.prediction)}"
    return told + " (the limit keeps every class's share between 0 and 100%)" * limited
