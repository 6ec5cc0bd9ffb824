"""A worker process: it reads batches from standard input and writes results to standard output."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import time
from enum import Enum, auto
from logging import LogRecord
from typing import IO, Any, NamedTuple

from matai.base.errors import format_error
from matai.base.parallel import use_fit_threads
from matai.base.timing import pause_listeners
from matai.base.user_warnings import logger
from matai.components.learner import Learner
from matai.data.dataset import Dataset
from matai.experiment.batches import FitResult
from matai.experiment.code_hash import compute_package_hash
from matai.experiment.fitting import Batch, BatchRunner
from matai.registry import Registry, load_plugin_source

PR_SET_PDEATHSIG = 1
SEND_INTERVAL_SECONDS = 0.2


class TimerSignal(Enum):
    """Tells the parent whether the time from now on counts towards the fit's timeout."""

    RESUME = auto()
    PAUSE = auto()


class WorkerWarning(NamedTuple):
    """A warning for the parent to log."""

    text: str


class WorkerReady:
    """The worker has finished importing."""


class BatchResults(NamedTuple):
    """Some results of the current batch. `is_last` ends it."""

    results: list[FitResult]
    is_last: bool


class LoadFailure(NamedTuple):
    """The worker cannot run the batch, for the reason `message`, and exits."""

    message: str


def send_message(stream: IO[bytes], message: object) -> None:
    """Pickle `message` to `stream`, and flush it."""
    pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def _send_response(stream: IO[bytes], message: object) -> None:
    """Exit silently on a closed pipe: a killed parent's pipes close before its death signal."""
    try:
        send_message(stream, message)
    except OSError:
        os._exit(0)


def _read_request(stream: IO[bytes]) -> Any:
    try:
        return pickle.load(stream)
    except EOFError, OSError, pickle.UnpicklingError:
        os._exit(0)


def find_changed_packages(package_hashes: dict[str, str]) -> list[str]:
    """Return the names of the packages whose hash here differs from that in `package_hashes`."""
    return sorted(
        name
        for name, expected_hash in package_hashes.items()
        if compute_package_hash(name) != expected_hash
    )


def load_plugin_files(plugin_files: dict[str, str]) -> None:
    """Execute `plugin_files`, source text by path, so that their classes can be unpickled."""
    for path, source in plugin_files.items():
        load_plugin_source(Registry(), path, source)


def serve(parent_pid: int) -> None:
    """Run the batches that the process `parent_pid` sends, until it closes standard input."""
    if sys.platform == "linux":
        # Elsewhere a worker ends when it next finds its input closed.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent_pid:
            return
    # A learner that prints or prompts must not corrupt the message streams.
    requests = os.fdopen(os.dup(0), "rb")
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def forward_pause(is_paused: bool) -> None:
        _send_response(responses, TimerSignal.PAUSE if is_paused else TimerSignal.RESUME)

    def forward_warning(record: LogRecord) -> bool:
        _send_response(responses, WorkerWarning(record.getMessage()))
        return False

    pause_listeners.append(forward_pause)
    logger.addFilter(forward_warning)
    # Importing numba and SciPy makes many objects and little garbage.
    gc.set_threshold(100_000, 20, 20)
    plugin_files, package_hashes, loads_engine = _read_request(requests)
    load_failure = _initialize(plugin_files, package_hashes, loads_engine)
    _send_response(responses, WorkerReady())
    learners: dict[str, Learner] = {}
    datasets: dict[str, Dataset] = {}
    runner = BatchRunner(learners, datasets)
    while True:
        batch, pickled_learners, pickled_datasets = _read_request(requests)
        try:
            if not load_failure:
                learners |= {name: pickle.loads(value) for name, value in pickled_learners.items()}
                datasets |= {name: pickle.loads(value) for name, value in pickled_datasets.items()}
        except Exception as error:
            load_failure = _make_load_failure(error)
        if load_failure:
            _send_response(responses, load_failure)
            return
        _run_and_send(batch, runner, responses)


def _make_load_failure(error: Exception) -> LoadFailure:
    return LoadFailure(f"A worker cannot load the learner. {format_error(error)}")


def _initialize(
    plugin_files: dict[str, str], package_hashes: dict[str, str], loads_engine: bool
) -> LoadFailure | None:
    try:
        load_plugin_files(plugin_files)
        if changed := find_changed_packages(package_hashes):
            names = ", ".join(changed)
            return LoadFailure(f"The code of {names} changed during the run. Run again.")
        if loads_engine:
            import matai.trees.grower  # noqa: F401
    except Exception as error:
        return _make_load_failure(error)
    return None


def _run_and_send(batch: Batch, runner: BatchRunner, responses: IO[bytes]) -> None:
    results: list[FitResult] = []
    send_time = time.monotonic()

    def handle_result(result: FitResult) -> None:
        nonlocal send_time
        results.append(result)
        if len(batch) > 1 and time.monotonic() - send_time > SEND_INTERVAL_SECONDS:
            _send_response(responses, BatchResults(results, is_last=False))
            results.clear()
            send_time = time.monotonic()

    _send_response(responses, TimerSignal.RESUME)
    with use_fit_threads(1):
        runner.run(batch, handle_result)
    _send_response(responses, BatchResults(results, is_last=True))
