"""Fixed-width vectors as Numba values, in portable LLVM that is split over the CPU's registers.

Operators work lane by lane, with a scalar on the right cast to the vector's dtype. Each is one
IEEE operation; only `multiply_add` may be fused.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.extending import intrinsic, models, register_model, type_callable

from nearkin.search.kernels.cpu import X86_FORMS
from nearkin.search.kernels.halves import HalfPointerType, widened

Vector: TypeAlias = Any
I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


class VectorType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector_{dtype}_{count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def pick(builder: Any, vector: Any, lanes: Iterable[int], other: Any = None) -> Any:
    """The given lanes of `vector` followed by `other`."""
    chosen = list(lanes)
    order = ir.Constant(ir.VectorType(I32, len(chosen)), chosen)
    return builder.shuffle_vector(vector, vector if other is None else other, order)


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return pick(builder, one, [0] * count)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _operands(context: Any, builder: Any, kinds: Any, args: Any, like: VectorType) -> list[Any]:
    return [
        value
        if isinstance(kind, VectorType)
        else repeat(builder, context.cast(builder, value, kind, like.dtype), like.count)
        for kind, value in zip(kinds, args, strict=True)
    ]


def _define(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    """Teach Numba `function(vector, vector or scalar)`."""

    def result(left: Any, right: Any) -> Any:
        if isinstance(left, VectorType) and (right == left or isinstance(right, types.Number)):
            return VectorType(types.boolean, left.count) if compares else left
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = signature.args[0]
        return emit(builder, vector, *_operands(context, builder, signature.args, args, vector))

    type_callable(function)(lambda _: result)
    lower_builtin(function, VectorType, VectorType)(lower)
    lower_builtin(function, VectorType, types.Number)(lower)


def _instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: VectorType, left: Any, right: Any) -> Any:
        name = on_floats if isinstance(vector.dtype, types.Float) else on_integers
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: VectorType, left: Any, right: Any) -> Any:
        if isinstance(vector.dtype, types.Float):
            return builder.fcmp_ordered(symbol, left, right)
        compare = builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    return emit


def _choice(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: VectorType, left: Any, right: Any) -> Any:
        return builder.select(_comparison(symbol)(builder, vector, left, right), left, right)

    return emit


def minimum(left: Vector, right: Vector) -> Vector:
    """The lesser of each pair of lanes; `right` where either is NaN."""


def maximum(left: Vector, right: Vector) -> Vector:
    """The greater of each pair of lanes; `right` where either is NaN."""


_ADD = _instruction("fadd", "add")
_define(operator.add, _ADD)
_define(operator.sub, _instruction("fsub", "sub"))
_define(operator.mul, _instruction("fmul", "mul"))
_define(operator.truediv, _instruction("fdiv", ""))
_define(operator.and_, _instruction("", "and_"))
_define(operator.or_, _instruction("", "or_"))
_define(operator.lshift, _instruction("", "shl"))
_define(operator.rshift, _instruction("", "ashr"))
_define(operator.lt, _comparison("<"), compares=True)
_define(operator.le, _comparison("<="), compares=True)
_define(operator.gt, _comparison(">"), compares=True)
_define(operator.eq, _comparison("=="), compares=True)
_define(minimum, _choice("<"))
_define(maximum, _choice(">"))


def _define_on_scalars(function: Any, symbol: str) -> None:
    """Numba's `min` and `max` are each compiled anew for every pair of types."""

    def result(context: Any, left: Any, right: Any) -> Any:
        scalars = isinstance(left, types.Number) and isinstance(right, types.Number)
        return (
            context.unify_pairs(types.unliteral(left), types.unliteral(right)) if scalars else None
        )

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype = signature.return_type
        pair = (
            context.cast(builder, *given, dtype) for given in zip(args, signature.args, strict=True)
        )
        return _choice(symbol)(builder, VectorType(dtype, 1), *pair)

    type_callable(function)(lambda context: lambda left, right: result(context, left, right))
    lower_builtin(function, types.Number, types.Number)(lower)


_define_on_scalars(minimum, "<")
_define_on_scalars(maximum, ">")


def _lanewise(name: str) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        def lower(_context: Any, builder: Any, _: Any, args: Any) -> Any:
            return call_llvm(builder, f"llvm.{name}.{_suffix(args[0].type)}", args[0].type, *args)

        return vector(vector), lower

    return intrinsic(typer)


absolute, rounded, floored, square_root = map(_lanewise, ("fabs", "rint", "floor", "sqrt"))


