"""Warnings for users, sent to the `matai` logger."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from matai.base.text import escape_control_characters

logger = logging.getLogger("matai")
_warnings_suppressed = ContextVar("muted", default=False)


def log_warning(text: str, logged: set[str] | None = None) -> None:
    """Log `text` as a warning. If the set `logged` is provided, skip a repeat and record `text`."""
    if _warnings_suppressed.get() or (logged is not None and text in logged):
        return
    if logged is not None:
        logged.add(text)
    logger.warning("%s", escape_control_characters(text))


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Suppress warnings in this context, so that each fold does not repeat its dataset's."""
    token = _warnings_suppressed.set(True)
    try:
        yield
    finally:
        _warnings_suppressed.reset(token)
