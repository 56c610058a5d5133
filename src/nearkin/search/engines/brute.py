"""The engine that builds nothing, and measures every row."""

from typing import Any

from nearkin.search.engines.engine import Arrays, Corpus, EngineBuilder, KernelEngine
from nearkin.search.kernels.brute import LabelSweep, Sweep, search_all, search_labelled
from nearkin.search.kernels.collector import Collector, verifier
from nearkin.search.kernels.structs import Struct


class BruteEngine(KernelEngine):
    name = "brute"
    exhaustive = True
    slots = 16

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        self.likely_cost = len(corpus.rows) * corpus.space.row_cost

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        rows = self.corpus.rows
        block = max(64, 2**15 // self.corpus.space.table.columns)
        return search_all, Sweep(found, verifier(found), rows, len(rows), block)


class LabelEngine(KernelEngine):
    """Measures the rows that share a query's first label. Its arrays list the rows by label."""

    name = "brute"

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        return search_labelled, LabelSweep(found, verifier(found), **self.arrays)


class BruteBuilder(EngineBuilder[KernelEngine]):
    name = BruteEngine.name
    engine = BruteEngine

    def build_arrays(self, corpus: Corpus) -> Arrays:
        return {}
