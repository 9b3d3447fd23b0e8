"""Compiling kernels, and the typing and code generation of `symml.jit.intrinsics`.

Importing this module loads numba.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite.ir import IRBuilder, Value, VectorType
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing.context import Context
from numba.core.typing.templates import Signature
from numba.extending import lower_builtin, type_callable

from symml.jit.cache import KernelCache
from symml.jit.intrinsics import LANE_COUNT, add_lanes, count_set_bits, offset_pointer, to_pointers

IS_JIT_DISABLED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
SHARED_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compile_kernel[**P, R](function: Callable[P, R], **options: object) -> Callable[P, R]:
    """Return a dispatcher that compiles `function` on its first call and caches it on disk."""
    dispatcher = _create_dispatcher(function, **{"nogil": True, **options})
    dispatcher._cache = KernelCache(function)  # where `cache=True` puts numba's own
    return dispatcher


def compile_subkernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return a dispatcher for `function` with no Python entry point and no reference counts."""
    return _create_dispatcher(function, no_cpython_wrapper=True, _nrt=False)


def _create_dispatcher(function: Callable[..., object], **options: object) -> Any:
    all_options: dict[str, Any] = {**SHARED_OPTIONS, **options}
    return numba.njit(**all_options)(function)


@type_callable(count_set_bits)
def _infer_popcount_type(context: Context) -> Callable[[types.Type], types.Type]:
    return lambda word: word


@lower_builtin(count_set_bits, types.Integer)
def _lower_popcount(
    context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]
) -> Value:
    return builder.ctpop(arguments[0])


@type_callable(offset_pointer)
def _infer_offset_type(context: Context) -> Callable[[types.Type, types.Type], Signature]:
    return lambda pointer, count: pointer(pointer, types.int64)


@lower_builtin(offset_pointer, types.CPointer, types.int64)
def _lower_offset(
    context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]
) -> Value:
    return builder.gep(arguments[0], arguments[1:])


@type_callable(add_lanes)
def _infer_lanes_type(context: Context) -> Callable[[types.Type, types.Type], types.Type]:
    return lambda totals, values: types.none


@lower_builtin(add_lanes, types.CPointer, types.CPointer)
def _lower_lanes(
    context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]
) -> Value:
    vector_type = VectorType(context.get_value_type(signature.args[0].dtype), LANE_COUNT)
    pointers = [builder.bitcast(pointer, vector_type.as_pointer()) for pointer in arguments]
    totals, values = (builder.load(pointer, align=1) for pointer in pointers)
    builder.store(builder.fadd(totals, values), pointers[0], align=1)
    return context.get_dummy_value()


@type_callable(to_pointers)
def _infer_pointers_type(context: Context) -> Callable[[types.Type], types.Type]:
    return _to_pointer_type


@lower_builtin(to_pointers, types.Any)
def _lower_pointers(
    context: BaseContext, builder: IRBuilder, signature: Signature, arguments: Sequence[Value]
) -> Value:
    return _emit_pointers(context, builder, signature.args[0], arguments[0])


def _to_pointer_type(value_type: types.Type) -> types.Type:
    if isinstance(value_type, types.NamedTuple):
        field_types = list(map(_to_pointer_type, value_type.types))
        return types.NamedTuple(field_types, value_type.instance_class)
    return types.CPointer(value_type.dtype) if isinstance(value_type, types.Array) else value_type


def _emit_pointers(
    context: BaseContext, builder: IRBuilder, value_type: types.Type, value: Value
) -> Value:
    if isinstance(value_type, types.NamedTuple):
        fields = zip(value_type.types, cgutils.unpack_tuple(builder, value), strict=True)
        converted = [_emit_pointers(context, builder, *field) for field in fields]
        return context.make_tuple(builder, _to_pointer_type(value_type), converted)
    if isinstance(value_type, types.Array):
        return context.make_array(value_type)(context, builder, value).data
    return value
