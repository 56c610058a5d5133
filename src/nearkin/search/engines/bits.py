"""The engine for rows of bits: packed ones under "bits", and truth values under Hamming."""

from typing import Any

import numpy as np

from nearkin.runtime.memory_maps import aligned
from nearkin.runtime.threads import for_each, pieces, slices
from nearkin.search.engines import costs
from nearkin.search.engines.engine import Arrays, Corpus, EngineBuilder, KernelEngine
from nearkin.search.engines.partition import aligned_beside
from nearkin.search.kernels.bits import BitScan, search_bits
from nearkin.search.kernels.codes import GROUP
from nearkin.search.kernels.collector import Collector, verifier
from nearkin.search.kernels.formulas import Formula, Storage
from nearkin.search.kernels.structs import Struct
from nearkin.search.kernels.tiles import BLOCK, QUERIES, Coding, scorer, tiles_over
from nearkin.search.spaces.space import Space


def _is_packed(space: Space) -> bool:
    return space.table.formula is Formula.BITS


def _row_bytes(space: Space) -> int:
    """Return the size of a packed row, in whole words."""
    bits = space.table.columns * (8 if _is_packed(space) else 1)
    return -(-bits // 64) * 8


class BitEngine(KernelEngine):
    name = "bits"
    slots = 240

    def __init__(self, corpus: Corpus, arrays: Arrays) -> None:
        super().__init__(corpus, arrays)
        self._row_bytes = _row_bytes(corpus.space)
        tiles = tiles_over(Coding.BITS, self._row_bytes, arrays["codes"], np.empty(0, np.int32))
        self._score = scorer(tiles)
        self.likely_cost = self.cost(len(corpus.rows))

    def cost(self, work: float) -> float:
        return costs.cells(work, 2 * self._row_bytes, 0)

    def kernel(self, found: Collector) -> tuple[Any, Struct]:
        space, seats = self.corpus.space, len(found.held) + QUERIES
        return search_bits, BitScan(
            found,
            verifier(found),
            self._score,
            rows=self.corpus.rows,
            count=len(self.corpus.rows),
            row_bytes=self._row_bytes,
            is_packed=_is_packed(space),
            gain=1.0 if _is_packed(space) else float(space.table.columns),
            seats=np.arange(seats) * self._row_bytes,
            codes=aligned(seats * self._row_bytes, np.uint8),
            limits=np.empty(seats, np.int32),
            scores=aligned(QUERIES * BLOCK, np.int32),
            chosen=np.empty(GROUP, np.int32),
        )


class BitBuilder(EngineBuilder[KernelEngine]):
    name = BitEngine.name
    engine = BitEngine

    def accepts(self, space: Space) -> bool:
        if (space.table.formula, space.table.storage) != (Formula.HAMMING, Storage.DENSE):
            return _is_packed(space)
        parts = (space.rows[some] for some in pieces(*space.rows.shape))
        return all(((part == 0) | (part == 1)).all() for part in parts)

    def build_arrays(self, corpus: Corpus) -> Arrays:
        space, row_bytes, tile_rows = corpus.space, _row_bytes(corpus.space), Coding.BITS.tile_rows
        positions = -(-len(corpus.rows) // GROUP) * GROUP
        codes = aligned_beside(space.rows, positions * row_bytes, np.uint8)

        def fill(some: slice) -> None:
            rows = space.rows.take(corpus.rows[some], axis=0)
            packed = rows if _is_packed(space) else np.packbits(rows != 0, 1, bitorder="little")
            padded = np.zeros((some.stop - some.start, row_bytes), np.uint8)
            padded[: len(packed), : packed.shape[1]] = packed
            tiles = padded.view(np.int64).reshape(-1, tile_rows, row_bytes // 8).transpose(0, 2, 1)
            codes[some.start * row_bytes : some.stop * row_bytes].view(np.int64)[:] = tiles.ravel()

        for_each(slices(positions, GROUP * (1 + 2**12 // row_bytes)), corpus.threads, fill)
        return {"codes": codes}
