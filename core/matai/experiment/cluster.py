"""Running fits on a Dask cluster."""

import importlib.util
import pickle
import secrets
import threading
from collections import deque
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle

from matai.base.errors import MataiError, format_error
from matai.base.user_warnings import log_warning
from matai.experiment.batches import FitResult
from matai.experiment.executor import Executor
from matai.experiment.fitting import Batch, RunContext
from matai.experiment.recorder import SAVE_INTERVAL_SECONDS, ResultRecorder
from matai.experiment.scheduling import BatchQueue
from matai.experiment.worker import find_changed_packages, load_plugin_files

try:
    import distributed
except ImportError:
    raise MataiError("--scheduler needs Dask. Install matai's [dask] extra.") from None

CONNECT_TIMEOUT_SECONDS = 10
TASKS_PER_THREAD = 3

_NO_WORKERS_WARNING = (
    "The scheduler has no workers left. Waiting for one: start it with `dask worker`, or press "
    "Ctrl-C. Completed fits are stored."
)
_executor_lock = threading.Lock()


class RunContextPlugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """Sends the datasets and learners once to each worker, including any that joins later."""

    def __init__(self, context: RunContext) -> None:
        self.plugin_files = context.plugin_files
        self.package_hashes = context.package_hashes
        self.pickled_context = cloudpickle.dumps(context)
        self._executor: Executor | None = None

    def get_executor(self) -> Executor:
        """Return this worker's executor, which is created on the first call."""
        with _executor_lock:
            if self._executor is None:
                if changed_packages := find_changed_packages(self.package_hashes):
                    raise MataiError(_format_version_mismatch("A worker", changed_packages))
                load_plugin_files(self.plugin_files)
                self._executor = Executor(pickle.loads(self.pickled_context))
            return self._executor

    def teardown(self, worker: object) -> None:
        if self._executor:
            self._executor.cancel()


def _format_version_mismatch(worker: str, changed_packages: list[str]) -> str:
    return (
        f"{worker} has other code for {', '.join(changed_packages)}, so its results would differ. "
        "Install the same versions on every worker, and restart them."
    )


def _run_batch(plugin_name: str, batch: Batch, isolate: bool) -> list[FitResult]:
    executor = distributed.get_worker().plugins[plugin_name].get_executor()
    results: list[FitResult] = []
    executor.run(batch, results.append, isolate)
    return results


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MataiError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Start one with "
            "`dask scheduler --host 127.0.0.1`, and give the address that it prints."
        ) from None


def _check_workers(client: Any, package_hashes: dict[str, str]) -> None:
    # A lambda is pickled by value, so the scheduler can run it without importing matai.
    if not client.run_on_scheduler(lambda: importlib.util.find_spec("matai") is not None):
        raise MataiError("The Dask scheduler lacks matai. Install it there too, and restart it.")
    if not client.nthreads():
        log_warning(
            "The scheduler has no workers yet. Waiting for one: start it with `dask worker`."
        )
        client.wait_for_workers(1)
    try:
        changed_by_worker = client.run(find_changed_packages, package_hashes)
    except ImportError:
        raise MataiError(_format_version_mismatch("A worker", ["matai"])) from None
    for worker, changed_packages in changed_by_worker.items():
        if changed_packages:
            raise MataiError(_format_version_mismatch(f"The worker {worker}", changed_packages))


class _Attempt(NamedTuple):
    batch: Batch
    # How many times Dask raised `KilledWorker` for these fits.
    kill_count: int = 0


class _RetryQueue:
    """Dask fails every task of a dead worker, so those fits are retried to isolate the cause.

    The first retry runs in subprocesses, where a crash fails only its own fit. If workers still
    die, the second runs one fit at a time, with nothing else on the cluster.
    """

    def __init__(self, batches: BatchQueue) -> None:
        self.batches = batches
        self._retries: deque[_Attempt] = deque()
        self._exclusive_retries: deque[_Attempt] = deque()
        self._isolated_learners: set[str] = set()

    def take_attempt(self, task_count: int, is_cluster_idle: bool) -> _Attempt | None:
        """Return a retry or a new batch for one of `task_count` tasks, if any can start."""
        if self._retries:
            return self._retries.popleft()
        if batch := self.batches.take_batch(task_count):
            return _Attempt(batch)
        if self._exclusive_retries and is_cluster_idle:
            return self._exclusive_retries.popleft()
        return None

    def needs_isolation(self, batch: Batch) -> bool:
        """Return whether a learner of `batch` was running on a worker that died."""
        return any(cell.learner in self._isolated_learners for cell in batch.cells)

    def handle_killed_attempt(self, attempt: _Attempt) -> list[FitResult]:
        """Queue a retry, or return the failures if the batch ran alone."""
        batch = attempt.batch
        self._isolated_learners.update(cell.learner for cell in batch.cells)
        if attempt.kill_count == 0:
            self._retries.append(_Attempt(batch, 1))
        elif attempt.kill_count == 1:
            self._exclusive_retries.extend(_Attempt(fit, 2) for fit in batch.iter_single_fits())
        else:
            return batch.make_failures("The fit crashed its Dask worker on every retry.")
        return []


def run_on_cluster(
    batches: BatchQueue,
    context: RunContext,
    address: str,
    recorder: ResultRecorder,
) -> None:
    """Run `batches` in `context` on the Dask scheduler at `address`.

    `recorder` gets each finished batch, on this thread.
    """
    with _connect(address) as client:
        plugin_name = f"matai-{secrets.token_hex(8)}"
        queue = _RetryQueue(batches)
        running: dict[Any, _Attempt] = {}
        task_finished = threading.Event()
        thread_count = 1
        try:
            _check_workers(client, context.package_hashes)
            client.register_plugin(RunContextPlugin(context), name=plugin_name)
            while True:
                had_workers = bool(thread_count)
                thread_count = sum(client.nthreads().values())
                if had_workers and not thread_count:
                    log_warning(_NO_WORKERS_WARNING)
                max_task_count = TASKS_PER_THREAD * max(1, thread_count)
                while len(running) < max_task_count:
                    attempt = queue.take_attempt(max_task_count, is_cluster_idle=not running)
                    if attempt is None:
                        break
                    isolate = queue.needs_isolation(attempt.batch)
                    future = client.submit(
                        _run_batch, plugin_name, attempt.batch, isolate, pure=False
                    )
                    future.add_done_callback(lambda _: task_finished.set())
                    running[future] = attempt
                if not running:
                    return
                task_finished.wait(SAVE_INTERVAL_SECONDS)
                task_finished.clear()
                for future in [future for future in running if future.done()]:
                    recorder.save(_collect_results(future, running.pop(future), queue))
                recorder.score_completed_cells()
        except (OSError, CancelledError) as error:
            raise MataiError(
                f"Lost the Dask cluster ({format_error(error)}). Completed fits are stored: "
                "run again."
            ) from None
        finally:
            with suppress(Exception):
                client.unregister_worker_plugin(plugin_name)


def _collect_results(future: Any, attempt: _Attempt, queue: _RetryQueue) -> list[FitResult]:
    try:
        results: list[FitResult] = future.result()
    except distributed.KilledWorker:
        return queue.handle_killed_attempt(attempt)
    queue.batches.record_results(attempt.batch, results)
    return results
