"""Build hooks that find the bundled plugins, so that `pyproject.toml` need not list them."""

import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HOOK_DECORATOR = "@matai.hookimpl"


def list_plugin_packages(root: str) -> list[Path]:
    return sorted(path.parent for path in Path(root).glob("plugins/*/matai_*/__init__.py"))


class EntryPointsHook(MetadataHookInterface):
    """Each module that has a hook is an entry point, named after its directory or its file."""

    def update(self, metadata: dict[str, Any]) -> None:
        entry_points = {}
        for package in list_plugin_packages(self.root):
            for path in sorted(package.glob("*.py")):
                if HOOK_DECORATOR not in path.read_text("utf-8"):
                    continue
                if path.stem == "__init__":
                    entry_points[package.parent.name] = package.name
                else:
                    entry_points[path.stem] = f"{package.name}.{path.stem}"
        metadata["entry-points"] = {"matai": entry_points}


class PackagesHook(BuildHookInterface):
    """Adds the plugins' packages to a wheel or, for an editable install, to the import path."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._directory = tempfile.TemporaryDirectory()
        packages = list_plugin_packages(self.root)
        if version != "editable":
            build_data["force_include"] |= {str(package): package.name for package in packages}
            return
        path_file = Path(self._directory.name, "matai_plugins.pth")
        path_file.write_text("".join(f"{package.parent}\n" for package in packages), "utf-8")
        build_data["force_include_editable"][str(path_file)] = path_file.name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._directory.cleanup()
