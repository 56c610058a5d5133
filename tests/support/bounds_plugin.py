"""A pytest plug-in that checks every load and store of the kernels: `make bounds`.

Each pointer carries the number of its array in its unused top bits, so an access is checked against
that very array, and not merely against mapped memory. Only a vector load may run past the end, and
only within the array's own allocation.
"""

import collections
import sys
import weakref

import numpy as np
import pytest
from llvmlite import ir
from numba.core.lowering import Lower

from nearkin.search.kernels import cache, structs, vectors

ADDRESS_BITS, TAGS = 47, 2**16
WORD = ir.IntType(64)

# By tag: the first byte, the end, and the end for vector loads. Tag 0 is not an array.
EXTENTS = np.zeros((TAGS, 3), np.int64)
EXTENTS[0, 1:] = 2**ADDRESS_BITS
FAULTS = np.zeros(2**18, np.int64)  # by site; the first takes the accesses that are in bounds
SITES = [None]

_free, _tags = collections.deque(range(1, TAGS)), {}
_load, _store, _call_llvm = ir.IRBuilder.load, ir.IRBuilder.store, vectors.call_llvm
_address_of = structs.address_of


def _release(key):
    tag = _tags.pop(key)
    EXTENTS[tag] = 0  # so that a use after the array is gone is a fault too
    _free.append(tag)


def tagged_address(array):
    start, owner = _address_of(array), array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if id(array) not in _tags:
        tag = _free.popleft()
        EXTENTS[tag] = start, start + array.nbytes, np.lib.array_utils.byte_bounds(owner)[1]
        if _tags.setdefault(id(array), tag) == tag:
            weakref.finalize(array, _release, id(array))
    return start | _tags[id(array)] << ADDRESS_BITS


def _site(action):
    frame = sys._getframe()
    while frame and not isinstance(frame.f_locals.get("self"), Lower):
        frame = frame.f_back
    if frame is None:  # the wrapper that Python calls
        return None
    SITES.append(f"{action} at {frame.f_locals['self'].loc.short()}")
    return len(SITES) - 1


def _word_of(builder, table, place):
    address = builder.add(WORD(table.ctypes.data), builder.shl(place, WORD(3)))
    return builder.inttoptr(address, WORD.as_pointer())


def _checked(builder, pointer, size, action):
    """The pointer without its tag, once an access of `size` bytes has been judged."""
    if isinstance(pointer, ir.AllocaInstr) or (site := _site(action)) is None:
        return pointer
    word = builder.ptrtoint(pointer, WORD)
    start = builder.and_(word, WORD(2**ADDRESS_BITS - 1))
    entry = builder.mul(builder.lshr(word, WORD(ADDRESS_BITS)), WORD(3))
    low, high = (
        _load(builder, _word_of(builder, EXTENTS, builder.add(entry, WORD(column))))
        for column in (0, 2 if action == "vector load" else 1)
    )
    inside = builder.and_(
        builder.icmp_signed(">=", start, low),
        builder.icmp_signed("<=", builder.add(start, size), high),
    )
    fine = builder.or_(inside, builder.icmp_signed("==", size, WORD(0)))
    _store(builder, WORD(1), _word_of(builder, FAULTS, builder.select(fine, WORD(0), WORD(site))))
    return builder.inttoptr(start, pointer.type)


def _bytes(kind):
    if isinstance(kind, ir.VectorType):
        return kind.count * _bytes(kind.element)
    return 4 if isinstance(kind, ir.FloatType) else getattr(kind, "width", 64) // 8


def load(builder, pointer, *others, **options):
    kind = pointer.type.pointee
    action = "vector load" if getattr(kind, "count", 1) > 1 else "load"
    return _load(
        builder, _checked(builder, pointer, WORD(_bytes(kind)), action), *others, **options
    )


def store(builder, value, pointer, *others, **options):
    pointer = _checked(builder, pointer, WORD(_bytes(value.type)), "store")
    return _store(builder, value, pointer, *others, **options)


def call_llvm(builder, name, result, *arguments):
    if name.startswith("llvm.masked.load"):
        pointer, _, mask, _ = arguments
        lanes = builder.zext(builder.bitcast(mask, ir.IntType(result.count)), WORD)
        reach = builder.sub(WORD(64), builder.ctlz(lanes, vectors.I1(0)))
        size = builder.mul(reach, WORD(_bytes(result.element)))
        arguments = (_checked(builder, pointer, size, "masked load"), *arguments[1:])
    return _call_llvm(builder, name, result, *arguments)


def faults():
    """Those since the last call."""
    found = sorted({SITES[site + 1] for site in np.flatnonzero(FAULTS[1 : len(SITES)])})
    FAULTS[: len(SITES)] = 0
    return found


ir.IRBuilder.load, ir.IRBuilder.store, vectors.call_llvm = load, store, call_llvm
structs.address_of = tagged_address
cache.DiskCache.load_overload = cache.DiskCache.save_overload = lambda *_: None


@pytest.fixture(autouse=True)
def _within_bounds():
    yield
    assert not faults()
