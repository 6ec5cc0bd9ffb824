"""Running a batch on the calling thread, or in that thread's worker process."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from matai.base.cancel import stop_if_cancelled
from matai.base.context import ContextScope, FitContext
from matai.data.dataset import Dataset
from matai.experiment.fitting import Batch, BatchRunner, ResultHandler, RunContext

if TYPE_CHECKING:
    from matai.experiment.processes import WorkerProcess

# A fit to more feature values is mostly in kernels, and a process would need a copy of the data.
MAX_OFFLOADED_VALUES = 2_000_000


def is_worth_copying(data: Dataset) -> bool:
    """Return whether fits to `data` are short enough to gain from a process."""
    return len(data) * len(data.attributes) <= MAX_OFFLOADED_VALUES


@dataclass
class _ThreadState:
    batch_runner: BatchRunner
    worker: WorkerProcess | None = None


class Executor:
    """Runs the batches of `context`, for any number of threads.

    A process is required if there is a timeout, or if a learner of the batch holds the GIL. A
    thread that has called `start_worker` also uses its process for other batches on small data.
    """

    def __init__(self, context: RunContext, threads_per_fit: int = 1) -> None:
        self._context = context
        self._states: dict[int, _ThreadState] = {}
        self._fit_context = FitContext(np.zeros(1, np.int32), threading.local(), threads_per_fit)
        # The warnings that are already logged, so that no worker process repeats them.
        self.seen_warnings: set[str] = set()
        # A process would compile a new learner's kernels a second time, so a thread goes first.
        self._warmed_up_learners: set[str] = set()
        self._unsendable_learners: set[str] = set()
        # By the keys of a batch's cells.
        self._load_errors: dict[tuple[str, ...], str] = {}

    @cached_property
    def threaded_learners(self) -> frozenset[str]:
        """The labels of the learners that may run on a thread."""
        context = self._context
        if context.timeout is not None:
            return frozenset()
        return frozenset(filter(context.releases_gil, context.learners))

    def _get_state(self) -> _ThreadState:
        if threading.get_ident() not in self._states:
            batch_runner = BatchRunner(self._context.learners, self._context.datasets)
            self._states[threading.get_ident()] = _ThreadState(batch_runner)
        return self._states[threading.get_ident()]

    def start_worker(self) -> WorkerProcess:
        """Return the calling thread's worker process, which is started if it is new."""
        from matai.experiment.processes import WorkerProcess

        state = self._get_state()
        if state.worker is None:
            state.worker = WorkerProcess(self._context, self.seen_warnings)
            state.worker.start()
        return state.worker

    def can_offload(self, batch: Batch) -> bool:
        """Return whether `batch` may run on a thread, but could gain from a process."""
        labels = {cell.learner for cell in batch.cells}
        return (
            labels <= self._warmed_up_learners
            and labels.isdisjoint(self._unsendable_learners)
            and is_worth_copying(self._context.datasets[batch.dataset])
        )

    def run(self, batch: Batch, handle_result: ResultHandler, isolate: bool = False) -> None:
        """Call `handle_result` for each fit of `batch`. With `isolate`, always use a process."""
        with ContextScope(self._fit_context):
            self._dispatch(batch, handle_result, isolate)

    def _dispatch(self, batch: Batch, handle_result: ResultHandler, isolate: bool) -> None:
        stop_if_cancelled()
        labels = {cell.learner for cell in batch.cells}
        if isolate or not labels <= self.threaded_learners:
            self._run_isolated(batch, handle_result)
            return
        state = self._get_state()
        if state.worker and state.worker.is_ready() and self.can_offload(batch):
            if self._try_worker(state.worker, batch, handle_result) is None:
                return
            self._unsendable_learners |= labels
            state.worker.start()
        state.batch_runner.run(batch, handle_result)
        self._warmed_up_learners |= labels

    def _try_worker(
        self, worker: WorkerProcess, batch: Batch, handle_result: ResultHandler
    ) -> str | None:
        """Run `batch` in `worker`, or return why it cannot be loaded there."""
        from matai.experiment.processes import WorkerUnavailableError

        try:
            worker.run(batch, handle_result)
        except WorkerUnavailableError as error:
            return str(error)
        return None

    def _run_isolated(self, batch: Batch, handle_result: ResultHandler) -> None:
        key = tuple(cell.key for cell in batch.cells)
        message = self._load_errors.get(key)
        message = message or self._try_worker(self.start_worker(), batch, handle_result)
        if message is None:
            return
        self._load_errors[key] = message
        if len(batch.cells) == 1:
            for failure in batch.make_failures(message):
                handle_result(failure)
            return
        # The other learners of the batch may be loadable.
        for fit in batch.iter_single_fits():
            self._run_isolated(fit, handle_result)

    def release_thread(self) -> None:
        """Free the calling thread's caches, and terminate its worker process."""
        state = self._states.pop(threading.get_ident(), None)
        if state and state.worker:
            state.worker.close()

    def cancel(self) -> None:
        """Cancel the fits on threads, and kill every worker process."""
        self._fit_context.cancel_flag[0] = 1
        for state in list(self._states.values()):
            if state.worker:
                state.worker.kill()
