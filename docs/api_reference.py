"""The pages of public names, with signatures and docstrings taken from the code."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import textwrap
from annotationlib import Format
from functools import cached_property
from typing import Any

import matai
import matai.helpers

STABLE_MODULES = ("matai", "matai.trees", "matai.ensembles", "matai.sklearn", "matai.testing")
# The purposes of constants and type aliases, which have no docstring.
CONSTANT_PURPOSES = {
    "ANY_CLASSIFICATION": "The `Capabilities` of a thread-safe classifier that takes any data.",
    "ANY_DATA": "`ANY_CLASSIFICATION`, and regression too.",
    "Floats": "The type of a NumPy array of `float64`.",
    "REQUIRED": "The default, in `param`, of a parameter that the user must give.",
    "hookimpl": "The decorator of a plugin's hook, such as `matai_learners`.",
}


def list_public_names(module_name: str) -> dict[str, Any]:
    module = importlib.import_module(module_name)
    names = ("Classifier", "Regressor") if module_name == "matai.sklearn" else module.__all__
    values = {name: getattr(module, name) for name in sorted(names, key=str.lower)}
    return {name: value for name, value in values.items() if not inspect.ismodule(value)}


def is_definition(value: Any) -> bool:
    return inspect.isclass(value) or inspect.isroutine(value)


def format_signature(name: str, value: Any) -> str:
    """Return `name(parameters) -> result`, without `self` and private or derived fields."""
    if not is_definition(value):
        return name
    try:
        signature = inspect.signature(value, annotation_format=Format.STRING)
    except ValueError:
        return name
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    text = re.sub(r"<[^<>]*>", "...", str(inspect.Signature(parameters)))
    if inspect.isclass(value) or signature.return_annotation in (signature.empty, "None"):
        return f"{name}{text}"
    return f"{name}{text} -> {signature.return_annotation}"


def get_docstring(value: Any) -> str:
    text = inspect.cleandoc(value.__doc__ or "")
    # A dataclass without a docstring is given its signature as one.
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def format_table_row(signature: str, text: str) -> str:
    cells = (f"`{signature}`", " ".join(text.split()))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def list_member_rows(public_class: type) -> list[str]:
    """Return a row for each documented member, apart from those of another public class."""
    public_classes = [
        value for name in STABLE_MODULES for value in list_public_names(name).values()
    ]
    rows = {}
    for base in public_class.__mro__:
        is_foreign = not base.__module__.startswith("matai")
        if is_foreign or (base is not public_class and any(base is cls for cls in public_classes)):
            break
        for name, member in vars(base).items():
            if name.startswith("_") or name in rows:
                continue
            if isinstance(member, property | cached_property) and member.__doc__:
                rows[name] = format_table_row(name, member.__doc__)
            elif inspect.isroutine(member) and (text := get_docstring(getattr(base, name))):
                rows[name] = format_table_row(format_signature(name, getattr(base, name)), text)
    return list(rows.values())


def format_stable_name(name: str, value: Any) -> str:
    purpose = CONSTANT_PURPOSES.get(name) or get_docstring(value)
    paragraphs = [
        text if "\n  " in text else textwrap.fill(text, 100) for text in purpose.split("\n\n")
    ]
    parts = [f"### `{name}`"]
    has_fields = not dataclasses.is_dataclass(value) or dataclasses.fields(value)
    if is_definition(value) and has_fields:
        parts.append(f"`{format_signature(name, value)}`")
    parts += paragraphs
    if inspect.isclass(value) and (rows := list_member_rows(value)):
        parts.append("\n".join(["| Member | Purpose |", "|---|---|", *rows]))
    return "\n\n".join(parts)


def build_stable_page(note: str) -> str:
    parts = [
        "# API reference",
        note,
        "These names are stable. The [Python API](api.md) and [plugins](plugins.md) show how to\n"
        "use them, and [helpers](helpers.md) lists the provisional names.",
    ]
    for module_name in STABLE_MODULES:
        parts.append(f"## `{module_name}`")
        names = list_public_names(module_name)
        parts += [format_stable_name(name, value) for name, value in names.items()]
    return "\n\n".join(parts)


def build_provisional_page(note: str) -> str:
    parts = [
        "# Provisional helpers",
        note,
        "A plugin may import these modules too. A release may change them, and its changelog will\n"
        "say how. The stable names are in the [API reference](reference.md).",
    ]
    topics = [f"matai.helpers.{info.name}" for info in pkgutil.iter_modules(matai.helpers.__path__)]
    for module_name in (*topics, "matai.kernels"):
        summary = get_docstring(importlib.import_module(module_name)).split("\n\n")[0]
        rows = ["| Name | Purpose |", "|---|---|"]
        constants = []
        for name, value in list_public_names(module_name).items():
            if not callable(value) or (not is_definition(value) and not value.__doc__):
                constants.append(f"`{name}`")
                continue
            signature = name if inspect.isclass(value) else format_signature(name, value)
            rows.append(format_table_row(signature, get_docstring(value).split("\n\n")[0]))
        parts += [f"## `{module_name}`", summary, "\n".join(rows)]
        if constants:
            parts.append(textwrap.fill(f"Constants and types: {', '.join(constants)}.", 100))
    return "\n\n".join(parts)
