"""The engine that builds nothing, and measures every row."""

import numpy as np

from nearkin.search.engines.engine import Engine, Worker, worker_of
from nearkin.search.kernels.brute import Sweep, search_all
from nearkin.search.kernels.collector import Collector, verifier


class BruteEngine(Engine):
    name = "brute"
    slots = 16

    def __init__(self, rows: np.ndarray, columns: int) -> None:
        self.rows = rows
        self._block = max(64, 2**15 // columns)

    def verifying(self, row_cost: float) -> float:
        return row_cost

    def worker(self, found: Collector) -> Worker:
        return worker_of(
            search_all, Sweep(found, verifier(found), self.rows, len(self.rows), self._block)
        )
