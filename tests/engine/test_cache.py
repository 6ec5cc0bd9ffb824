"""The disk cache of compiled kernels."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from matai.kernels import kernel
from toy.constants import ANSWER

@kernel
def add_answer(offset: int) -> int:
    return ANSWER + offset
"""


@pytest.fixture
def run_kernel(tmp_path):
    """A function that runs a kernel in a subprocess, and returns its output and whether it
    compiled.
    """
    package = tmp_path / "toy"
    package.mkdir()
    (package / "__init__.py").write_text(KERNEL)

    def run_subprocess(answer, **environment):
        (package / "constants.py").write_text(f"ANSWER = {answer}")
        process = subprocess.run(
            [sys.executable, "-B", "-c", "import toy; print(toy.add_answer(1))"],
            cwd=tmp_path,
            env=os.environ | {"MATAI_CACHE_DIR": str(tmp_path / "cache")} | environment,
            capture_output=True,
            text=True,
        )
        return process.stdout.strip(), "Compiling" in process.stderr

    return run_subprocess


def test_kernel_is_cached_until_a_source_file_changes(run_kernel, tmp_path):
    assert run_kernel(1) == ("2", True)
    assert run_kernel(1) == ("2", False)
    assert run_kernel(5) == ("6", True)
    file_names = sorted(path.name for path in (tmp_path / "toy").iterdir())
    assert file_names == ["__init__.py", "constants.py"]
    assert len(list((tmp_path / "cache").glob("*/toy-*"))) == 1


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_corrupt_cache_file_is_recompiled(run_kernel, tmp_path, suffix):
    run_kernel(1)
    (path,) = (tmp_path / "cache").rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:100])
    assert run_kernel(1) == ("2", True)
    assert run_kernel(1) == ("2", False)


def test_kernel_runs_when_cache_directory_is_unwritable(run_kernel, tmp_path):
    (tmp_path / "cache").write_text("This file prevents creation of the cache directory.")
    assert run_kernel(1) == ("2", True)


def test_cache_is_separate_per_cpu_and_removed_when_stale(run_kernel, tmp_path):
    assert run_kernel(1) == ("2", True)
    assert run_kernel(1, NUMBA_CPU_NAME="generic") == ("2", True)
    assert run_kernel(1) == ("2", False)
    for directory in (tmp_path / "cache").iterdir():
        os.utime(directory, (0, 0))
    run_kernel(2)
    assert len(list((tmp_path / "cache").iterdir())) == 1
