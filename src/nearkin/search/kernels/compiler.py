"""The two kinds of compiled function: kernels, and the helpers that are inlined into them.

Left to itself, Numba optimises and assembles every function, twice over, and then again inside
each caller. Doing it once for each kernel halves the time to the first answer.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

from nearkin.search.kernels.cache import DiskCache

Compiled = Callable[..., Any]

if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that is half-way
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # The loops that matter are vectorised by hand.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Pipeline(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        kind = _HelperLibrary if self.state.flags.no_compile else _KernelLibrary
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


def kernel(function: Callable[..., Any]) -> Compiled:
    """An entry point: compiled on first use, cached on disk, and run without the GIL.

    It allocates nothing, so it needs no runtime, and every rounding in it is as written.
    """
    options = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher: Any = numba.njit(nogil=True, no_rewrites=True, pipeline_class=_Pipeline, **options)(
        function
    )
    with contextlib.suppress(RuntimeError):  # no folder is writable
        dispatcher._cache = DiskCache(function)
    return dispatcher


@functools.cache
def _compile_helper(function: Any, arguments: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = flags.no_rewrites = True
    flags.error_model, flags.fastmath, flags.nrt = "numpy", False, False
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(
        *contexts, function, arguments, None, flags, {}, pipeline_class=_Pipeline
    )


def _register(name: Any, choose: Callable[[Any], Any]) -> Compiled:
    class Template(AbstractTemplate):
        key = staticmethod(name)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return _compile_helper(
                choose(arguments[0]), tuple(map(types.unliteral, arguments))
            ).signature

    @lower_builtin(name, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = _compile_helper(choose(signature.args[0]), signature.args)
        context.add_linking_libs([compiled.library])
        return context.call_internal_no_propagate(builder, compiled.fndesc, signature, values)[1]

    infer_global(name, types.Function(Template))
    return name


def helper(function: Callable[..., Any]) -> Compiled:
    """A part of a kernel, inlined into it."""
    return _register(function, lambda _: function)


def by_constant(field: str, functions: Mapping[Any, Callable[..., Any]]) -> Compiled:
    """A helper that is one of `functions`, chosen by a constant field of its first argument."""
    return _register(lambda: None, lambda record: functions[record.fields[field].literal_value])
