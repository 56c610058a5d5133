"""The device engine's builder, which imports torch only when it builds."""

from typing import Any

from nearkin.search.engines.engine import Arrays, BatchEngine, Corpus, EngineBuilder
from nearkin.search.spaces.space import Space


class TensorBuilder(EngineBuilder[BatchEngine]):
    name = "tensor"

    def accepts(self, space: Space) -> bool:
        return space.device is not None

    def build_arrays(self, corpus: Corpus) -> Arrays:
        from nearkin.search.engines.device.codes import Codes

        space: Any = corpus.space
        return dict(vars(Codes.fit(space.source, space.lengths)))

    def assemble(self, corpus: Corpus, arrays: Arrays) -> BatchEngine:
        from nearkin.search.engines.device.engine import TensorEngine

        return TensorEngine(corpus, arrays)
