"""CPU counts, native thread limits, and parallelism within one fit."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from matai.base.cancel import open_cancel_scope
from matai.base.context import ContextScope, get_fit_context, override_context
from matai.base.errors import MataiError

# For cgroup versions 2 and 1.
CPU_QUOTA_FILES = Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")
THREAD_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "blas",
    "MKL_NUM_THREADS": "blas",
    "OMP_NUM_THREADS": "openmp",
}


def resolve_job_count(jobs: int | None) -> int:
    """Return `jobs`, or the number of usable CPUs if it is None."""
    if jobs is not None and jobs < 1:
        raise MataiError("`jobs` must be 1 or more. Leave it out to use every core.")
    return jobs or count_usable_cpus()


def _has_cpu_quota() -> bool:
    for path in CPU_QUOTA_FILES:
        with suppress(OSError):
            return not path.read_text("ascii").startswith(("max", "-1"))
    return False


def count_usable_cpus() -> int:
    """Return the minimum of PYTHON_CPU_COUNT (or else the affinity mask) and the cgroup quota."""
    cpu_count = os.process_cpu_count() or 1
    # Importing joblib would add a sixth to start-up, so it is imported only under a quota.
    if cpu_count > 1 and _has_cpu_quota():
        import joblib

        cpu_count = min(cpu_count, int(joblib.cpu_count()))
    return cpu_count


@lru_cache(1)
def _find_native_libraries(module_count: int) -> list[Any]:
    """Return the thread pools' controllers. The scan is repeated only after an import."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().lib_controllers)


@contextmanager
def _apply_thread_limits(openmp_threads: int) -> Iterator[None]:
    limits = {"blas": 1, "openmp": openmp_threads}
    original_counts = {}
    for library in _find_native_libraries(len(sys.modules)):
        original_counts[library.filepath] = library.num_threads
        library.set_num_threads(min(library.num_threads or 1, limits.get(library.user_api, 1)))
    # A library that is loaded during a fit takes its limit from the environment.
    variables = {name: api for name, api in THREAD_VARIABLES.items() if name not in os.environ}
    os.environ.update({name: str(limits[api]) for name, api in variables.items()})
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        for library in _find_native_libraries(len(sys.modules)):
            if library.filepath in original_counts:
                library.set_num_threads(original_counts[library.filepath] or 1)
            elif {"OMP_NUM_THREADS", f"{library.internal_api.upper()}_NUM_THREADS"}.isdisjoint(
                os.environ
            ):
                library.set_num_threads(count_usable_cpus())


class _NativeThreadLimit:
    """The limits are process-wide, so the first block sets them and the last restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_count = 0
        self._stack = ExitStack()

    @contextmanager
    def __call__(self, openmp_threads: int = 1) -> Iterator[None]:
        """Limit BLAS to one thread, so that results do not depend on `jobs`, and OpenMP too."""
        with self._lock:
            if not self._active_count:
                self._stack.enter_context(_apply_thread_limits(openmp_threads))
            self._active_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._active_count -= 1
                if not self._active_count:
                    self._stack.close()


limit_native_threads = _NativeThreadLimit()


@cache
def _count_default_threads() -> int:
    # joblib, and so scikit-learn's `n_jobs`, sets this variable in its worker processes.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(count_usable_cpus(), int(limit) if limit.isdecimal() and int(limit) else sys.maxsize)


def get_fit_thread_count() -> int:
    """Return the number of threads that the current fit or prediction may use."""
    return get_fit_context().thread_count or _count_default_threads()


def use_fit_threads(threads: int) -> ContextScope:
    """Return a scope in which fits may use `threads` threads."""
    return override_context(thread_count=threads)


def side_by_side[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return `work(item)` for each of `items`, in order, on the threads that this fit may use.

    Call it inside `train`. The thread count is often 1.
    """
    thread_count = min(get_fit_thread_count(), len(items))
    if thread_count <= 1:
        return [*map(work, items)]
    with (
        ThreadPoolExecutor(thread_count) as pool,
        open_cancel_scope() as cancel,
        use_fit_threads(get_fit_thread_count() // thread_count),
    ):
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        try:
            return [future.result() for future in futures]
        except BaseException:
            # Otherwise Ctrl-C would wait for every future.
            cancel()
            raise
