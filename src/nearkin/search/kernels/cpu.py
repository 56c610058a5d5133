"""Which vector instructions the kernels are compiled for."""

import os
from typing import NamedTuple

from numba.core.registry import cpu_target


class Layout(NamedTuple):
    """The shape of the work that one CPU family does best."""

    register_bytes: int
    tile_registers: int  # registers of rows that each query of a tile is scored against
    quads: bool  # byte products add up in fours, in 32 bits; otherwise in pairs, in 16 bits


LAYOUTS = {
    "256": Layout(32, 2, quads=False),
    "256-vnni": Layout(32, 2, quads=True),
    "512": Layout(64, 4, quads=False),
    "512-vnni": Layout(64, 4, quads=True),
}

_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
_WIDE = "+avx512bw" in _FEATURES
_VNNI = bool({"+avx512vnni" if _WIDE else "+avxvnni"} & _FEATURES)
_OWN = ("512" if _WIDE else "256") + ("-vnni" if _VNNI else "")

# Any CPU can run any layout through the portable forms, which is how the tests reach them all.
LAYOUT_NAME = os.environ.get("NEARKIN_LAYOUT", _OWN)
LAYOUT = LAYOUTS[LAYOUT_NAME]
X86_FORMS = LAYOUT_NAME == _OWN and (_WIDE or "+avx2" in _FEATURES)
LANES = LAYOUT.register_bytes // 4  # float32 values in a register
