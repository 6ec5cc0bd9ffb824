"""The result store's file format: append-only SQLite tables of checksummed records.

A record has a key, JSON metadata and a binary payload. Readers ignore metadata keys that they do
not know, so further keys need no new format version.
"""

import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from matai.base.errors import StoreError

VERSION = 3
APPLICATION_ID = 0x4D415441
TABLES = ("runs", "targets", "rows", "folds", "fits", "measures")
# The metadata key of a warning that is logged when a record of `rows` is read.
WARNING_KEY = "warning"
# A scan abandons a table after this many unreadable record IDs.
MAX_SKIPPED_IDS = 10_000

_COLUMNS = "id INTEGER PRIMARY KEY, key TEXT, metadata TEXT, payload BLOB, checksum INTEGER"
_SCHEMA = f"""
BEGIN IMMEDIATE;
{" ".join(f"CREATE TABLE {table} ({_COLUMNS});" for table in TABLES)}
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SELECT = "SELECT id, key, metadata, payload, checksum FROM {} WHERE id {} ? ORDER BY id"
# sqlite3 raises the last two for a corrupt length, and for corrupt text in an error message.
_DATABASE_ERRORS = sqlite3.Error, MemoryError, UnicodeDecodeError
_encode_json = json.JSONEncoder(default=str).encode


class StoredRecord(NamedTuple):
    key: str
    metadata: dict[str, Any]
    payload: bytes = b""


def _is_corruption(error: BaseException) -> bool:
    if isinstance(error, MemoryError | UnicodeDecodeError):
        return True
    names = "SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_ERROR", "SQLITE_TOOBIG"
    return getattr(error, "sqlite_errorname", "").startswith(names)


@contextmanager
def translate_errors(path: Path | None) -> Iterator[None]:
    """Convert a database or file error into a StoreError that names `path`."""
    try:
        yield
    except (*_DATABASE_ERRORS, OSError) as error:
        if _is_corruption(error):
            hint = "It is damaged, or is not matai's. Restore it, or choose another directory."
        elif getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            hint = "Another program has locked it. Close that program, and try again."
        else:
            hint = (
                "The disk may be full or the directory read-only. Stored fits are intact: "
                "free some space, and run again to continue."
            )
        raise StoreError(f"Cannot use the result store ({error}). {hint}", path) from None


def connect_database(path: Path | None) -> sqlite3.Connection:
    """Return a connection to `path`, or to a temporary file if it is None.

    The tables are created if the database is empty.
    """
    connection = sqlite3.connect(path or "", timeout=30, check_same_thread=False)
    try:
        # Corrupt text need not be valid UTF-8.
        connection.text_factory = bytes
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("PRAGMA cell_size_check = ON")
        has_tables = connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        if not has_tables and not read_pragma(connection, "application_id"):
            connection.executescript(_SCHEMA)
    except BaseException:
        connection.close()
        raise
    return connection


def read_pragma(connection: sqlite3.Connection, name: str) -> Any:
    """Return the first value of the pragma `name` on `connection`."""
    return connection.execute(f"PRAGMA {name}").fetchall()[0][0]


def _compute_checksum(table: str, key: bytes, metadata: bytes, payload: bytes) -> int:
    header = b"\0".join((table.encode(), key, metadata, b""))
    return zlib.crc32(payload, zlib.crc32(header))


def _is_intact(table: str, row: tuple[Any, ...]) -> bool:
    _, *values, checksum = row
    if not all(isinstance(value, bytes) for value in values):
        return False
    return bool(_compute_checksum(table, *values) == checksum)


class RecordFile:
    """An index of a database's intact records. Creating it verifies every checksum.

    `path` is used only in error messages.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self.connection = connection
        self.path = path
        self.damaged_tables: set[str] = set()
        self._is_in_transaction = False
        self._ids: dict[str, dict[str, list[int]]] = {table: defaultdict(list) for table in TABLES}
        with translate_errors(path):
            for table in TABLES:
                self._index_table(table)
            # This covers the free list, which belongs to no table.
            self.is_damaged = bool(self.damaged_tables) or not self._run_integrity_check(
                "quick_check"
            )

    def _run_integrity_check(self, pragma: str) -> bool:
        try:
            return bool(read_pragma(self.connection, pragma) == b"ok")
        except _DATABASE_ERRORS as error:
            if not _is_corruption(error):
                raise
            return False

    def _index_table(self, table: str) -> None:
        if not self._run_integrity_check(f"quick_check({table})"):
            self.damaged_tables.add(table)
        last_id = 0
        for _ in range(MAX_SKIPPED_IDS):
            try:
                for row in self.connection.execute(_SELECT.format(table, ">"), (last_id,)):
                    # IDs are consecutive, so a repeated or a huge one is corrupt.
                    if last_id < row[0] <= last_id + MAX_SKIPPED_IDS and _is_intact(table, row):
                        last_id = row[0]
                        self._ids[table][row[1].decode()].append(last_id)
                    else:
                        self.damaged_tables.add(table)
                return
            except _DATABASE_ERRORS as error:
                if not _is_corruption(error):
                    raise
                self.damaged_tables.add(table)
                last_id += 1

    def list_keys(self, table: str) -> list[str]:
        """Return the keys of the intact records of `table`."""
        return list(self._ids[table])

    def list_ids(self, table: str, key: str) -> list[int]:
        """Return the IDs of the intact records of `table` that have `key`, oldest first."""
        return self._ids[table].get(key, [])

    def read_record(self, table: str, key: str, record_id: int) -> StoredRecord:
        """Return record `record_id` of `table`, after verifying its `key` and checksum."""
        with translate_errors(self.path):
            rows = self.connection.execute(_SELECT.format(table, "="), (record_id,)).fetchall()
        if not rows or rows[0][1] != key.encode() or not _is_intact(table, rows[0]):
            raise StoreError(
                f"Record {record_id} of the table {table!r} is damaged. Run the experiment again.",
                self.path,
            )
        return StoredRecord(key, json.loads(rows[0][2]), rows[0][3])

    def read_latest(self, table: str, key: str) -> StoredRecord | None:
        """Return the newest intact record of `table` that has `key`, or None."""
        record_ids = self.list_ids(table, key)
        return self.read_record(table, key, record_ids[-1]) if record_ids else None

    def iter_intact_records(self, table: str) -> Iterator[StoredRecord]:
        """Yield every record of `table` that can still be read."""
        for key, record_ids in self._ids[table].items():
            for record_id in record_ids:
                try:
                    yield self.read_record(table, key, record_id)
                except StoreError:
                    self.damaged_tables.add(table)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Commit all that is appended in this block at once. After an error, reopen the file."""
        if self._is_in_transaction:
            yield
            return
        self._is_in_transaction = True
        try:
            yield
            with translate_errors(self.path):
                self.connection.commit()
        finally:
            self._is_in_transaction = False
            with suppress(sqlite3.Error):
                self.connection.rollback()

    def append_records(self, table: str, records: Iterable[StoredRecord]) -> range:
        """Append `records` to `table` in one transaction, and return their IDs."""
        keys = []

        def iter_rows() -> Iterator[tuple[str, str, bytes, int]]:
            previous_metadata, text = None, ""
            for key, metadata, payload in records:
                if metadata is not previous_metadata:
                    previous_metadata, text = metadata, _encode_json(metadata)
                keys.append(key)
                yield (
                    key,
                    text,
                    payload,
                    _compute_checksum(table, key.encode(), text.encode(), payload),
                )

        with self.open_transaction(), translate_errors(self.path):
            self.connection.executemany(
                f"INSERT INTO {table} VALUES (NULL, ?, ?, ?, ?)", iter_rows()
            )
            (last_id,) = self.connection.execute("SELECT last_insert_rowid()").fetchone()
        # SQLite numbers each new row after the largest ID.
        record_ids = range(last_id - len(keys) + 1, last_id + 1)
        for key, record_id in zip(keys, record_ids, strict=True):
            self._ids[table][key].append(record_id)
        return record_ids
