"""What each kind of work costs, in rough nanoseconds of one AVX2 core. Only ratios matter."""

PILOTS = 4e6  # the least work for which it pays to try engines out


def build(rows: float, columns: int) -> float:
    return 1e6 + rows * (80 + 1.5 * columns)


def verify(rows: float, row_cost: float) -> float:
    """Unlike a sweep, this reads rows from all over memory."""
    return rows * 3 * row_cost


def screen(rows: float, columns: int) -> float:
    return rows * (15 + columns / 11)


def tree(nodes: float, columns: int) -> float:
    return 400 + nodes * (25 + 2 * columns)


def cells(rows: float, code_bytes: int, cell_count: int) -> float:
    return 3000 + rows * (0.15 + code_bytes / 100) + cell_count * (20 + code_bytes / 2)


def walk(rows: float, columns: int) -> float:
    """A graph is for single queries, so this is scaled down as a batch's cost is under theirs."""
    return 3000 + rows * (2 + columns / 100)


def postings(values: float, rows: int) -> float:
    return 2000 + rows / 4 + values


def projection(rows: float, columns: int, width: int) -> float:
    return rows * columns * (0.5 + width / 35)


def further_segment(queries: int, k: int) -> float:
    """Return the cost of searching one more part of the rows, and of merging its answers."""
    return 1e5 + queries * (500 + 100 * k)
