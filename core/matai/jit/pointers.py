"""Arrays as kernels receive them: raw pointers or, in checked mode, pointers with bounds."""

import ctypes
import operator
import os
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

IS_CHECKED = os.environ.get("MATAI_CHECKED", "") not in ("", "0")
POINTER_WORDS = 3 if IS_CHECKED else 1
# The status code that a kernel returns when a check fails. numba uses -3 to 1.
CHECK_FAILED_STATUS = 77

WORD_TYPE = ir.IntType(64)
_OBJECT_HEADER_SIZE = object.__basicsize__
_read_pointer = ctypes.c_void_p.from_address


class PointerType(types.Type):  # type: ignore[misc]
    """The numba type of a pointer to array elements of `item_type`."""

    def __init__(self, item_type: Any) -> None:
        self.item_type = item_type
        # All integers are read as int64, so that a helper is not compiled once per integer width.
        self.value_type = types.float64 if item_type == types.float64 else types.int64
        super().__init__(f"Pointer({item_type})")


def get_pointer_layout(item_type: Any) -> Any:
    """Return the LLVM type of a pointer to `item_type`.

    In checked mode, it is a struct of the pointer and the start and end addresses of its array.
    """
    if IS_CHECKED:
        return ir.LiteralStructType([item_type.as_pointer(), WORD_TYPE, WORD_TYPE])
    return item_type.as_pointer()


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer_type: Any) -> None:
        super().__init__(
            manager,
            pointer_type,
            get_pointer_layout(manager.lookup(pointer_type.item_type).get_value_type()),
        )


def get_array_address(value: Any, dtype: Any) -> int:
    """Return the data address of `value`, which must be a C-contiguous array of `dtype`."""
    if not (isinstance(value, np.ndarray) and value.dtype == dtype and value.flags.c_contiguous):
        actual = type(value).__name__
        if isinstance(value, np.ndarray):
            actual = f"an array of {value.dtype} with strides {value.strides}"
        raise TypeError(f"A kernel needs a contiguous array of {dtype}, got {actual}.")
    # NumPy documents an array's first field as its data, and `value.ctypes` is ten times slower.
    return _read_pointer(id(value) + _OBJECT_HEADER_SIZE).value or 0


def encode_array_pointer(value: Any, dtype: Any) -> tuple[int, ...]:
    """Return the machine words that represent the array `value` of `dtype` in a kernel."""
    start = get_array_address(value, dtype)
    return (start, start, start + value.nbytes) if IS_CHECKED else (start,)


def fail_if(context: Any, builder: Any, condition: Any, message: str) -> None:
    """Emit code that, if `condition` holds, unwinds to Python with `message` as the error."""
    with builder.if_then(condition, likely=False):
        function_name = builder.module.name.partition("$")[0]
        message_constant = context.insert_const_string(
            builder.module, f"{message} in {function_name}"
        )
        exception = builder.function.args[1]
        builder.store(builder.bitcast(message_constant, exception.type.pointee), exception)
        builder.ret(ir.IntType(32)(CHECK_FAILED_STATUS))


def emit_raw_pointer(builder: Any, pointer: Any) -> Any:
    """Return the LLVM pointer in `pointer`, without its bounds."""
    return builder.extract_value(pointer, 0) if IS_CHECKED else pointer


def emit_pointer_offset(builder: Any, pointer: Any, offset: Any) -> Any:
    """Return `pointer` advanced by `offset` elements, with the same bounds."""
    address = builder.gep(emit_raw_pointer(builder, pointer), [offset])
    return builder.insert_value(pointer, address, 0) if IS_CHECKED else address


def emit_bounded_pointer(builder: Any, address: Any, count: int) -> Any:
    """Return a kernel pointer to the `count` elements at `address`."""
    if not IS_CHECKED:
        return address
    pointer = ir.Constant(get_pointer_layout(address.type.pointee), None)
    bounds = (
        builder.ptrtoint(builder.gep(address, [WORD_TYPE(index)]), WORD_TYPE)
        for index in (0, count)
    )
    for index, field in enumerate((address, *bounds)):
        pointer = builder.insert_value(pointer, field, index)
    return pointer


def emit_element_address(
    context: Any, builder: Any, pointer: Any, index: Any, count: Any = 1
) -> Any:
    """Return the address of `pointer[index]`. Checked mode verifies `count` elements from there."""
    address = builder.gep(emit_raw_pointer(builder, pointer), [index])
    if IS_CHECKED:
        end = builder.gep(address, [WORD_TYPE(count) if isinstance(count, int) else count])
        low, high = (builder.extract_value(pointer, field_index) for field_index in (1, 2))
        is_below = builder.icmp_unsigned("<", builder.ptrtoint(address, WORD_TYPE), low)
        is_above = builder.icmp_unsigned(">", builder.ptrtoint(end, WORD_TYPE), high)
        fail_if(context, builder, builder.or_(is_below, is_above), "an index is out of bounds")
    return address


@infer_global(operator.getitem)
class _ReadItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        pointer = arguments[0]
        return (
            pointer.value_type(pointer, types.int64) if isinstance(pointer, PointerType) else None
        )


@infer_global(operator.setitem)
class _WriteItem(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        pointer = arguments[0]
        if isinstance(pointer, PointerType):
            return types.void(pointer, types.int64, pointer.value_type)
        return None


@lower_builtin(operator.getitem, PointerType, types.Integer)
def _read_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer_type = signature.args[0]
    item = builder.load(emit_element_address(context, builder, *arguments))
    return context.cast(builder, item, pointer_type.item_type, pointer_type.value_type)


@lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _write_item(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pointer_type = signature.args[0]
    item = context.cast(builder, arguments[2], pointer_type.value_type, pointer_type.item_type)
    builder.store(item, emit_element_address(context, builder, *arguments[:2]))
