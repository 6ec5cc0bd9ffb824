"""Parallel loops inside a kernel, for steps that are too short to return to Python.

The calling thread publishes a number of tasks, and claims them as the workers do, so it never waits
for a worker that has not started a task. A waiting thread yields its core every `SPIN_COUNT` polls,
and an idle worker sleeps.
"""

import ctypes
import platform
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from matai.base.arrays import Longs
from matai.jit.compiler import helper, inlined, kernel
from matai.jit.intrinsics import call_callback
from matai.jit.pointers import emit_element_address
from matai.jit.structs import Struct

SPIN_COUNT = 512
# A worker sleeps for `SLEEP_SECONDS` after this many polls without a task.
MAX_IDLE_POLLS = 64 * SPIN_COUNT
SLEEP_SECONDS = 0.001
# Indices into `TaskQueue.counters`.
UNCLAIMED, UNFINISHED, WORKER_CURSOR, HAS_FAILED = range(4)


class TaskQueue(Struct):
    """The state that `run_tasks` shares with worker threads. Make one with `open_task_queue`."""

    worker_count: int
    counters: Longs
    task_address: int
    state_address: int
    yield_address: int


@intrinsic
def _load_atomic(_: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(emit_element_address(context, builder, *arguments), "acquire", 8)

    return types.int64(counters, types.int64), emit


@intrinsic
def _store_atomic(_: Any, counters: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = emit_element_address(context, builder, *arguments[:2])
        builder.store_atomic(arguments[2], address, "release", 8)

    return types.void(counters, types.int64, types.int64), emit


@intrinsic
def _fetch_and_decrement(_: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = emit_element_address(context, builder, *arguments)
        return builder.atomic_rmw("sub", address, ir.IntType(64)(1), "acq_rel")

    return types.int64(counters, types.int64), emit


@intrinsic
def _pause_cpu(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            function_type = ir.FunctionType(ir.VoidType(), [])
            name = "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), [])

    return types.void(), emit


@intrinsic
def _call_c_function(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function_type = ir.FunctionType(ir.IntType(32), [])
        builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), [])

    return types.void(types.int64), emit


@inlined
def _back_off(queue: TaskQueue, poll_count: int) -> None:
    if poll_count % SPIN_COUNT:
        _pause_cpu()
    else:
        _call_c_function(queue.yield_address)


@inlined
def _claim_task(counters: Longs) -> bool:
    if _load_atomic(counters, UNCLAIMED) <= 0:
        return False
    unclaimed_count: int = _fetch_and_decrement(counters, UNCLAIMED)
    return unclaimed_count > 0


@helper
def run_tasks(queue: TaskQueue, task_address: int, state_address: int, task_count: int) -> None:
    """Call a kernel with each index below `task_count`, on the threads of `queue`, and wait.

    The kernel at `task_address` takes the struct at `state_address` and the index, and returns an
    int, which is ignored. Tasks run in any order, and must not call `run_tasks`.
    """
    if queue.worker_count == 0 or task_count == 1:
        for index in range(task_count):
            call_callback(task_address, state_address, index)
        return
    counters = queue.counters
    if _load_atomic(counters, HAS_FAILED):
        return
    queue.task_address = task_address
    queue.state_address = state_address
    _store_atomic(counters, UNFINISHED, task_count)
    _store_atomic(counters, WORKER_CURSOR, task_count - 1)
    _store_atomic(counters, UNCLAIMED, task_count)
    # Counting up while the workers count down tends to keep a task's data in one core's cache.
    index = 0
    while _claim_task(counters):
        call_callback(task_address, state_address, index)
        _fetch_and_decrement(counters, UNFINISHED)
        index += 1
    poll_count = 0
    while _load_atomic(counters, UNFINISHED) and not _load_atomic(counters, HAS_FAILED):
        poll_count += 1
        _back_off(queue, poll_count)


@kernel
def serve_tasks(queue: TaskQueue) -> None:
    """Run tasks of `queue` until none has been available for a while."""
    counters = queue.counters
    remaining_polls = 2 * SPIN_COUNT
    while remaining_polls:
        if _claim_task(counters):
            index = _fetch_and_decrement(counters, WORKER_CURSOR)
            call_callback(queue.task_address, queue.state_address, index)
            _fetch_and_decrement(counters, UNFINISHED)
            remaining_polls = MAX_IDLE_POLLS
        else:
            remaining_polls -= 1
            _back_off(queue, remaining_polls)


def _get_yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@contextmanager
def open_task_queue(thread_count: int) -> Iterator[TaskQueue]:
    """Yield a queue whose tasks run on the calling thread and `thread_count - 1` workers.

    The workers stop when the block ends. If a task fails on a worker, `run_tasks` skips all later
    tasks, and the error is raised when the block ends.
    """
    if thread_count <= 1:
        yield TaskQueue()
        return
    queue = TaskQueue(
        worker_count=thread_count - 1,
        counters=np.zeros(4, np.int64),
        yield_address=_get_yield_address(),
    )
    is_closed = threading.Event()

    def run_worker() -> None:
        try:
            while not is_closed.wait(SLEEP_SECONDS):
                serve_tasks(queue)
        except BaseException:
            queue.counters[HAS_FAILED] = 1
            raise

    with ThreadPoolExecutor(queue.worker_count) as pool:
        workers = []
        try:
            for _ in range(queue.worker_count):
                workers.append(pool.submit(run_worker))
            yield queue
        finally:
            is_closed.set()
            for worker in workers:
                worker.result()
