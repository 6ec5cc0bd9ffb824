"""Validating and describing a parameter from its declaration."""

import operator
from collections.abc import Callable
from dataclasses import Field
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from matai.base.errors import SpecError, quote_text, suggest_nearest
from matai.components.component import Component, to_builtin_types

_BOUNDS: dict[str, tuple[Callable[[Any, Any], bool], str]] = {
    "ge": (operator.ge, "at least"),
    "gt": (operator.gt, "above"),
    "le": (operator.le, "at most"),
    "lt": (operator.lt, "below"),
}
_TYPE_DESCRIPTIONS = {int: "an integer", float: "a number", str: "text", bool: "true or false"}
_TYPE_DESCRIPTIONS |= {NoneType: "null", dict: "a mapping", list: "a list", tuple: "a list"}


_get_cached_type_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def resolve_type_hints(cls: type) -> dict[str, Any]:
    """Return the evaluated annotations of `cls`, by field name."""
    try:
        return _get_cached_type_hints(cls)
    except NameError as error:
        raise SpecError(f"{cls.__name__}'s annotations need an import: {error}.") from None


def get_union_members(hint: Any) -> tuple[Any, ...]:
    """Return the members of the union `hint`, or `(hint,)` if it is not a union."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def find_component_type(hint: Any) -> tuple[type[Component], bool] | None:
    """Return the component class in `hint` and whether it is a list, or None if it has none."""
    for member in get_union_members(hint):
        is_list = get_origin(member) in (tuple, list)
        item_type = get_args(member)[0] if is_list else member
        if (
            isinstance(item_type, type)
            and get_origin(item_type) is None
            and issubclass(item_type, Component)
        ):
            return item_type, is_list
    return None


def _list_literal_values(hint: Any) -> list[Any]:
    return [
        value
        for member in get_union_members(hint)
        if get_origin(member) is Literal
        for value in get_args(member)
    ]


def describe_type(hint: Any, bounds: dict[str, float]) -> str:
    """Return a description of the values that the type `hint` and its `bounds` allow."""
    if component_type := find_component_type(hint):
        base_class, is_list = component_type
        if is_list:
            return f"a list of {base_class.kind}s"
        article = "an" if base_class.kind[0] in "aeiou" else "a"
        return f"{article} {base_class.kind}"
    limits = " and ".join(f"{_BOUNDS[key][1]} {bound:g}" for key, bound in bounds.items())
    descriptions = list(map(str, _list_literal_values(hint)))
    for member in get_union_members(hint):
        if get_origin(member) is not Literal:
            description = _TYPE_DESCRIPTIONS.get(
                get_origin(member) or member, getattr(member, "__name__", "anything")
            )
            if get_origin(member) is dict:
                allowed_values = _list_literal_values(get_args(member)[1])
                if allowed_values:
                    description += f" to {' or '.join(map(str, allowed_values))}"
            descriptions.append(
                f"{description} ({limits})" if limits and member in (int, float) else description
            )
    return " or ".join(
        [", ".join(descriptions[:-1]), descriptions[-1]] if len(descriptions) > 1 else descriptions
    )


@cache
def get_type_adapter(hint: Any) -> Any:
    """Return a cached pydantic `TypeAdapter` for `hint` that rejects infinity and NaN."""
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True))


def validate_parameter(subject: str, parameter: Field[Any], hint: Any, value: object) -> Any:
    """Return `value` converted to the type `hint`, and checked against the bounds of `parameter`.

    An invalid value raises a SpecError that names `subject`.
    """
    members = get_union_members(hint)
    bounds = parameter.metadata.get("bounds", {})
    value = to_builtin_types(value)
    is_none_text = isinstance(value, str) and value.lower() == "none"
    if is_none_text and NoneType in members and "none" not in _list_literal_values(hint):
        value = None
    try:
        if isinstance(value, bool) and bool not in members and Any not in members:
            raise ValueError(value)
        has_exact_type = type(value) in (int, str, bool, NoneType) and type(value) in members
        if not (has_exact_type or value in _list_literal_values(hint)):
            value = get_type_adapter(hint).validate_python(value)
        if isinstance(value, int | float):
            for key, bound in bounds.items():
                satisfies_bound, _ = _BOUNDS[key]
                if not satisfies_bound(value, bound):
                    raise ValueError(value)
    except ValueError:
        suggestion = (
            suggest_nearest(value, map(str, _list_literal_values(hint)))
            if isinstance(value, str)
            else ""
        )
        if isinstance(value, list) and not {list, tuple} & set(map(get_origin, members)):
            suggestion = "Did you mean {each: [...]}, to try several?"
        raise SpecError(
            f"{subject} must be {describe_type(hint, bounds)}, not {quote_text(value)}."
            + (f" {suggestion}" if suggestion else "")
        ) from None
    return value
