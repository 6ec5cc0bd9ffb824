"""Reading, decompressing and decoding files."""

import gzip
import logging
import re
import zlib
from pathlib import Path

from matai.base.errors import DataError, quote_text
from matai.base.user_warnings import log_warning
from matai.columns.limits import MAX_FILE_BYTES, check_decompressed_size

_BLOCK_BYTES = 1 << 24
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_DELIMITER = re.compile(r"[,;\t|\n{}]")
_EXCERPT_RADIUS = 20

# `read_text` raises for replaced bytes, so the library's own log message is redundant.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def read_bytes(path: Path) -> bytes:
    """Return the contents of `path`, decompressed if its suffix is .gz."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(
                f"The file exceeds the limit of {MAX_FILE_BYTES >> 30} GiB. Use a part."
            )
        if not path.is_file():
            raise DataError("This is not a file. Name a file, or match several with *.arff.")
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        with gzip.open(path) as stream:
            # Measure the size first, so that a file over the limit is never held in memory.
            while stream.read(_BLOCK_BYTES):
                check_decompressed_size(stream.tell())
            size = stream.tell()
            stream.seek(0)
            return stream.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(
            f"The gzip file is truncated or corrupt ({error}). Download it again."
        ) from None
    except OSError as error:
        raise DataError(f"Cannot read the file: {error.strerror}. Check its path.") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of `path` with LF line endings. If `encoding` is None, it is detected."""
    text, used_encoding, has_replacements = _decode(read_bytes(path), encoding)
    if "\0" in text:
        raise DataError(
            "This is not plain text, or it is UTF-16 without a byte-order mark. "
            "Save it as UTF-8 text, or give its `encoding`.",
            setting="encoding",
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if has_replacements and "\ufffd" in text:
        line, value = _locate_value(text, text.index("\ufffd"))
        raise DataError(
            f"The value {quote_text(value)} has bytes that cannot be decoded. Save the file as "
            "UTF-8, or set `encoding`, such as shift_jis, gbk or cp1251.",
            line=line,
            setting="encoding",
        )
    is_assumed = encoding is None and not used_encoding.startswith("utf")
    if is_assumed and (match := _NON_ASCII.search(text)):
        line, value = _locate_value(text, match.start())
        log_warning(
            f"{path.name} is not UTF-8, and was decoded as {used_encoding}: line {line} has "
            f"{quote_text(value)}. If that is garbled, set `encoding`, such as gbk or cp1251."
        )
    return text.removeprefix("\ufeff").removesuffix("\x1a")


def _locate_value(text: str, offset: int) -> tuple[int, str]:
    """Return the line number of `offset`, and an excerpt of the delimited value around it."""
    prefix = _DELIMITER.split(text[max(0, offset - _EXCERPT_RADIUS) : offset])[-1]
    suffix = _DELIMITER.split(text[offset : offset + _EXCERPT_RADIUS])[0]
    return text.count("\n", 0, offset) + 1, (prefix + suffix).strip()


def _decode(contents: bytes, encoding: str | None) -> tuple[str, str, bool]:
    """Return the text, the encoding used, and whether any bytes were replaced."""
    if encoding is None:
        from bs4.dammit import UnicodeDammit

        result = UnicodeDammit(contents, user_encodings=["utf-8", "windows-1252"])
        text = result.unicode_markup or ""
        return text, result.original_encoding or "", result.contains_replacement_characters
    try:
        return contents.decode(encoding), encoding, False
    except (LookupError, ValueError) as error:
        raise DataError(
            f"Cannot read the file as {quote_text(encoding)} ({error}). Give another `encoding`.",
            setting="encoding",
        ) from None
