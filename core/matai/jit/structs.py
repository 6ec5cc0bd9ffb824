"""Records of arrays and scalars that are shared between Python and kernels.

Passing a numba array costs seven machine words and two reference count updates per call. A `Struct`
costs one word regardless of how many arrays it holds, and compiles much faster.
"""

import inspect
import operator
from array import array
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, get_args, get_origin

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from matai.base.arrays import Array, Longs
from matai.jit.pointers import (
    IS_CHECKED,
    POINTER_WORDS,
    WORD_TYPE,
    PointerType,
    emit_element_address,
    encode_array_pointer,
    fail_if,
    get_array_address,
    get_pointer_layout,
)

_STRUCT_CLASSES: dict[str, type[Struct]] = {}


class StructType(types.Type):  # type: ignore[misc]
    """The numba type of a `Struct`, named after the class that defines its layout."""


class StructArrayType(types.Type):  # type: ignore[misc]
    """The numba type of a `StructArray`."""

    def __init__(self, item: Any) -> None:
        self.item_type = item
        super().__init__(f"Structs({item})")


def to_numba_type(annotation: Any) -> Any:
    """Return the numba type for the `annotation` of a kernel parameter or a struct field."""
    if annotation in (int, bool):
        return types.int64
    if annotation is float:
        return types.float64
    if annotation is None:
        return types.void
    if get_origin(annotation) and get_origin(annotation) is StructArray:
        return StructArrayType(to_numba_type(*get_args(annotation)))
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return StructType(f"{annotation.__module__}.{annotation.__qualname__}")
    return PointerType(from_dtype(np.dtype(get_args(annotation)[-1])))


class Reference(NamedTuple):
    """The target of a field or argument: an array of `dtype`, a struct or a struct array."""

    dtype: Any
    struct_name: str = ""
    is_struct_array: bool = False

    @staticmethod
    def from_type(numba_type: Any) -> Reference:
        if isinstance(numba_type, PointerType):
            return Reference(np.dtype(numba_type.item_type.name))
        is_struct_array = isinstance(numba_type, StructArrayType)
        return Reference(
            np.dtype(np.int64),
            (numba_type.item_type if is_struct_array else numba_type).name,
            is_struct_array,
        )

    @property
    def word_count(self) -> int:
        return 1 if self.struct_name and not self.is_struct_array else POINTER_WORDS

    def to_words(self, value: Any) -> tuple[int, ...]:
        """Check the type of `value`, and return the machine words that point to it."""
        if not self.struct_name:
            return encode_array_pointer(value, self.dtype)
        if getattr(value, "_type_key", None) != (self.struct_name, self.is_struct_array):
            raise TypeError(f"A kernel needs {self.struct_name}, not {type(value).__name__}.")
        return (
            encode_array_pointer(value.slots, self.dtype)
            if self.is_struct_array
            else (value.address,)
        )


class _NumberField:
    def __init__(self, slot: int, numba_type: Any) -> None:
        self.slot = slot
        self.kind = numba_type
        self.size = 1
        self.view_name = "_float_slots" if numba_type == types.float64 else "_slots"

    def __get__(self, struct: Any, owner: Any = None) -> Any:
        return struct.__dict__[self.view_name][self.slot]

    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self.view_name][self.slot] = value


class _PointerField:
    """A pointer field. The instance's `__dict__` keeps the target alive, and serves reads."""

    def __init__(self, slot: int, numba_type: Any, name: str) -> None:
        self.slot = slot
        self.kind = numba_type
        self.name = name
        self.reference = Reference.from_type(numba_type)
        self.size = self.reference.word_count

    def __set__(self, struct: Any, value: Any) -> None:
        for slot, word in enumerate(self.reference.to_words(value), self.slot):
            struct._slots[slot] = word
        struct.__dict__[self.name] = value


class _ArrayField(_PointerField):
    """A one-word array pointer, with a fast setter because even a small fit sets dozens of them."""

    def __set__(self, struct: Any, value: Any) -> None:
        struct._slots[self.slot] = get_array_address(value, self.reference.dtype)
        struct.__dict__[self.name] = value


class _InlineField:
    """A struct embedded in its owner's memory, so that kernels access it without indirection."""

    def __init__(self, slot: int, numba_type: Any, name: str) -> None:
        self.slot = slot
        self.kind = numba_type
        self.name = name
        self.size = _STRUCT_CLASSES[numba_type.name]._word_count

    def __set__(self, struct: Any, inline_struct: Any) -> None:
        Reference.from_type(self.kind).to_words(inline_struct)
        memory = struct._slots[self.slot : self.slot + self.size]
        memory[:] = inline_struct._slots
        inline_struct._bind_memory(memory, struct.address + 8 * self.slot)
        struct.__dict__[self.name] = inline_struct


