"""A Numba type that passes a table as one pointer to a header that lists the table's arrays.

Numba passes each array as seven words, so a tuple of arrays for each table makes signatures so
large that compilation takes minutes.
"""

import hashlib
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    NativeValue,
    lower_cast,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

_ARRAY_TYPES = {
    "rows": None,  # depends on the row type
    "keys": types.Array(types.int64, 1, "A"),
    "row_bytes": types.Array(types.uint8, 1, "C"),
    "hash_index": types.Array(types.int32, 1, "C"),
    "free_slots": types.Array(types.int32, 1, "C"),
    "dirty_slots": types.Array(types.int32, 1, "C"),
    "is_dirty": types.Array(types.boolean, 1, "C"),
    "counts": types.Array(types.int64, 1, "C"),
}
_INT64 = ir.IntType(64)


class Handle(NamedTuple):
    """The address of a header.

    Numba's dispatcher computes the type of a named tuple of arrays in C, while any other object
    costs 0.3 ms per call. `empty_rows` makes that type depend on the row type.
    """

    empty_rows: NDArray[Any]
    address: int = 0


class Slots(Handle):
    """The arrays of a table. The header holds the address, length and stride of each."""

    _header: NDArray[np.int64]

    def __new__(cls, dtype: np.dtype[Any], capacity: int, keyed: bool) -> Self:
        header = np.zeros((len(_ARRAY_TYPES), 3), np.int64)
        slots = super().__new__(cls, np.zeros(0, dtype), header.ctypes.data)
        slots._header = header
        return slots

    def __init__(self, dtype: np.dtype[Any], capacity: int, keyed: bool) -> None:
        self.rows: NDArray[Any] = np.zeros(capacity, dtype)
        self.keys: NDArray[np.int64] = self.rows["key"]
        self.row_bytes = self.rows.view(np.uint8)
        self.hash_index = np.zeros(2 * capacity if keyed else 0, np.int32)
        self.free_slots = np.zeros(capacity, np.int32)
        self.dirty_slots = np.zeros(capacity, np.int32)
        self.is_dirty = np.zeros(capacity, np.bool_)
        self.counts = np.array([1, 0, 0], np.int64)
        """The numbers of slots ever used, of `free_slots` and of `dirty_slots`."""
        arrays = (getattr(self, name) for name in _ARRAY_TYPES)
        self._header[:] = [(array.ctypes.data, len(array), *array.strides) for array in arrays]
        self.untyped: Any = Handle(np.zeros(0), self.address)
        """Pass this to a `compile_table_kernel` function from Python, to avoid a specialization."""


class SlotsType(types.Type):  # type: ignore[misc]
    """The Numba type of `Slots`. Without a `row_type` it matches any table, and has no `rows`."""

    def __init__(self, row_type: Any = None) -> None:
        self.row_type = row_type
        super().__init__(f"Slots_{hashlib.sha256(str(row_type).encode()).hexdigest()[:12]}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == SlotsType() else None

    def get_array_type(self, name: str) -> Any:
        return types.Array(self.row_type, 1, "C") if name == "rows" else _ARRAY_TYPES.get(name)


class _SlotsAttributes(AttributeTemplate):  # type: ignore[misc]
    key = SlotsType

    def generic_resolve(self, slots_type: SlotsType, name: str) -> Any:
        return slots_type.get_array_type(name)


def _infer_type(handle: Handle, _: Any) -> SlotsType:
    has_row_type = isinstance(handle, Slots)
    return SlotsType(numba.from_dtype(handle.empty_rows.dtype) if has_row_type else None)


def _create_data_model(manager: Any, slots_type: SlotsType) -> Any:
    return models.PrimitiveModel(manager, slots_type, _INT64.as_pointer())


def _unbox_handle(_: SlotsType, handle: Any, context: Any) -> Any:
    address = context.pyapi.object_getattr_string(handle, "address")
    pointer = context.pyapi.long_as_voidptr(address)
    context.pyapi.decref(address)
    return NativeValue(context.builder.bitcast(pointer, _INT64.as_pointer()))


def _lower_array_attribute(
    context: Any, builder: Any, slots_type: SlotsType, header: Any, name: str
) -> Any:
    first_word = 3 * list(_ARRAY_TYPES).index(name)
    address, length, stride = (
        builder.load(builder.gep(header, [_INT64(first_word + index)])) for index in range(3)
    )
    array = context.make_array(slots_type.get_array_type(name))(context, builder)
    data = builder.inttoptr(address, array.data.type)
    return populate_array(array, data, [length], [stride], stride, None)._getvalue()


typeof_impl.register(Handle)(_infer_type)
infer_getattr(_SlotsAttributes)
register_model(SlotsType)(_create_data_model)
unbox(SlotsType)(_unbox_handle)
lower_getattr_generic(SlotsType)(_lower_array_attribute)
lower_cast(SlotsType, SlotsType)(lambda context, builder, source, target, header: header)
