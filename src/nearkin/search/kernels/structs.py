"""How kernels see Python's data: records of scalars and bare pointers.

A pointer compiles several times faster than a Numba array, and a record crosses from Python
in one word. In a kernel, `p[i]` is an element and `p + i` is another pointer.
"""

import array
import ctypes
import dataclasses
import enum
import functools
import operator
import struct
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, dataclass_transform

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, intrinsic, models, register_model, type_callable, unbox

from nearkin.search.kernels.halves import HALVES, HalfPointerType

Pointer: TypeAlias = Any  # a C-contiguous array in Python, its first element's address in a kernel
_WORD = ir.IntType(64)


class _PointerType(types.CPointer):
    pass


class _StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(f"{name}({', '.join(map(str, fields.values()))})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return self.name.partition("(")[0], tuple(self.fields.values())


class _CallbackType(types.Type):
    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments
        super().__init__(f"Callback{arguments}")


register_model(_PointerType)(models.PointerModel)
register_model(_StructType)(models.OpaqueModel)
register_model(_CallbackType)(models.OpaqueModel)


def _pointer_type(dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    if dtype.name in HALVES:
        return HalfPointerType(dtype.name)
    return _PointerType(numba.from_dtype(dtype))


@functools.cache
def _callback_type(kinds: tuple[Any, ...]) -> Any:
    scalars = {int: types.int64, float: types.float64}
    return _CallbackType(tuple(scalars.get(kind) or _pointer_type(kind) for kind in kinds))


# Numba's types are slow to hash, but each is made once and lives on, so its id can stand for it.
_LAYOUTS: dict[tuple[Any, ...], tuple[Any, Callable[..., bytes]]] = {}
_VARIANTS: dict[tuple[Any, ...], tuple[Any, int]] = {}
_word_at, _DATA = ctypes.c_ssize_t.from_address, object.__basicsize__


def address_of(values: np.ndarray) -> int:
    """In NumPy's C API it is an array's first field. `ctypes.data` is several times slower."""
    assert values.flags.c_contiguous
    return _word_at(id(values) + _DATA).value


def _words(owner: Any, values: Iterable[Any]) -> tuple[tuple[Any, ...], list[Any]]:
    """A key for the values' types, and a number for each. Small searches are mostly this loop."""
    key, words = [owner], []
    for value in values:
        kind = type(value)
        if kind is int or kind is float:
            key.append(kind.__name__)
        elif isinstance(value, np.ndarray):
            key.append(value.dtype)
            value = address_of(value)
        elif isinstance(value, _Addressed):
            key.append(id(value._numba_type_))
            value = value._address
        elif isinstance(value, enum.IntEnum):
            key.append(value)
        else:
            key.append(kind.__name__)
            value = value if isinstance(value, float) else int(value)
        words.append(value)
    return tuple(key), words


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _pointer_type(value.dtype)
    if isinstance(value, enum.IntEnum):
        return types.IntegerLiteral(int(value))
    if isinstance(value, _Addressed):
        return value._numba_type_
    return types.float64 if isinstance(value, float) else types.int64


class _Addressed:
    _numba_type_: Any
    _address: int


@dataclass_transform(frozen_default=True, eq_default=False)
class Struct(_Addressed):
    """A record of arrays, numbers, callbacks and other records, which must not be changed.

    Kernels are compiled once for each combination of array dtypes and of `IntEnum` fields,
    which are constants to them.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(eq=False)(cls)  # a frozen one is slower to make; mypy checks instead

    def __post_init__(self) -> None:
        fields = vars(self)
        key, words = _words(type(self), fields.values())
        if key not in _LAYOUTS:
            kinds = {name: _type_of(value) for name, value in fields.items()}
            form = "".join("d" if kind == types.float64 else "q" for kind in kinds.values())
            layout = _StructType(type(self).__name__, kinds), struct.Struct(form).pack
            _LAYOUTS.setdefault(key, layout)
        fields["_numba_type_"], pack = _LAYOUTS[key]
        memory = fields["_memory"] = array.array("q", pack(*words))
        fields["_address"] = memory.buffer_info()[0]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(f"{type(self).__name__} holds addresses, so it cannot be copied")


class Callback(_Addressed):
    """A kernel bound to its first argument, for `call`; the others are dtypes, `int` or `float`.

    The caller is compiled once, whichever variant of the kernel stands behind the callback.
    """

    def __init__(self, function: Any, first: Struct | None, *others: Any) -> None:
        """Without a `first` it only holds a place, and must not be called."""
        self._first, self._numba_type_ = first, _callback_type(others)
        words = [_bound_variant(function, first, others)[1], first._address] if first else [0, 0]
        self._memory = array.array("q", words)
        self._address = self._memory.buffer_info()[0]


def launch(function: Any, *arguments: Any) -> Any:
    """Run a kernel that takes pointers, on arrays."""
    key, words = _words(function, arguments)
    if key not in _VARIANTS:
        _VARIANTS[key] = _compiled(function, tuple(map(_type_of, arguments)))
    pairs = zip(arguments, words, strict=True)
    return _VARIANTS[key][0](*[a if isinstance(a, _Addressed) else word for a, word in pairs])


def bound(function: Any, first: Struct, *others: Any) -> Callable[..., Any]:
    """Like `Callback`, for Python to call on numbers, with no dispatch on their types."""
    return functools.partial(_bound_variant(function, first, others)[0], first)


def _bound_variant(function: Any, first: Struct, others: tuple[Any, ...]) -> tuple[Any, int]:
    key = (function, id(first._numba_type_), others)
    if key not in _VARIANTS:
        signature = (first._numba_type_, *_callback_type(others).arguments)
        _VARIANTS[key] = _compiled(function, signature)
    return _VARIANTS[key]


def _compiled(function: Any, signature: tuple[Any, ...]) -> tuple[Any, int]:
    """A kernel's entry from Python, and the address of its code."""
    function.compile(signature)
    compiled = function.overloads[signature]
    code = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return compiled.entry_point, code


def _read(builder: Any, record: Any, position: int, kind: Any) -> Any:
    word = builder.gep(builder.bitcast(record, _WORD.as_pointer()), [_WORD(position)])
    value = builder.load(builder.bitcast(word, kind.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@infer_getattr
class _Fields(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, record: Any, name: str) -> Any:
        return types.unliteral(record.fields[name]) if name in record.fields else None


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, record: Any, value: Any, name: str) -> Any:
    field = record.fields[name]
    if isinstance(field, types.Literal):
        return _WORD(field.literal_value)
    return _read(builder, value, list(record.fields).index(name), context.get_value_type(field))


@unbox(_CallbackType)
@unbox(_StructType)
def _unbox(_: Any, record: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(record, "_address")
    value = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(value)


@unbox(HalfPointerType)
@unbox(_PointerType)
def _unbox_pointer(kind: Any, address: Any, c: Any) -> Any:
    return NativeValue(
        c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(kind))
    )


@type_callable(operator.add)
def _type_offset(_: Any) -> Any:
    return lambda start, offset: (
        start if isinstance(start, _PointerType | HalfPointerType) else None
    )


@lower_builtin(operator.add, HalfPointerType, types.Integer)
@lower_builtin(operator.add, _PointerType, types.Integer)
def _offset(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [context.cast(builder, args[1], signature.args[1], types.int64)])


@intrinsic
def view(_: Any, start: Any, dtype: Any) -> Any:
    """The same memory as another dtype."""
    kind = _PointerType(dtype.instance_type)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(kind))

    return kind(start, dtype), lower


@intrinsic
def call(_: Any, callback: Any, arguments: Any) -> Any:
    """Run a callback on a tuple of arguments."""
    kinds = (types.voidptr, *callback.arguments)

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        function = context.call_conv.get_function_type(types.none, kinds)
        code = _read(builder, args[0], 0, function.as_pointer())
        first = _read(builder, args[0], 1, cgutils.voidptr_t)
        others = cgutils.unpack_tuple(builder, args[1])
        context.call_conv.call_function(builder, code, types.none, kinds, [first, *others])

    return types.none(callback, types.Tuple(callback.arguments)), lower
