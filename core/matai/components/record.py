"""Frozen values that a model file can hold."""

import dataclasses
import inspect
import sys
from annotationlib import Format, get_annotations
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import MataiError, ModelFileError
from matai.columns.schema import Schema
from matai.components.component import FrozenDataclass

RECORD_CLASSES: dict[str, type[Record]] = {}


def get_stored_class_name(record_class: type) -> str:
    """Return the class's own `stored_name`, or else its name."""
    return str(vars(record_class).get("stored_name", record_class.__name__))


def get_record_name(record_class: type) -> str:
    """Return the class's name in a model file. With a `stored_name`, it has no module path."""
    if "stored_name" in vars(record_class):
        package = record_class.__module__.partition(".")[0]
        return f"{package}:{get_stored_class_name(record_class)}"
    return f"{record_class.__module__}:{record_class.__qualname__}"


def find_record_classes(name: str) -> list[type[Record]]:
    """Return the imported class stored as `name` or, if it has moved, its package's namesakes."""
    if name in RECORD_CLASSES:
        return [RECORD_CLASSES[name]]
    module, _, qualified_name = name.partition(":")
    package, *submodules = module.split(".")
    class_name = qualified_name.split(".")[-1]
    stable_class = RECORD_CLASSES.get(f"{package}:{class_name}")
    if stable_class and "stored_name" in vars(stable_class):
        return [stable_class]
    roots = getattr(sys.modules.get(package), "__path__", ())
    paths = (Path(root, *submodules) for root in roots)
    module_exists = any(path.is_dir() or path.with_suffix(".py").exists() for path in paths)
    if module_exists and module not in sys.modules:
        return []
    return [
        record_class
        for record_class in RECORD_CLASSES.values()
        if record_class.__module__.partition(".")[0] == package
        if get_stored_class_name(record_class) == class_name
    ]


class LazyArray:
    """An array that is computed on first use, since few users of a model need it."""

    def __init__(self, compute: Callable[[], Floats]) -> None:
        self.compute = cache(compute)


class Record(FrozenDataclass):
    """An immutable value that can be saved in a model file. Subclasses annotate their fields.

    A field holds an array, a number, text, None, a record, or a tuple, list or dict of these.
    A class that sets `stored_name` can be renamed or moved within its package without breaking
    saved models, and `stored_field_names` maps each renamed field to its name in the file.
    """

    stored_name: ClassVar[str]
    stored_field_names: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        _reject_reserved_fields(cls)
        super().__init_subclass__()
        RECORD_CLASSES[get_record_name(cls)] = cls

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                view = value.view()
                view.setflags(write=False)
                vars(self)[name] = view

    def check(self, schema: Schema) -> None:
        """Validate a loaded record against its model's `schema`, by calling `matai.require`."""

    def __getstate__(self) -> dict[str, Any]:
        # Cached kernel arguments hold addresses, which are invalid in a copy.
        return get_field_values(self)


def _reject_reserved_fields(record_class: type) -> None:
    """Raise MataiError if a field would hide an inherited method or property."""
    for name in get_annotations(record_class, format=Format.FORWARDREF):
        for base in record_class.__mro__[1:]:
            inherited = vars(base).get(name)
            if inspect.isfunction(inherited) or isinstance(inherited, property | cached_property):
                raise MataiError(
                    f"{record_class.__name__} has a field named '{name}', which is reserved for "
                    f"{base.__name__}.{name}. Rename the field."
                )


def get_field_values(record: Record) -> dict[str, Any]:
    """Return the fields of `record` by name, with each `LazyArray` computed."""
    values = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return {
        name: value.compute() if isinstance(value, LazyArray) else value
        for name, value in values.items()
    }


def require(condition: object, message: str) -> None:
    """Refuse a model file with `message` unless `condition` is true. For use in `check`."""
    if not condition:
        raise ModelFileError(message)


def require_array(array: object, dtype: type, shape: tuple[int, ...], name: str) -> None:
    """Refuse a model file unless `array`, the field `name`, has this `dtype` and `shape`."""
    if not isinstance(array, np.ndarray):
        raise ModelFileError(f"array '{name}': expected an array, got {type(array).__name__}")
    require(
        array.dtype == dtype and array.shape == shape,
        f"array '{name}': expected {np.dtype(dtype)} with shape {shape}, "
        f"got {array.dtype} with shape {array.shape}",
    )
