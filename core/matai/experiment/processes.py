"""Running fits in a supervised process, where a crash or a timeout costs only that fit."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from matai.base.cancel import stop_if_cancelled
from matai.base.errors import format_error
from matai.base.user_warnings import log_warning
from matai.experiment.batches import FitResult
from matai.experiment.fitting import Batch, ResultHandler, RunContext
from matai.experiment.worker import (
    BatchResults,
    LoadFailure,
    TimerSignal,
    WorkerReady,
    WorkerWarning,
    send_message,
)

# The parent's import path goes first, so that the worker finds the same code.
_BOOTSTRAP_CODE = (
    "import sys; parent, *sys.path[:] = sys.argv[1:]; "
    "from matai.experiment.worker import serve; serve(int(parent))"
)
_SINGLE_THREAD_ENV = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
_PIPE_ERRORS = EOFError, OSError, pickle.UnpicklingError


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            if process.poll() is None:
                subprocess.run(
                    ["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True
                )
        else:
            # A worker leads its own process group, whose other members may outlive it.
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()


class WorkerUnavailableError(Exception):
    """The batch cannot be loaded in a worker process. None of its fits has run."""


class WorkerProcess:
    """A subprocess that runs one thread's batches. It starts on demand, and restarts if it dies."""

    def __init__(self, context: RunContext, seen_warnings: set[str]) -> None:
        self._context = context
        self._seen_warnings = seen_warnings
        self._process: subprocess.Popen[bytes] | None = None
        self._ready_process: subprocess.Popen[bytes] | None = None
        self._startup_thread: threading.Thread | None = None
        self._sent_learners: set[str] = set()
        self._sent_datasets: set[str] = set()
        self._timed_out = False

    def start(self) -> None:
        """Start the process if it is not running, without waiting for its imports."""
        if self._process:
            return
        self._sent_learners = set()
        self._sent_datasets = set()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP_CODE, str(os.getpid()), *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_SINGLE_THREAD_ENV | dict(os.environ),
            start_new_session=True,
        )
        self._startup_thread = threading.Thread(
            target=self._initialize, args=[self._process], daemon=True
        )
        self._startup_thread.start()

    def _initialize(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None
        context = self._context
        loads_engine = any(map(context.releases_gil, context.learners))
        # If the process dies, its first batch reports that.
        with suppress(ValueError, *_PIPE_ERRORS):
            send_message(
                process.stdin, (context.plugin_files, context.package_hashes, loads_engine)
            )
            while not isinstance(self._receive(process), WorkerReady):
                pass
            self._ready_process = process

    def is_ready(self) -> bool:
        """Return whether the process could begin a batch at once."""
        return self._process is not None and self._process is self._ready_process

    def kill(self) -> None:
        """Kill the process and its children. Any thread may call this."""
        if process := self._process:
            _kill_with_children(process)

    def close(self) -> int | None:
        """Kill the process and return its exit status, or None if it was not started."""
        process = self._process
        self._process = None
        if process is None:
            return None
        with suppress(OSError), process:
            _kill_with_children(process)
        return process.returncode

    def run(self, batch: Batch, handle_result: ResultHandler) -> None:
        """Call `handle_result` for each fit of `batch`. A crash or a timeout is a failed result.

        Raises `WorkerUnavailableError` if the batch's learners cannot be loaded in the process.
        """
        completed = set()

        def record_result(result: FitResult) -> None:
            completed.add((result.cell, result.fold))
            handle_result(result)

        is_single_fit = len(batch) == 1
        # A timeout applies to each fit, so each is then sent alone.
        if is_single_fit or self._context.timeout is None:
            error_message = self._try_batch(batch, record_result)
            if error_message is None:
                return
            if is_single_fit:
                handle_result(batch.make_failures(error_message)[0])
                return
        # After a crash, this finds the fits that cause it.
        for fit in batch.iter_single_fits():
            if (fit.cells[0].key, fit.folds[0].fold_id) in completed:
                continue
            try:
                self.run(fit, handle_result)
            except WorkerUnavailableError as error:
                handle_result(fit.make_failures(str(error))[0])

    def _try_batch(self, batch: Batch, handle_result: ResultHandler) -> str | None:
        """Run `batch`, and return why the process ended during it, if it did."""
        stop_if_cancelled()
        self.start()
        labels = {cell.learner for cell in batch.cells} - self._sent_learners
        dataset_names = {batch.dataset} - self._sent_datasets
        request = (
            batch,
            _pickle_values(self._context.learners, labels),
            _pickle_values(self._context.datasets, dataset_names),
        )
        self._timed_out = False
        try:
            self._send_and_wait(request, handle_result)
        except _PIPE_ERRORS:
            with suppress(subprocess.TimeoutExpired):
                if self._process:
                    self._process.wait(1)
            exit_status = self.close()
            stop_if_cancelled()
            if self._timed_out:
                return f"The fit exceeded the timeout of {self._context.timeout:g} s."
            reason = (
                signal.strsignal(-exit_status)
                if exit_status and exit_status < 0
                else f"exit status {exit_status}"
            )
            return f"The fit crashed its worker process ({reason})."
        self._sent_learners |= labels
        self._sent_datasets |= dataset_names
        if self._timed_out:
            self.close()
        return None

    def _receive(self, process: subprocess.Popen[bytes]) -> object:
        """Return the next message from `process`, after logging any warnings before it."""
        assert process.stdout is not None
        while isinstance(message := pickle.load(process.stdout), WorkerWarning):
            log_warning(message.text, self._seen_warnings)
        return message

    def _send_and_wait(self, request: object, handle_result: ResultHandler) -> None:
        process = self._process
        assert process is not None
        assert process.stdin is not None
        assert self._startup_thread is not None
        self._startup_thread.join()
        send_message(process.stdin, request)
        remaining_seconds = self._context.timeout
        timer = None
        resume_time = 0.0
        try:
            while True:
                message = self._receive(process)
                if isinstance(message, LoadFailure):
                    self.close()
                    raise WorkerUnavailableError(message.message)
                if isinstance(message, BatchResults):
                    for result in message.results:
                        handle_result(result)
                    if message.is_last:
                        return
                elif remaining_seconds is None:
                    continue
                elif message is TimerSignal.RESUME and timer is None:
                    timer = threading.Timer(remaining_seconds, self._handle_timeout)
                    resume_time = time.monotonic()
                    timer.daemon = True
                    timer.start()
                elif message is TimerSignal.PAUSE and timer:
                    timer.cancel()
                    timer = None
                    remaining_seconds -= time.monotonic() - resume_time
        finally:
            if timer:
                timer.cancel()

    def _handle_timeout(self) -> None:
        self._timed_out = True
        self.kill()


def _pickle_values(values: Mapping[str, object], names: set[str]) -> dict[str, bytes]:
    import cloudpickle

    try:
        return {name: cloudpickle.dumps(values[name]) for name in names}
    except Exception as error:
        message = f"The learner cannot be sent to a worker process. {format_error(error)}"
        raise WorkerUnavailableError(message) from None
