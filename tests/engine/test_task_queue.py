"""Parallel loops inside kernels."""

import threading

import numpy as np
import pytest

from matai.base.arrays import Longs
from matai.base.errors import KernelError
from matai.jit import Struct, kernel, tasks
from matai.kernels import TaskQueue, open_task_queue, run_tasks


class Counters(Struct):
    values: Longs


@kernel
def increment_counter(counters: Counters, index: int) -> int:
    counters.values[index] += 1
    return 0


@kernel
def run_growing_loops(queue: TaskQueue, task_address: int, state_address: int, count: int) -> None:
    for task_count in range(count + 1):
        run_tasks(queue, task_address, state_address, task_count)


@pytest.mark.parametrize("thread_count", [1, 2, 5])
def test_each_task_runs_once_per_loop(thread_count):
    counters = Counters(values=np.zeros(1000, np.int64))
    initial_thread_count = threading.active_count()
    with open_task_queue(thread_count) as queue:
        run_growing_loops(queue, increment_counter.address, counters.address, 1000)
    assert counters.values.tolist() == list(range(1000, 0, -1))
    assert threading.active_count() == initial_thread_count


def test_worker_error_skips_later_tasks_and_is_raised(monkeypatch):
    def raise_error(queue):
        raise KernelError("worker failed")

    monkeypatch.setattr(tasks, "serve_tasks", raise_error)
    counters = Counters(values=np.zeros(2, np.int64))

    def run_after_failure():
        with open_task_queue(2) as queue:
            while not queue.counters[tasks.HAS_FAILED]:
                threading.Event().wait(0.001)
            run_growing_loops(queue, increment_counter.address, counters.address, 2)

    with pytest.raises(KernelError, match="worker failed"):
        run_after_failure()
    assert counters.values[1] == 0
