"""Hashes of source code, which invalidate results cached by other versions of the code."""

import os
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from matai.base.seeds import compute_fingerprint


def list_python_files(directories: Iterable[str | Path]) -> list[Path]:
    """Return the Python files in and below `directories`, sorted."""
    paths = []
    for directory in directories:
        for parent, subdirectories, names in os.walk(directory):
            subdirectories[:] = (name for name in subdirectories if name != "__pycache__")
            paths += [Path(parent, name) for name in names if name.endswith(".py")]
    return sorted(paths, key=str)


def list_source_files(module_name: str) -> list[Path]:
    """Return every Python file of the top-level package that contains `module_name`."""
    package = sys.modules.get(module_name.partition(".")[0])
    if directories := getattr(package, "__path__", None):
        return list_python_files(directories)
    file = getattr(package, "__file__", None)
    return [Path(file)] if file and Path(file).is_file() else []


@cache
def hash_package_source(package: str) -> str:
    """Return a hash of the source files of the imported `package`."""
    return compute_fingerprint(*(file.read_bytes() for file in list_source_files(package)))


@cache
def hash_core_source(*parts: str) -> str:
    """Return a hash of the source of `parts`, which are paths relative to the `matai` package."""
    root = Path(__file__).parents[1]
    files: list[Path] = []
    for part in parts:
        files += list_python_files([root / part]) or [root / part]
    return compute_fingerprint(*(file.read_bytes() for file in files))
