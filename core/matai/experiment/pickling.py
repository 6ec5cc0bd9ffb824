"""Fingerprints of live objects, such as a notebook's class or a function given as a parameter."""

import dis
import io
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from matai.base.seeds import compute_fingerprint

_IGNORED_CLASS_ATTRIBUTES = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__slotnames__",
    "__firstlineno__",
}
_SCALAR_TYPES = str, bytes, int, float, bool, type(None)


class _FingerprintPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a function with all that it references, omitting what varies between runs."""

    def __init__(self, stream: io.BytesIO, packages: set[str]) -> None:
        super().__init__(stream)
        self.packages = packages

    def persistent_id(self, value: Any) -> str | None:
        """Serialize a set of scalars sorted, since iteration order depends on the hash seed."""
        if type(value) in (set, frozenset) and all(type(item) in _SCALAR_TYPES for item in value):
            return f"{type(value).__name__} {sorted(map(repr, value))}"
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            for instruction in dis.get_instructions(value):
                if instruction.opname == "IMPORT_NAME":
                    self.packages.add(instruction.argval.partition(".")[0])
            return _reduce_as_list(
                [value.co_code, value.co_names, value.co_consts, value.co_exceptiontable]
            )
        module = value.__name__ if isinstance(value, ModuleType) else _get_module_name(value)
        self.packages.add(module.partition(".")[0])
        if isinstance(value, type) and not _is_importable(value):
            members = [
                item for item in vars(value).items() if item[0] not in _IGNORED_CLASS_ATTRIBUTES
            ]
            return _reduce_as_list([value.__bases__, *members])
        # Caches and compiled functions are pickled by name, or with a random number.
        if callable(value) and not isinstance(value, type | FunctionType):
            wrapped_function = getattr(value, "py_func", None) or getattr(
                value, "__wrapped__", None
            )
            if isinstance(wrapped_function, FunctionType):
                return _reduce_as_list([type(value).__name__, wrapped_function])
        return super().reducer_override(value)


def _reduce_as_list(items: Iterable[object]) -> tuple[Any, ...]:
    """Return a `__reduce__` tuple that pickles `items` as a list.

    The list is memoized before it is filled, so an item may refer back to its owner.
    """
    return list, (), None, iter(items)


def _get_module_name(value: object) -> str:
    return (value if isinstance(value, type | FunctionType) else type(value)).__module__ or ""


def _is_importable(cls: type) -> bool:
    # Dynamically created classes may report `types` or `abc` as their module.
    if cls.__module__ in sys.stdlib_module_names - {"types", "abc"}:
        return True
    if cls.__module__ == "__main__" or "<locals>" in cls.__qualname__:
        return False
    resolved: Any = sys.modules.get(cls.__module__)
    for name in cls.__qualname__.split("."):
        resolved = getattr(resolved, name, None)
    return resolved is cls


def hash_object(value: object, packages: set[str]) -> str:
    """Return a hash of the pickled `value`. Raises if it cannot be pickled.

    The package of each object that is pickled by reference is added to `packages`.
    """
    stream = io.BytesIO()
    referenced_packages: set[str] = set()
    _FingerprintPickler(stream, referenced_packages).dump(value)
    packages |= referenced_packages - sys.stdlib_module_names - {"", "cloudpickle"}
    return compute_fingerprint(stream.getvalue())
