"""Timing that excludes one-time costs, such as compilation."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _PauseState(threading.local):
    paused_seconds = 0.0
    is_paused = False


_pause_state = _PauseState()
# Each listener is called with True when a pause starts, and with False when it ends.
pause_listeners: list[Callable[[bool], None]] = []


@contextmanager
def pause_timing() -> Iterator[None]:
    """Stop this thread's `get_active_seconds` clock for the duration of the block."""
    if _pause_state.is_paused:
        yield
        return
    start_time = time.perf_counter()
    _pause_state.is_paused = True
    for listener in pause_listeners:
        listener(True)
    try:
        yield
    finally:
        _pause_state.is_paused = False
        _pause_state.paused_seconds += time.perf_counter() - start_time
        for listener in pause_listeners:
            listener(False)


def get_active_seconds() -> float:
    """Return the seconds on a clock that stops while this thread is inside `pause_timing`."""
    return time.perf_counter() - _pause_state.paused_seconds


def _exclude_from_timing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that it is not timed.

    Unlike `pause_timing`, this notifies no listener, so a call that hangs still reaches a timeout.
    """

    def call_function(*arguments: Any, **keywords: Any) -> Any:
        start_time = get_active_seconds()
        try:
            return function(*arguments, **keywords)
        finally:
            if not _pause_state.is_paused:
                elapsed_seconds = get_active_seconds() - start_time
                _pause_state.paused_seconds += elapsed_seconds

    return call_function


class _ImportTimer:
    """A context in which `get_active_seconds` stops while a module is imported.

    Python has no public hook for the end of an import. The interpreter calls these two functions
    only to load a module, or to wait for another thread that is loading it.
    """

    def __init__(self) -> None:
        self._module = sys.modules["_frozen_importlib"]
        names = "_find_and_load", "_lock_unlock_module"
        self._originals = {name: getattr(self._module, name) for name in names}
        self._wrappers = {name: _exclude_from_timing(self._originals[name]) for name in names}
        self._lock = threading.Lock()
        self._active_count = 0

    def __enter__(self) -> None:
        with self._lock:
            self._active_count += 1
            vars(self._module).update(self._wrappers)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._active_count -= 1
            if not self._active_count:
                vars(self._module).update(self._originals)


untimed_imports = _ImportTimer()
