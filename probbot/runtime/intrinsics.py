"""Memory operations that Numba does not expose. None of them checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_PREFETCH_FLAGS = (0, 3, 1)
"""The arguments of llvm.prefetch: for reading, into every cache level, as data."""


def _get_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _define_load_int64(_: Any, data: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = _get_address(context, builder, data, *arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(data, types.int64), generate_code


def _define_copy_bytes(
    _: Any, target: Any, target_index: Any, source: Any, source_index: Any, count: Any
) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        target_address = _get_address(context, builder, target, *arguments[:2])
        source_address = _get_address(context, builder, source, *arguments[2:4])
        cgutils.raw_memcpy(builder, target_address, source_address, arguments[4], 1)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, types.int64), generate_code


def _define_prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        element_address = _get_address(context, builder, array, *arguments)
        operands = [builder.bitcast(element_address, cgutils.voidptr_t)]
        operands += map(cgutils.int32_t, _PREFETCH_FLAGS)
        signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, operands)
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code


load_int64 = intrinsic(_define_load_int64)
"""load_int64(data, index): read eight bytes at an unaligned `index`."""

copy_bytes = intrinsic(_define_copy_bytes)
"""copy_bytes(target, target_index, source, source_index, count): memcpy."""

prefetch = intrinsic(_define_prefetch)
"""prefetch(array, index): start loading an element into the CPU cache."""
