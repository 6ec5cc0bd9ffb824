"""Exceptions for errors that a user can correct, and helpers that format their messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike

MAX_LISTED_NAMES = 12


class MataiError(Exception):
    """An error whose `message` states the cause and the fix, with an optional `path` and `line`."""

    def __init__(
        self, message: str, path: str | PathLike[str] | None = None, line: int | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.line = line

    def __str__(self) -> str:
        location = [str(self.path)] if self.path else []
        if self.line:
            location.append(f"line {self.line}")
        return f"{', '.join(location)}: {self.message}" if location else self.message


class DataError(MataiError):
    """Data that cannot be read or used as requested.

    `setting` names the dataset setting that fixes the error, such as "types", if there is one.
    """

    def __init__(
        self,
        message: str,
        path: str | PathLike[str] | None = None,
        line: int | None = None,
        *,
        setting: str | None = None,
    ) -> None:
        super().__init__(message, path, line)
        self.setting = setting


class SpecError(MataiError):
    """An invalid experiment or component specification. `keys` is the path to the invalid entry."""

    def __init__(self, message: str, keys: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.keys = keys


class UnsupportedDataError(MataiError):
    """A learner does not support a dataset. Tables show this as n/a."""


class KernelError(MataiError):
    """A compiled kernel failed a check, or raised an exception."""


class ModelFileError(MataiError):
    """A model that cannot be saved or opened."""


class StoreError(MataiError):
    """A result store that cannot be opened or written."""


def quote_text(text: object, limit: int = 60) -> str:
    """Return `text` quoted and escaped for a message, and truncated to `limit` characters."""
    string = str(text)
    return repr(string if len(string) <= limit else string[:limit] + "…")


def format_names(names: Iterable[object], max_count: int = MAX_LISTED_NAMES) -> str:
    """Return the first `max_count` of `names`, quoted, followed by the count of the others."""
    all_names = list(names)
    suffix = f" and {len(all_names) - max_count:,} more" if len(all_names) > max_count else ""
    return ", ".join(map(quote_text, all_names[:max_count])) + suffix


def suggest_nearest(name: object, valid_names: Iterable[str]) -> str | None:
    """Return a sentence that offers the valid name nearest to `name`, or None if none is close."""
    folded = {valid_name.casefold(): valid_name for valid_name in reversed(list(valid_names))}
    matches = get_close_matches(str(name).casefold()[:100], folded, n=1, cutoff=0.6)
    return f"Did you mean {quote_text(folded[matches[0]])}?" if matches else None


def suggest_name(name: object, valid_names: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `valid_names` to `name`, or else lists them."""
    names = list(valid_names)
    if suggestion := suggest_nearest(name, names):
        return suggestion
    if not names:
        return "There are none."
    suffix = ", …" if len(names) > MAX_LISTED_NAMES else "."
    return f"Choose from {', '.join(map(quote_text, names[:MAX_LISTED_NAMES]))}{suffix}"


def format_error(error: BaseException) -> str:
    """Return the message of `error`, prefixed by its type unless it is a `MataiError`."""
    return str(error) if isinstance(error, MataiError) else f"{type(error).__name__}: {error}"