def _halve(builder: Any, kind: VectorType, vector: Any, emit: Any, count: int) -> Any:
    """Combine the lower half with the upper half until `count` lanes are left."""
    while (half := vector.type.count // 2) >= count:
        lower, upper = (pick(builder, vector, range(start, start + half)) for start in (0, half))
        vector = emit(builder, kind, lower, upper)
    return vector


def _reduction(emit: Callable[..., Any]) -> Any:
    def typer(_: Any, vector: Any) -> Any:
        def lower(_context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.extract_element(_halve(builder, vector, args[0], emit, 1), I32(0))

        return vector.dtype(vector), lower

    return intrinsic(typer)


total, smallest, largest = map(_reduction, (_ADD, _choice("<"), _choice(">")))


@intrinsic
def pair_totals(_: Any, vector: Any) -> Any:
    """The total of lanes 0 and 1 of every four, then the total of lanes 2 and 3."""

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        four = _halve(builder, vector, args[0], _ADD, 4)
        return _ADD(builder, vector, pick(builder, four, (0, 2)), pick(builder, four, (1, 3)))

    return VectorType(vector.dtype, 2)(vector), lower


@intrinsic(prefer_literal=True)
def splat(_: Any, scalar: Any, count: Any) -> Any:
    """`count` lanes that all hold `scalar`."""

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return repeat(builder, args[0], count.literal_value)

    dtype = types.unliteral(scalar)
    return VectorType(dtype, count.literal_value)(dtype, count), lower


@intrinsic(prefer_literal=True)
def lane_numbers(_: Any, count: Any) -> Any:
    """0, 1, 2, ... as int32."""
    numbers = ir.VectorType(I32, count.literal_value)(list(range(count.literal_value)))
    return VectorType(types.int32, count.literal_value)(count), lambda *_: numbers


def _read_from(start: Any, count: int) -> VectorType:
    return VectorType(types.float32 if isinstance(start, HalfPointerType) else start.dtype, count)


def _as_read(builder: Any, start: Any, stored: Any) -> Any:
    return widened(builder, start, stored) if isinstance(start, HalfPointerType) else stored


@intrinsic(prefer_literal=True)
def load(_: Any, start: Any, count: Any) -> Any:
    """`count` consecutive elements."""
    vector = VectorType(start.dtype, count.literal_value)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = builder.bitcast(args[0], context.get_value_type(vector).as_pointer())
        return _as_read(builder, start, builder.load(address, align=1))

    return _read_from(start, vector.count)(start, count), lower


@intrinsic
def load_where(_: Any, start: Any, mask: Any) -> Any:
    """Like `load`, but lanes outside `mask` are 0 and their memory is not touched."""
    vector = VectorType(start.dtype, mask.count)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        address = builder.bitcast(args[0], kind.as_pointer())
        name = f"llvm.masked.load.{_suffix(kind)}.p0"
        stored = call_llvm(builder, name, kind, address, I32(1), args[1], kind(None))
        return _as_read(builder, start, stored)

    return _read_from(start, mask.count)(start, mask), lower


@intrinsic
def store(_: Any, start: Any, vector: Any) -> Any:
    """Write all lanes, converted to the pointer's dtype."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> None:
        value = _convert(context, builder, args[1], vector, start.dtype)
        builder.store(value, builder.bitcast(args[0], value.type.as_pointer()), align=1)

    return types.none(start, vector), lower


def _convert(context: Any, builder: Any, value: Any, vector: VectorType, new: Any) -> Any:
    old, kind = vector.dtype, context.get_value_type(VectorType(new, vector.count))
    grows = new.bitwidth > old.bitwidth
    if old == new:
        return value
    if isinstance(old, types.Float) and isinstance(new, types.Float):
        return (builder.fpext if grows else builder.fptrunc)(value, kind)
    if isinstance(old, types.Float):
        return builder.fptosi(value, kind)
    if isinstance(new, types.Float):
        return (builder.sitofp if old.signed else builder.uitofp)(value, kind)
    return ((builder.sext if old.signed else builder.zext) if grows else builder.trunc)(value, kind)


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The same values in another dtype."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _convert(context, builder, args[0], vector, dtype.instance_type)

    return VectorType(dtype.instance_type, vector.count)(vector, dtype), lower


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits, of a vector or a scalar, in another dtype of the same size."""
    new = dtype.instance_type
    result = VectorType(new, value.count) if isinstance(value, VectorType) else new

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(value, dtype), lower


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend, fused where the CPU can. For filters only."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, signature.args, args, left)
        return call_llvm(builder, f"llvm.fmuladd.{_suffix(args[0].type)}", args[0].type, *operands)

    return left(left, right, addend), lower


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, signature.args[1:], args[1:], chosen)
        return builder.select(args[0], *operands)

    return chosen(mask, chosen, otherwise), lower


@intrinsic
def shifted_up(_: Any, vector: Any) -> Any:
    """Each lane moved to the next; lane 0 becomes 0 and the last falls out."""

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return pick(builder, args[0], [vector.count, *range(vector.count - 1)], args[0].type(None))

    return vector(vector), lower


@intrinsic
def compressed(_: Any, vector: Any, mask: Any) -> Any:
    """The 32-bit lanes inside `mask`, moved to the front. The others hold anything."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = args[0].type
        if not (X86_FORMS and vector.count == 8):
            name = f"llvm.experimental.vector.compress.{_suffix(kind)}"
            return call_llvm(builder, name, kind, *args, kind(ir.Undefined))
        # AVX2 has no such instruction, so look up the permutation for each of the 256 masks.
        orders = [sorted(range(8), key=lambda lane: ~mask >> lane & 1) for mask in range(256)]
        data = cgutils.make_bytearray(b"".join(map(bytes, orders)))
        table = builder.bitcast(
            context.insert_unique_const(builder.module, "compressions", data), I64.as_pointer()
        )
        entry = builder.load(
            builder.gep(table, [builder.zext(builder.bitcast(args[1], I8), I64)]), align=1
        )
        words = ir.VectorType(I32, 8)
        order = builder.zext(builder.bitcast(entry, ir.VectorType(I8, 8)), words)
        moved = call_llvm(
            builder, "llvm.x86.avx2.permd", words, builder.bitcast(args[0], words), order
        )
        return builder.bitcast(moved, kind)

    return vector(vector, mask), lower


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """An integer whose bit i is lane i of a comparison."""

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), I64)

    return types.int64(mask), lower


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.cttz(args[0], I1(1))


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


def emit_prefetch(builder: Any, start: Any, *, level: int) -> None:
    """`level` is that of the cache to fill."""
    address, locality = builder.bitcast(start, I8.as_pointer()), I32(4 - level)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), locality, I32(1))


@intrinsic
def prefetch(_: Any, start: Any) -> Any:
    """Start to read a cache line. Any address is safe."""

    def lower(_context: Any, builder: Any, _: Any, args: Any) -> None:
        emit_prefetch(builder, args[0], level=1)

    return types.none(start), lower
