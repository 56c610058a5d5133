"""A table's rows become points with no target, and each coordinate knows its column."""

import numpy as np

from nearkin.tables.conversion import as_table
from nearkin.tables.encoder import TableEncoder
from nearkin.tables.inference import KINDS
from nearkin.tables.typed_table import TypedTable

TABLE = {
    "size": [1, None, None, None, None, None, 3, 5],
    "colour": list("rgbrgbrg"),
    "day": [f"2024-01-0{day}" for day in range(1, 9)],
    "at": ["08:00", "20:00"] * 4,
}


def fitted():
    typed = TypedTable.infer(as_table(TABLE), 8, drop=(), keep=(), categorical=())
    return typed, TableEncoder.fit(typed.kept, "range", 1.0, telling_gaps=list(TABLE)[:1])


def test_every_kind_is_inferred_and_reads_its_own_rows_again():
    typed, encoder = fitted()
    assert {type(column) for column in typed.columns} == set(KINDS)
    for column, values in zip(typed.columns, encoder.read(as_table(TABLE)), strict=True):
        np.testing.assert_array_equal(values, column.values)


def test_a_cell_moves_only_its_own_columns_coordinates():
    _, encoder = fitted()
    assert encoder.owners.tolist() == [0, 0, 1, 1, 1, 2, 3]
    first = {name: cells[0] for name, cells in TABLE.items()}
    for place, name in enumerate(TABLE):
        rows = as_table([first, first | {name: TABLE[name][1]}])
        before, after = encoder.encode(encoder.read(rows))
        assert set(encoder.owners[before != after]) == {place}


def test_a_column_of_weight_zero_has_no_coordinates():
    _, encoder = fitted()
    assert encoder.weighted(np.array([1, 0, 0, 1.0])).owners.tolist() == [0, 0, 3]
