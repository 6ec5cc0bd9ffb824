"""Loading plugins. One that fails to load does not affect the others."""

import linecache
import os
import re
import sys
import traceback
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

import pluggy

from matai import hooks
from matai.base.errors import MataiError, format_error
from matai.base.files import FilePath
from matai.base.source_hash import hash_package_source
from matai.components.component import Component
from matai.io.textfile import read_text
from matai.registry.catalogue import KINDS, Registry


def _collect_components(plugin: object) -> list[tuple[str | None, object]]:
    """Return the kind and class of each component that the hooks of `plugin` provide."""
    manager = pluggy.PluginManager(hooks.PROJECT_NAME)
    manager.add_hookspecs(hooks)
    manager.register(plugin)
    manager.check_pending()
    return [
        (kind, component_class)
        for kind, base in KINDS.items()
        for hook_result in getattr(manager.hook, f"matai_{base.plural_kind}")()
        for component_class in hook_result
    ]


def discover_plugins() -> Registry:
    """Return a registry of the installed plugins, except those in MATAI_SKIP_PLUGINS.

    Bundled plugins are loaded first.
    """
    registry = Registry()
    skipped = os.environ.get("MATAI_SKIP_PLUGINS", "").replace(",", " ").split()
    plugin_entry_points = entry_points(group=hooks.PROJECT_NAME)
    packages = {
        dist: dist.name
        for dist in {entry_point.dist for entry_point in plugin_entry_points}
        if dist
    }
    packages_and_entry_points = [
        (packages[entry_point.dist] if entry_point.dist else entry_point.name, entry_point)
        for entry_point in plugin_entry_points
    ]
    for package, entry_point in sorted(
        packages_and_entry_points,
        key=lambda item: (item[0] != hooks.PROJECT_NAME, item[0], item[1].name),
    ):
        if entry_point.name in skipped:
            continue
        source = f"{package}:{entry_point.name}"
        try:
            components = _collect_components(entry_point.load())
            if not components:
                raise MataiError("It provides no components. Mark its hook with @matai.hookimpl.")
        except (Exception, SystemExit) as error:
            registry.load_errors.append(f"{source} failed to load. {format_error(error)}")
            continue
        # Cache the source hash at import, so that later edits do not change stored results' keys.
        hash_package_source(entry_point.module.partition(".")[0])
        for kind, component_class in components:
            try:
                registry.add(component_class, source, kind)
            except MataiError as error:
                registry.load_errors.append(f"{source}: {error}")
    return registry


@cache
def get_default_registry() -> Registry:
    """Return the process-wide registry, discovering the plugins on the first call."""
    return discover_plugins()


def load_plugin_file(registry: Registry, path: FilePath) -> str:
    """Add the components in the file `path` to `registry`, and return the file's text."""
    try:
        source = read_text(Path(path))
    except MataiError as error:
        raise MataiError(error.message, path) from None
    load_plugin_source(registry, str(Path(path).resolve()), source)
    return source


def load_plugin_source(registry: Registry, path: str, source: str) -> None:
    """Execute `source`, the text of the file `path`, and add its components to `registry`.

    If it has no hooks, every named component class that it defines is registered.
    """
    module = ModuleType("matai_file_" + re.sub(r"\W", "_", Path(path).stem))
    module.__file__ = path
    sys.modules[module.__name__] = module
    # Tracebacks then show `source`, even if the file has changed or does not exist.
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    try:
        exec(compile(source, path, "exec"), vars(module))  # noqa: S102
        components = _collect_components(module) or [
            (None, value)
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, Component)
            if value.__module__ == module.__name__ and "name" in vars(value)
        ]
        if not components:
            raise MataiError("It defines no component with a `name`, and no hook.")
        for kind, component_class in components:
            registry.add(component_class, path, kind)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == path]
        line = line_numbers[-1] if line_numbers else getattr(error, "lineno", None)
        raise MataiError(f"The plugin failed to load. {format_error(error)}", path, line) from None
    registry.plugin_files[path] = source
