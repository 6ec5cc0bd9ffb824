"""The disk cache of compiled kernels. A corrupt or unwritable cache falls back to compilation.

The layout is ROOT / hash of installation and CPU / package and hash of its sources / kernel.
"""

import os
import re
import shutil
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import numba
import platformdirs

from matai.base.seeds import compute_fingerprint
from matai.base.source_hash import hash_core_source, hash_package_source
from matai.jit.pointers import IS_CHECKED

# The parts of the core whose code or constants can be compiled into a kernel.
KERNEL_SOURCES = ("base/arrays.py", "jit", "linear/kernels", "neighbours", "trees")
MAX_UNUSED_SECONDS = 30 * 24 * 3600

_HASH_PATTERN = re.compile(r"[0-9a-f]{16}")


def _get_cpu_signature() -> list[str]:
    cpu_settings = [numba.config.CPU_NAME or "", numba.config.CPU_FEATURES or ""]
    with suppress(RuntimeError):
        cpu_settings.append(llvm.get_host_cpu_features().flatten())
    return [*cpu_settings, llvm.get_host_cpu_name()]


@cache
def get_cache_directory(package: str) -> Path | None:
    """Return the cache directory for the kernels of `package`, or None if it is not writable.

    Its name is a hash of everything that the kernels can depend on. Creating it removes the
    package's outdated directories, and the caches of installations unused for `MAX_UNUSED_SECONDS`.
    """
    root = Path(os.environ.get("MATAI_CACHE_DIR") or platformdirs.user_cache_dir("matai"))
    installation_directory = (
        root / compute_fingerprint(__file__, sys.prefix, _get_cpu_signature(), IS_CHECKED)[:16]
    )
    source_hashes = (
        hash_core_source(*KERNEL_SOURCES),
        "" if package == "matai" else hash_package_source(package),
    )
    fingerprint = compute_fingerprint(*source_hashes, numba.__version__, sys.version)[:16]
    directory = installation_directory / f"{package}-{fingerprint}"
    with suppress(OSError):
        if not directory.is_dir():
            directory.mkdir(parents=True, exist_ok=True)
            outdated = [
                path for path in installation_directory.glob(f"{package}-*") if path != directory
            ]
            for obsolete_directory in (*outdated, *filter(_is_stale, root.iterdir())):
                shutil.rmtree(obsolete_directory, ignore_errors=True)
        installation_directory.touch()
    return directory if os.access(directory, os.W_OK) else None


def _is_stale(directory: Path) -> bool:
    is_kernel_cache = _HASH_PATTERN.fullmatch(directory.name) and any(directory.rglob("*.nbi"))
    return bool(is_kernel_cache) and time.time() - directory.stat().st_mtime > MAX_UNUSED_SECONDS


def _get_checksum_path(directory: Path) -> Path:
    files = sorted(directory.rglob("*.nb[ic]"))
    return (
        directory / f"{compute_fingerprint(*(file.read_bytes() for file in files))[:16]}.checksum"
    )


def has_checksum(directory: Path) -> bool:
    """Return whether `directory` has a checksum file, which marks a finished compilation."""
    return any(directory.glob("*.checksum"))


def verify_or_remove(directory: Path) -> bool:
    """Return whether the files in `directory` match their checksum. If not, remove `directory`."""
    with suppress(OSError):
        if _get_checksum_path(directory).exists():
            return True
    shutil.rmtree(directory, ignore_errors=True)
    return False


def write_checksum(directory: Path) -> None:
    """Record the checksum of the files in `directory`, as the name of an empty file."""
    with suppress(OSError):
        _get_checksum_path(directory).touch()