class Struct:
    """Base class for a record of scalars and arrays that Python passes to a kernel as one argument.

    Annotate each field as int, bool, float, an array type, a `StructArray` or another struct, and
    pass initial values by keyword. Scalars default to 0. Python and kernels share the memory, so
    each sees the other's changes to scalars and array elements.
    """

    _fields: ClassVar[dict[str, _NumberField | _PointerField | _InlineField]]
    _inline_fields: ClassVar[dict[str, _InlineField]]
    _word_count: ClassVar[int]
    _type_key: ClassVar[tuple[str, bool]]

    def __init_subclass__(cls) -> None:
        type_name = to_numba_type(cls).name
        _STRUCT_CLASSES[type_name] = cls
        cls._type_key = (type_name, False)
        cls._fields = {}
        cls._word_count = 0
        for name, annotation in inspect.get_annotations(cls).items():
            numba_type = to_numba_type(annotation)
            field: _NumberField | _PointerField | _InlineField
            if isinstance(numba_type, types.Number):
                field = _NumberField(cls._word_count, numba_type)
            elif isinstance(numba_type, StructType) and issubclass(annotation, InlineStruct):
                field = _InlineField(cls._word_count, numba_type, name)
            elif isinstance(numba_type, PointerType) and not IS_CHECKED:
                field = _ArrayField(cls._word_count, numba_type, name)
            else:
                field = _PointerField(cls._word_count, numba_type, name)
            setattr(cls, name, field)
            cls._fields[name] = field
            cls._word_count = cls._word_count + field.size
        cls._inline_fields = {
            name: descriptor
            for name, descriptor in cls._fields.items()
            if isinstance(descriptor, _InlineField)
        }

    def __init__(self, **fields: Any) -> None:
        memory = array("q", bytes(8 * self._word_count))
        self._bind_memory(memoryview(memory), memory.buffer_info()[0])
        for name, inline_field in self._inline_fields.items():
            if name not in fields:
                inline_field.__set__(self, _STRUCT_CLASSES[inline_field.kind.name]())
        descriptors = self._fields
        for name, value in fields.items():
            descriptors[name].__set__(self, value)

    def _bind_memory(self, slots: memoryview, address: int) -> None:
        self._slots = slots
        self._float_slots = slots.cast("B").cast("d")
        self.address = address


class InlineStruct(Struct):
    """Base class for a group of fields that is embedded in one `Struct`, to organize a large
    struct.

    A kernel accesses its fields without following a pointer. It cannot contain another
    `InlineStruct`.
    """


class StructArray[Item: Struct]:
    """An array of structs of one class, which a kernel can index.

    Python accesses it one field at a time, with `get_field` and `set_pointers`. `slots` is the
    underlying memory, with one row per struct.
    """

    def __init__(self, cls: type[Item], count: int, keep_alive: object = None) -> None:
        """Allocate `count` zeroed structs of `cls`. `keep_alive` owns the arrays they point to."""
        self._fields = cls._fields
        self._keep_alive = keep_alive
        self._type_key = (cls._type_key[0], True)
        self.slots = np.zeros((count, cls._word_count), np.int64)

    def set_pointers(self, name: str, arrays: Sequence[Array], indices: Any = slice(None)) -> None:
        """Point field `name` of the structs at `indices` to `arrays`, owned by `keep_alive`."""
        field = self._fields[name]
        assert isinstance(field, _PointerField)
        if arrays:
            self.slots[indices, field.slot : field.slot + field.size] = [
                *map(field.reference.to_words, arrays)
            ]

    def get_field(self, name: str) -> Longs:
        """Return a writable view of the integer field `name` of every struct."""
        return self.slots[:, self._fields[name].slot]

    def __getitem__(self, index: int) -> Item:
        raise TypeError(
            "A StructArray can only be indexed in a kernel. In Python, use `get_field`."
        )


@register_model(StructType)
class _StructModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, WORD_TYPE.as_pointer())


@register_model(StructArrayType)
class _StructArrayModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, get_pointer_layout(WORD_TYPE))


@infer_global(operator.getitem)
class _IndexStructArray(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, _: Any) -> Any:
        structs = arguments[0]
        return (
            structs.item_type(structs, types.int64)
            if isinstance(structs, StructArrayType)
            else None
        )


@lower_builtin(operator.getitem, StructArrayType, types.Integer)
def _emit_struct_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    word_count = _STRUCT_CLASSES[signature.return_type.name]._word_count
    return emit_element_address(
        context, builder, arguments[0], builder.mul(arguments[1], WORD_TYPE(word_count)), word_count
    )


@infer_getattr
class _FieldTemplate(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, numba_type: Any, name: str) -> Any:
        return getattr(_STRUCT_CLASSES[numba_type.name]._fields.get(name), "kind", None)


def _emit_field_address(context: Any, builder: Any, field: Any, struct: Any) -> Any:
    address = builder.gep(struct, [WORD_TYPE(field.slot)])
    return builder.bitcast(address, context.get_value_type(field.kind).as_pointer())


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, numba_type: Any, struct: Any, name: str) -> Any:
    field = _STRUCT_CLASSES[numba_type.name]._fields[name]
    if IS_CHECKED:
        fail_if(context, builder, cgutils.is_null(builder, struct), f"{numba_type.name} is not set")
    if isinstance(field, _InlineField):
        return builder.gep(struct, [WORD_TYPE(field.slot)])
    return builder.load(_emit_field_address(context, builder, field, struct))


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    numba_type = signature.args[0]
    struct = arguments[0]
    field = _STRUCT_CLASSES[numba_type.name]._fields[name]
    if isinstance(field, _InlineField):
        raise TypeError(f"A kernel cannot assign the InlineStruct {name}. Assign its fields.")
    if IS_CHECKED:
        fail_if(context, builder, cgutils.is_null(builder, struct), f"{numba_type.name} is not set")
    value = context.cast(builder, arguments[1], signature.args[1], field.kind)
    builder.store(value, _emit_field_address(context, builder, field, struct))
