"""Running fits on this machine's cores."""

import sys
import threading
import time
from collections import deque
from contextlib import suppress
from logging import LogRecord

from matai.base.timing import get_active_seconds
from matai.base.user_warnings import logger
from matai.experiment.batches import FitResult
from matai.experiment.executor import Executor, is_worth_copying
from matai.experiment.fitting import Batch, RunContext
from matai.experiment.recorder import SAVE_INTERVAL_SECONDS, ResultRecorder
from matai.experiment.scheduling import BatchQueue

MAX_UNSAVED_RESULTS = 20_000
# A worker process needs about this long to import the engine.
WORKER_STARTUP_SECONDS = 0.6
# A thread's waiting time is judged after this long.
MIN_OBSERVED_SECONDS = 0.05
# With this many fits, workers start while the main process is importing the engine.
MIN_EARLY_START_FITS = 1000


class GilMonitor:
    """Predicts from one thread's batches whether a worker process would save it time."""

    def __init__(self, queue: BatchQueue) -> None:
        self._queue = queue
        self._elapsed_seconds = 0.0
        self._waiting_seconds = 0.0

    def record_batch(self, elapsed_seconds: float, processor_seconds: float) -> None:
        """Record a batch on this thread. For the rest of `elapsed_seconds`, it was waiting."""
        self._elapsed_seconds += elapsed_seconds
        self._waiting_seconds += max(0, elapsed_seconds - processor_seconds)

    def needs_worker(self) -> bool:
        """Return whether the waiting in the rest of the run would exceed a worker's start-up."""
        if self._elapsed_seconds < MIN_OBSERVED_SECONDS:
            return False
        remaining_count = self._queue.remaining_count
        remaining_ratio = remaining_count / (self._queue.fit_count - remaining_count)
        return self._waiting_seconds * remaining_ratio > WORKER_STARTUP_SECONDS


class _LocalRun:
    """Threads that run the batches of `queue`, and their results until they are saved."""

    def __init__(self, queue: BatchQueue, context: RunContext, core_count: int) -> None:
        self._queue = queue
        self.thread_count = min(core_count, queue.fit_count)
        self.executor = Executor(context, core_count // self.thread_count)
        self._starts_workers_early = (
            queue.fit_count >= MIN_EARLY_START_FITS
            and "numba" not in sys.modules
            and any(map(is_worth_copying, context.datasets.values()))
        )
        self._unsaved_results: deque[FitResult] = deque()
        self._results_saved = threading.Event()
        self.engine_imported = threading.Event()
        # One entry for each thread that has exited: its exception, or None.
        self.thread_errors: list[BaseException | None] = []
        self.thread_exited = threading.Event()

    def run_thread(self, thread_index: int) -> None:
        thread_error = None
        # One of two threads can have the GIL to itself. With more, it would delay their messages.
        may_offload = thread_index > 0 or self.thread_count > 2
        monitor = GilMonitor(self._queue)
        try:
            if may_offload and self._starts_workers_early:
                self._start_optional_worker()
            self.engine_imported.wait()
            while batch := self._queue.take_batch(self.thread_count):
                start_seconds = get_active_seconds()
                start_processor_seconds = time.thread_time()
                self._run_batch(batch)
                if may_offload and self.executor.can_offload(batch):
                    monitor.record_batch(
                        get_active_seconds() - start_seconds,
                        time.thread_time() - start_processor_seconds,
                    )
                    if monitor.needs_worker():
                        self._start_optional_worker()
        except BaseException as error:
            thread_error = error
        with suppress(OSError):
            self.executor.release_thread()
        self.thread_errors.append(thread_error)
        self.thread_exited.set()

    def _start_optional_worker(self) -> None:
        # Without the process, the thread does the work itself.
        with suppress(OSError):
            self.executor.start_worker()

    def _run_batch(self, batch: Batch) -> None:
        results = []

        def handle_result(result: FitResult) -> None:
            results.append(result)
            self._unsaved_results.append(result)

        self.executor.run(batch, handle_result)
        self._queue.record_results(batch, results)
        if len(self._unsaved_results) >= MAX_UNSAVED_RESULTS:
            self._results_saved.clear()
            self._results_saved.wait(10 * SAVE_INTERVAL_SECONDS)

    def flush_results(self, recorder: ResultRecorder) -> None:
        # Results leave the queue only once they are stored, so an interruption loses none.
        results = list(self._unsaved_results.copy())
        if results:
            recorder.save(results)
        for _ in results:
            self._unsaved_results.popleft()
        self._results_saved.set()

    def record_warning(self, record: LogRecord) -> bool:
        self.executor.seen_warnings.add(record.getMessage())
        return True


def run_locally(
    queue: BatchQueue, context: RunContext, core_count: int, recorder: ResultRecorder
) -> None:
    """Run the batches of `queue` in `context` on `core_count` cores.

    `recorder` gets the finished fits on this thread, even after an interrupt.
    """
    run = _LocalRun(queue, context, core_count)
    threads = [
        threading.Thread(target=run.run_thread, args=[index], daemon=True)
        for index in range(run.thread_count)
    ]
    logger.addFilter(run.record_warning)
    try:
        for thread in threads:
            thread.start()
        if run.executor.threaded_learners:
            # Importing the engine now keeps it out of the first fit's time.
            import matai.trees.grower  # noqa: F401
        run.engine_imported.set()
        while len(run.thread_errors) < len(threads) and not any(run.thread_errors):
            run.thread_exited.wait(SAVE_INTERVAL_SECONDS)
            run.thread_exited.clear()
            run.flush_results(recorder)
            recorder.score_completed_cells()
    finally:
        run.executor.cancel()
        run.engine_imported.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(SAVE_INTERVAL_SECONDS / len(threads))
        logger.removeFilter(run.record_warning)
        run.flush_results(recorder)
    if thread_error := next(filter(None, run.thread_errors), None):
        raise thread_error
