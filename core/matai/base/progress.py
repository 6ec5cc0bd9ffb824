"""A progress bar for terminals and notebooks. Redirected output gets none."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context

from matai.base.cancel import open_cancel_scope

PROGRESS_DELAY_SECONDS = 2.0
REFRESH_SECONDS = 0.1

_current_progress: ContextVar[list[int]] = ContextVar("reported")


@contextmanager
def open_progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a function `update(done, total)` that redraws the bar. A `total` of 0 means unknown."""
    if not (sys.stderr.isatty() or "ipywidgets" in sys.modules):
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        "Fitting",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        "elapsed,",
        progress.TimeRemainingColumn(),
        "remaining",
    )
    console = Console(stderr=True)
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def report_progress(done: int, total: int) -> None:
    """Report from a long `train` that `done` of at most `total` rounds or trees are complete."""
    _current_progress.get([])[:] = done, total


def run_with_progress[Result](work: Callable[[], Result]) -> Result:
    """Return `work()`, run on another thread so this one can show progress and handle Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    future = Future[Result]()
    progress = [0, 0]

    def run_work() -> None:
        _current_progress.set(progress)
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    with open_cancel_scope() as cancel:
        threading.Thread(target=copy_context().run, args=[run_work], daemon=True).start()
        try:
            # On Windows Ctrl-C does not interrupt a wait, so each timeout is short.
            if not any(
                wait([future], REFRESH_SECONDS).done
                for _ in range(int(PROGRESS_DELAY_SECONDS / REFRESH_SECONDS))
            ):
                with open_progress_bar() as update_bar:
                    while not wait([future], REFRESH_SECONDS).done:
                        update_bar(*progress)
        except BaseException:
            cancel()
            raise
    return future.result()
