"""Reference text for components, generated from their declarations."""

import json

from matai.base.tables import format_text_table
from matai.base.text import escape_control_characters, wrap_paragraph
from matai.components.component import REQUIRED, Component, get_field_default
from matai.components.estimator import Estimator
from matai.components.evaluator import Evaluator
from matai.registry.catalogue import KINDS, Registry, RegistryEntry
from matai.registry.parameters import describe_type, resolve_type_hints


def build_parameter_rows(cls: type[Component]) -> list[tuple[str, str, str, str]]:
    """Return the name, default, type and help text of each parameter of `cls`."""
    rows = []
    for name, parameter in cls.get_parameter_fields().items():
        default = get_field_default(parameter)
        default_text = "required" if default is REQUIRED else json.dumps(default, default=repr)
        type_description = describe_type(
            resolve_type_hints(cls)[name], parameter.metadata.get("bounds", {})
        )
        rows.append(
            (
                name,
                default_text.replace('"', ""),
                type_description,
                parameter.metadata.get("help", ""),
            )
        )
    return rows


def format_component_list(registry: Registry) -> str:
    """Return the text of `matai list`: the components and load errors of `registry`."""
    sections = []
    for kind, entries in registry.entries.items():
        lines = [KINDS[kind].plural_kind.capitalize()]
        for name, entry in sorted(entries.items()):
            source_suffix = "" if entry.is_bundled else f" [{entry.source}]"
            lines.append(
                escape_control_characters(f"  {name:<19} {entry.cls.get_summary()}{source_suffix}")
            )
        sections.append("\n".join(lines))
    if registry.load_errors:
        error_paragraphs = (wrap_paragraph(error, "  ") for error in registry.load_errors)
        sections.append("\n".join(["Problems", *error_paragraphs]))
    return "\n\n".join(sections)


def describe_component(entry: RegistryEntry) -> str:
    """Return the text of `matai describe` for the component in `entry`."""
    cls = entry.cls
    parts = [f"{cls.name} ({cls.kind}, from {entry.source})"]
    parts += [
        wrap_paragraph(" ".join(paragraph.split()))
        for paragraph in cls.get_documentation().split("\n\n")
        if paragraph
    ]
    if issubclass(cls, Estimator):
        is_dynamic = cls.effective_capabilities is not Estimator.effective_capabilities
        capabilities_text = (
            "they depend on its parameters"
            if is_dynamic
            else ", ".join(cls.capabilities.list_enabled())
        )
        parts.append(wrap_paragraph(f"Capabilities: {capabilities_text}."))
    if issubclass(cls, Evaluator):
        direction = "higher" if cls.higher_is_better else "lower"
        parts.append(format_text_table(["Task", "Better"], [[cls.task, direction]]))
    lines = [
        f"  {name} = {default}\n"
        + wrap_paragraph(f"{help_text} Takes {type_description}.".strip(), " " * 6)
        for name, default, type_description, help_text in build_parameter_rows(cls)
    ]
    return "\n\n".join([*parts, "\n".join(["Parameters", *lines]) if lines else "No parameters."])
