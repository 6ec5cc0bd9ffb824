"""Stable names under which dataclass fields are stored, whatever they are called in code.

A class maps each renamed field to its stored name in the class variable `stored_field_names`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any


def get_stored_names(data_class: type) -> dict[str, str]:
    """Return each field's stored name by its Python name, inherited fields included."""
    renamed: dict[str, str] = {}
    for base in reversed(data_class.__mro__):
        renamed |= vars(base).get("stored_field_names", {})
    names = (field.name for field in dataclasses.fields(data_class))
    return {name: renamed.get(name, name) for name in names}


def to_stored_names(data_class: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values`, which are keyed by the Python names of fields, under their stored names."""
    stored_names = get_stored_names(data_class)
    return {stored_names[name]: value for name, value in values.items()}


def from_stored_names(data_class: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored `values` under their Python names. An unknown key is left as it is."""
    python_names = {stored: name for name, stored in get_stored_names(data_class).items()}
    return {python_names.get(stored, stored): value for stored, value in values.items()}
