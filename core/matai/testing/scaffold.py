"""Generating a new plugin package from templates."""

import keyword
import re
from importlib.resources import files
from pathlib import Path
from string import Template

from matai.base.errors import MataiError, quote_text, suggest_name
from matai.base.files import write_text
from matai.registry import KINDS, get_default_registry

_NAME_PATTERN = re.compile(r"[a-z]([a-z0-9_]{0,60}[a-z0-9])?")
_USAGE_EXAMPLES = {
    "learner": "-l cart -l {}",
    "filter": '-l cart -l "cart filters=[{}]"',
    "splitter": "-l cart -l c45 --splitter {}",
    "evaluator": "-l cart -l c45 --evaluator {}",
    "criterion": '-l cart -l "cart criterion={}"',
}


def write_plugin(name: str, kind: str, parent: Path) -> tuple[Path, str]:
    """Write the package `matai-<name>` under `parent`, with one component of `kind`.

    Return the package's directory and the component's name.
    """
    if kind not in KINDS:
        raise MataiError(f"Unknown component kind {quote_text(kind)}. {suggest_name(kind, KINDS)}")
    component_name = name.lower().replace("-", "_")
    if not _NAME_PATTERN.fullmatch(component_name) or keyword.iskeyword(component_name):
        raise MataiError(
            f"{quote_text(name)} is not a valid name. Use letters, digits and _, as in my_{kind}."
        )
    registry = get_default_registry()
    sources = {entry.source for entries in registry.entries.values() for entry in entries.values()}
    is_registered = component_name in registry.entries[kind] or f"matai:{component_name}" in sources
    if is_registered or component_name in ("matai", "np"):
        raise MataiError(
            f"The name {quote_text(component_name)} is already in use. Choose another."
        )
    directory = parent / f"matai-{name}"
    if directory.exists():
        raise MataiError(
            "The directory already exists. Remove it, or choose another name.", directory
        )
    values = {
        "name": component_name,
        "package": component_name.replace("_", "-"),
        "Class": component_name.title().replace("_", "") + kind.title(),
        "kind": kind,
        "use": _USAGE_EXAMPLES[kind].format(component_name),
    }
    for template, path in (
        (kind, f"matai_{component_name}/__init__.py"),
        ("pyproject", "pyproject.toml"),
        ("readme", "README.md"),
        ("tests", f"tests/test_{component_name}.py"),
    ):
        text = (files("matai.testing") / "templates" / f"{template}.txt").read_text("utf-8")
        write_text(directory / path, Template(text).substitute(values))
    return directory, component_name
