"""The engine for sparse rows: for each column, a list of the rows that have it."""

from typing import Any

import numpy as np

from nearkin.runtime.memory_maps import aligned
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Arrays, Corpus, EngineBuilder, KernelEngine
from nearkin.search.engines.partition import unit_scale
from nearkin.search.kernels.collector import Collector, verifier
from nearkin.search.kernels.formulas import Formula
from nearkin.search.kernels.frames import EDGE, Norm
from nearkin.search.kernels.ordering import STRIDE
from nearkin.search.kernels.postings import GROUP, Key, Pass, Postings, search_postings
from nearkin.search.kernels.structs import Struct
from nearkin.search.spaces.metrics import Metric
from nearkin.search.spaces.space import Space


def _key_for(metric: Metric) -> Key:
    if metric.formula is Formula.SPARSE_JACCARD:
        return Key.JACCARD
    return Key.SQUARES if metric.norm is Norm.SQUARES else Key.SUM


class PostingsEngine(KernelEngine):
    name = "postings"

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        self._postings = Postings(_key_for(corpus.space.metric), **arrays)
        pairs = float(np.square(np.diff(self._postings.starts)).sum())
        self.likely_cost = self.cost(pairs / self._postings.count)

    def cost(self, work: float) -> float:
        return costs.postings(work, self._postings.count)

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        room = 256 + 4 * found.k
        keys = [aligned(room + GROUP + STRIDE, dtype) for dtype in (np.float32, np.int32) * 2]
        shared = aligned(self._postings.count + GROUP, np.float32)
        run = Pass(
            self._postings, found, verifier(found), shared, keys[0], keys[1], room, keys[2], keys[3]
        )
        return search_postings, run


class PostingsBuilder(EngineBuilder[KernelEngine]):
    name = PostingsEngine.name
    engine = PostingsEngine

    def accepts(self, space: Space) -> bool:
        return space.is_sparse

    def build_arrays(self, corpus: Corpus) -> Arrays:
        from scipy.sparse import csr_array

        source, key = corpus.space.rows, _key_for(corpus.space.metric)
        count, counts = source.shape[0], np.diff(source.indptr)
        values = source.data / np.repeat(corpus.space.table.factors, counts)
        typical = np.median(abs(values[:: 1 + len(values) // 1000])) if len(values) else 1
        scale = 1.0 if key is Key.JACCARD else unit_scale(typical)
        with np.errstate(over="ignore"):
            values = (values * scale).clip(-EDGE, EDGE).astype(np.float32)
        terms = np.square(values, dtype=np.float64) if key is Key.SQUARES else abs(values)
        own = np.bincount(np.repeat(np.arange(count), counts), terms, count)
        sizes = np.full(count + GROUP, np.nan, np.float32)
        sizes[corpus.rows] = (own * (1 - (counts + 16) * 2.0**-22))[corpus.rows]
        listed, places, width = np.empty(0, np.int64), source.indices, source.shape[1]
        # Memory must go by the values, however many columns hashing has spread them over.
        compact = width > len(values) + 2**16
        if compact:
            listed, places = np.unique(places.astype(np.int64), return_inverse=True)
            width = len(listed)
        lists = csr_array((values, places, source.indptr), (count, width)).tocsc()
        return {
            "scale": scale,
            "count": count,
            "columns": listed,
            "column_count": len(listed) if compact else -1,
            "starts": lists.indptr.astype(np.int64),
            "rows": lists.indices.astype(np.int32),
            "values": lists.data,
            "sizes": sizes,
            "longest": int(counts.max()),
        }
