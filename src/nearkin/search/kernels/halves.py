"""Pointers to float16 and bfloat16, which Numba lacks. What is read from them is float32."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.imputils import lower_builtin
from numba.extending import models, register_model, type_callable

HALVES = ("float16", "bfloat16")
_WORD, _FLOAT = ir.IntType(32), ir.FloatType()


class HalfPointerType(types.Type):
    dtype = types.uint16

    def __init__(self, half: str) -> None:
        self.half = half
        super().__init__(f"Pointer_{half}")


register_model(HalfPointerType)(models.PointerModel)


def widened(builder: Any, pointer: HalfPointerType, halves: Any) -> Any:
    """Turn a vector of the bits of finite numbers into float32, exactly and on any CPU."""
    words, floats = (ir.VectorType(kind, halves.type.count) for kind in (_WORD, _FLOAT))
    bits = builder.zext(halves, words)
    if pointer.half == "bfloat16":
        return builder.bitcast(builder.shl(bits, words(16)), floats)
    size = builder.and_(bits, words(0x7FFF))
    normal = builder.add(builder.shl(size, words(13)), words((127 - 15) << 23))
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, floats), floats(2.0**-24)), words)
    unsigned = builder.select(builder.icmp_signed("<", size, words(0x400)), subnormal, normal)
    sign = builder.shl(builder.xor(bits, size), words(16))
    return builder.bitcast(builder.or_(unsigned, sign), floats)


@type_callable(operator.getitem)
def _type_element(_: Any) -> Any:
    return lambda start, place: types.float32 if isinstance(start, HalfPointerType) else None


@lower_builtin(operator.getitem, HalfPointerType, types.Integer)
def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    place = context.cast(builder, args[1], signature.args[1], types.int64)
    half = builder.load(builder.gep(args[0], [place]))
    lone = builder.insert_element(ir.VectorType(half.type, 1)(ir.Undefined), half, _WORD(0))
    return builder.extract_element(widened(builder, signature.args[0], lone), _WORD(0))
