"""Hashes of a component's code. A stored result is reused only while its hash is unchanged."""

import re
import secrets
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from matai.base.errors import MataiError, format_error
from matai.base.seeds import compute_fingerprint
from matai.base.source_hash import (
    hash_core_source,
    hash_package_source,
    list_python_files,
    list_source_files,
)
from matai.base.user_warnings import log_warning
from matai.components.component import Component
from matai.registry import Registry

CORE_LIBRARIES = ("numpy", "numba", "scipy")
# The parts of the core that can change a fit or a score. Readers are excluded because the data
# itself is hashed. So are `export`, `inspection`, `persistence` and `plotting`, which only consume
# fitted models: a change to them must not invalidate stored fits.
FITTING_SOURCES = (
    *("base", "columns", "components", "data", "ensembles", "helpers", "jit", "linear"),
    *("neighbours", "preprocessing", "trees", "metrics/aggregation.py", "metrics/calibration.py"),
    *("experiment/fitting.py", "experiment/worker.py"),
)

_IMPORT_PATTERN = re.compile(r"^\s*(?:from\s+(\w+)|import\s+([\w., ]+))", re.MULTILINE)
_hashes_at_import: dict[str, tuple[object, str]] = {}


def _parse_imports(source: str) -> set[str]:
    """Return the top-level packages that `source` imports, without the standard library."""
    packages = set()
    for from_module, imported_modules in _IMPORT_PATTERN.findall(source):
        for name in (from_module or imported_modules).split(","):
            packages.add(re.split(r"[. ]", name.strip())[0])
    return packages - {"", *sys.stdlib_module_names}


def _list_package_files(package: str) -> list[Path]:
    if package in sys.modules:
        return list_source_files(package)
    spec = find_spec(package) if package else None
    if spec and spec.submodule_search_locations:
        return list_python_files(spec.submodule_search_locations)
    return [Path(spec.origin)] if spec and spec.has_location and spec.origin else []


@cache
def _get_distributions() -> Any:
    return metadata.packages_distributions()


@cache
def get_library_version(package: str) -> str | None:
    """Return the version of `package` if it is installed in site-packages, and otherwise None."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = find_spec(package)
    locations = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    if not any(
        {"site-packages", "dist-packages"} & set(Path(location).parts) for location in locations
    ):
        return None
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return " ".join(map(metadata.version, _get_distributions().get(package, ()))) or None


def _is_matai_package(package: str) -> bool:
    return package == "matai" or package.startswith("matai_")


def compute_package_hash(package: str) -> str:
    """Return the version of `package` if it is a library, and otherwise the hash of its source."""
    if package == "matai":
        return hash_core_source(*FITTING_SOURCES)
    version = None if _is_matai_package(package) else get_library_version(package)
    if version:
        return version
    source_hash = compute_fingerprint(*(file.read_bytes() for file in _list_package_files(package)))
    if spec := getattr(sys.modules.get(package), "__spec__", None):
        # Reloading a module gives it a new spec.
        if _hashes_at_import.get(package, (None,))[0] is not spec:
            _hashes_at_import[package] = spec, source_hash
        if _hashes_at_import[package][1] != source_hash:
            raise _make_stale_module_error(package)
    return source_hash


def track_imports(source: str) -> None:
    """Record the hashes of the local modules that `source` imports, to detect later edits."""
    for package in _find_transitive_imports(_parse_imports(source)):
        compute_package_hash(package)


def _make_stale_module_error(package: str) -> MataiError:
    return MataiError(
        f"{package} was edited after Python imported it, so the old code would run. Restart Python."
    )


class CodeHasher:
    """Hashes components, and collects in `package_hashes` the packages that they depend on."""

    def __init__(self, registry: Registry) -> None:
        entries = [entry for by_name in registry.entries.values() for entry in by_name.values()]
        self._entries = {entry.cls: entry for entry in entries}
        self._plugin_files = registry.plugin_files
        self.package_hashes: dict[str, str] = {}

    def hash_component(self, component: Component, include_libraries: bool = True) -> str:
        """Return a hash of the parameters and the code of `component` and its nested components.

        It covers the versions of third-party libraries only if `include_libraries` is true.
        """
        packages = {"matai", *CORE_LIBRARIES}
        referenced_packages: set[str] = set()
        hash_inputs = [_hash_spec(component, referenced_packages)]
        for part in component.iter_components():
            packages.update(part.list_lazy_dependencies())
            cls = type(part)
            entry = self._entries.get(cls)
            source = entry.source if entry else ""
            package = cls.__module__.partition(".")[0]
            if entry and entry.is_bundled:
                packages.add(package)
            elif source in self._plugin_files:
                hash_inputs.append(self._plugin_files[source])
                packages |= _find_transitive_imports(_parse_imports(self._plugin_files[source]))
            elif ":" in source:
                packages |= _find_transitive_imports([package], [package])
                hash_inputs.append(_get_verified_source_hash(package))
            else:
                hash_inputs.append(_hash_live_object(cls, part.name, referenced_packages))
        if any(package.startswith("matai_file_") for package in referenced_packages):
            hash_inputs += self._plugin_files.values()
            referenced_packages.update(*map(_parse_imports, self._plugin_files.values()))
        packages |= _find_transitive_imports(referenced_packages)
        for package in packages - set(self.package_hashes):
            self.package_hashes[package] = compute_package_hash(package)
        if not include_libraries:
            packages = {
                name
                for name in packages
                if _is_matai_package(name) or not get_library_version(name)
            }
        return compute_fingerprint(
            sorted((name, self.package_hashes[name]) for name in packages), sorted(set(hash_inputs))
        )


def _get_verified_source_hash(package: str) -> str:
    if hash_package_source.__wrapped__(package) != hash_package_source(package):
        raise _make_stale_module_error(package)
    return hash_package_source(package)


def _find_transitive_imports(packages: Iterable[str], plugins: Iterable[str] = ()) -> set[str]:
    """Return `packages`, and all that the local packages and `plugins` among them import."""
    visited = set()
    pending = list(packages)
    while pending:
        package = pending.pop()
        if (
            package in visited
            or package in ("matai", "__main__")
            or package.startswith("matai_file_")
        ):
            continue
        visited.add(package)
        if package in plugins or _is_matai_package(package) or get_library_version(package) is None:
            for file in _list_package_files(package):
                if file.suffix == ".py":
                    pending += _parse_imports(file.read_text(errors="replace"))
    return visited


def _hash_live_object(value: object, name: str, packages: set[str]) -> str:
    from matai.experiment.pickling import hash_object

    try:
        return hash_object(value, packages)
    except Exception as error:
        log_warning(
            f"{name} cannot be fingerprinted ({format_error(error)}), "
            "so its results are not reused."
        )
        return secrets.token_hex(16)


def _hash_spec(component: Component, packages: set[str]) -> str:
    """Hash the spec as JSON or, if a parameter such as a function prevents that, by pickling."""
    try:
        return compute_fingerprint(component.spec)
    except TypeError, ValueError:
        return _hash_live_object(component.spec, component.name, packages)
