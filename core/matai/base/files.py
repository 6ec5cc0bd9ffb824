"""Atomic file writes."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from matai.base.errors import MataiError

FilePath = str | os.PathLike[str]


@contextmanager
def write_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path that is renamed to `path` if the block succeeds."""
    destination = Path(path).resolve()
    if destination.exists() and not destination.is_file():
        raise MataiError("This is not an ordinary file. Give the name of a file to write.", path)
    temporary_path = destination.with_name(f".{secrets.token_hex(6)}{destination.suffix}")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        if destination.exists():
            temporary_path.chmod(destination.stat().st_mode)
        temporary_path.replace(destination)
    except OSError as error:
        raise MataiError(
            f"Cannot write this file: {error.strerror or error}. "
            "Check the directory's permissions and free space.",
            path,
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_text(path: FilePath, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 and without newline translation."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
