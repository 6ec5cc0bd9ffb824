"""The result store: one append-only SQLite file."""

import json
import math
import shutil
import sqlite3
import statistics
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats, make_read_only
from matai.base.errors import StoreError
from matai.base.seeds import compute_fingerprint
from matai.base.user_warnings import log_warning
from matai.experiment.batches import (
    FitResult,
    decode_batch,
    encode_batch,
    group_into_batches,
    pack_floats,
)
from matai.experiment.manifest import Manifest, Task
from matai.experiment.migration import MIGRATABLE_VERSIONS, migrate_store
from matai.experiment.records import (
    APPLICATION_ID,
    TABLES,
    VERSION,
    WARNING_KEY,
    RecordFile,
    StoredRecord,
    connect_database,
    read_pragma,
    translate_errors,
)

FILE_NAME = "results.sqlite"
DAMAGED_FILE_NAME = "results.damaged.sqlite"
# The most recent folds and batches stay in memory, so that a run scores them without a read.
MAX_CACHED_BYTES = 32 * 1024**2
# The approximate size of the Python objects for one fold or one fit.
OBJECT_BYTES = 500

# Test row indices, and baseline scores.
type StoredFold = tuple[Array, Floats]


class StoredFit(NamedTuple):
    test_indices: Array
    baseline: Floats
    scores: Floats
    decisions: Array
    fit_seconds: float
    predict_seconds: float
    size: float


class _RecordCache:
    """Decoded records by key. The oldest are evicted once they exceed `MAX_CACHED_BYTES`."""

    def __init__(self) -> None:
        self._entries: OrderedDict[int, tuple[Any, int]] = OrderedDict()
        self._byte_count = 0

    def get(self, key: int) -> Any:
        entry = self._entries.get(key)
        return entry and entry[0]

    def add[Value](self, key: int, value: Value, byte_count: int) -> Value:
        while self._entries and self._byte_count + byte_count > MAX_CACHED_BYTES:
            self._byte_count -= self._entries.popitem(last=False)[1][1]
        self._byte_count += byte_count - self._entries.get(key, (None, 0))[1]
        self._entries[key] = value, byte_count
        return value


@cache
def _get_fold_metadata(baseline_size: int) -> dict[str, Any]:
    """Return one object for all the folds of a dataset, so that it is encoded once."""
    return {"baseline_size": baseline_size}


def _unpack_floats(blob: bytes) -> Floats:
    return np.frombuffer(blob, "<f8")


@contextmanager
def lock_directory(directory: Path | None) -> Iterator[None]:
    """Lock `directory` against other runs. The OS releases the lock if this process dies."""
    if directory is None:
        yield
        return
    with translate_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        lock = sqlite3.connect(directory / ".lock", timeout=0.2, isolation_level=None)
    with closing(lock):
        with translate_errors(directory):
            try:
                lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise
                raise StoreError(
                    "Another run is using this directory. Wait for it, or change --out.",
                    directory,
                ) from None
        yield


class Store:
    """The runs, folds, fits and cached scores that are stored in `directory`.

    If `directory` is None, the store is a temporary file that is deleted when it is closed. An
    older or damaged file is rewritten only if `create` is true, as it is for a run.
    """

    def __init__(self, directory: Path | None, create: bool = False) -> None:
        self.path = directory / FILE_NAME if directory else None
        self._seen_warnings = set[str]()
        self._is_latest_run_known = True
        self._fold_cache = _RecordCache()
        self._batch_cache = _RecordCache()
        if self.path and not create and not self.path.is_file():
            message = f"There is no {FILE_NAME} here. Give a run's output directory."
            raise StoreError(message, directory)
        with translate_errors(self.path):
            self._connection = connect_database(self.path)
            if read_pragma(self._connection, "application_id") != APPLICATION_ID:
                raise StoreError(
                    "This database is not matai's. Choose another directory.", self.path
                )
            version = read_pragma(self._connection, "user_version")
            if version != VERSION and version not in MIGRATABLE_VERSIONS:
                message = f"The store has format version {version}. Upgrade matai."
                raise StoreError(message, self.path)
            if version == VERSION:
                self._file = RecordFile(self._connection, self.path)
            if version < VERSION or self._file.is_damaged:
                self._rebuild(version, overwrite=create)

    def _rebuild(self, version: int, overwrite: bool) -> None:
        """Continue with a current-format copy of the intact records."""
        original = self._connection
        self._connection = connect_database(None)
        copy = RecordFile(self._connection, self.path)
        with closing(original):
            if version < VERSION:
                is_damaged = not migrate_store(original, version, copy)
            else:
                is_damaged = True
                for table in TABLES:
                    # Refitting changes the times, so cached scores would be stale.
                    if not (overwrite and table == "measures"):
                        copy.append_records(table, self._file.iter_intact_records(table))
                self._is_latest_run_known = overwrite or "runs" not in self._file.damaged_tables
            if is_damaged:
                self._report_damage(overwrite)
            if overwrite:
                # The backup API replaces the contents in one transaction.
                self._connection.backup(original)
        self._file = copy
        if overwrite:
            self._connection.close()
            self._connection = connect_database(self.path)
            self._file = RecordFile(self._connection, self.path)

    def _report_damage(self, is_repairing: bool) -> None:
        hint = "Run the experiment again to recompute them."
        if is_repairing and self.path:
            shutil.copyfile(self.path, self.path.with_name(DAMAGED_FILE_NAME))
            hint = f"This run recomputes those it needs. The old file is {DAMAGED_FILE_NAME}."
        log_warning(f"{self.path} is damaged, and its corrupt records are ignored. {hint}")

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._connection.close()

    def open_transaction(self) -> AbstractContextManager[None]:
        """Return a context in which all additions are committed at once."""
        return self._file.open_transaction()

    def _read_required(self, table: str, key: str) -> StoredRecord:
        record = self._file.read_latest(table, key)
        if record is None:
            message = f"A record of the table {table!r} is damaged. Run the experiment again."
            raise StoreError(message, self.path)
        return record

    def _add_missing(self, table: str, records: Iterable[StoredRecord]) -> None:
        missing = (record for record in records if not self._file.list_ids(table, record.key))
        self._file.append_records(table, missing)

    def _get_latest_run(self) -> int:
        return max(map(int, self._file.list_keys("runs")), default=0)

    def add_run(self, manifest: Manifest) -> None:
        """Append `manifest` as a new run, unless it equals the latest run's."""
        payload = manifest.to_json().encode()
        latest_run = self._get_latest_run()
        previous = self._file.read_latest("runs", str(latest_run))
        if previous is None or previous.payload != payload:
            metadata = {"started": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"}
            record = StoredRecord(str(latest_run + 1), metadata, payload)
            self._file.append_records("runs", [record])

    def read_manifest(self, run: int | None = None) -> Manifest:
        """Return the manifest of run number `run`, counted from 1, or by default the latest."""
        latest_run = self._get_latest_run()
        if not self._is_latest_run_known and (run is None or run > latest_run):
            raise StoreError(
                "A run's record is damaged, so the latest run is unknown. Run the experiment "
                "again, or select an intact run with --run.",
                self.path,
            )
        if not latest_run:
            raise StoreError("The store holds no run yet. Run the experiment.", self.path)
        if run is not None and not 1 <= run <= latest_run:
            raise StoreError(f"There is no run {run}. Choose from 1 to {latest_run}.", self.path)
        return Manifest.from_json(self._read_required("runs", str(run or latest_run)).payload)

    def add_targets(self, fingerprint: str, truth: Array, weights: Floats) -> None:
        """Store the target values `truth` and the `weights` of the dataset with `fingerprint`."""
        self._add_missing(
            "targets", [StoredRecord(fingerprint, {}, pack_floats(truth) + pack_floats(weights))]
        )

    def read_targets(self, fingerprint: str) -> tuple[Floats, Floats]:
        """Return the target values and the weights of the dataset with `fingerprint`."""
        truth, weights = _unpack_floats(
            self._read_required("targets", fingerprint).payload
        ).reshape(2, -1)
        return truth, weights

    def add_row_metadata(self, row_numbers: Array, kept_columns: dict[str, list[str]]) -> str:
        """Store `row_numbers` and `kept_columns`, and return the key of their record."""
        payload = row_numbers.astype("<i4").tobytes()
        key = compute_fingerprint(payload, json.dumps(kept_columns))
        self._add_missing("rows", [StoredRecord(key, {"kept": kept_columns}, payload)])
        return key

    def read_row_metadata(self, task: Task) -> tuple[Array, dict[str, list[str]]]:
        """Return each row's number in the file of `task`, and the values of its `keep` columns."""
        if not task.row_count:
            # The dataset is known only from a published table.
            return np.empty(0, "<i4"), {}
        record = self._read_required("rows", task.row_metadata_key)
        if WARNING_KEY in record.metadata:
            log_warning(record.metadata[WARNING_KEY], self._seen_warnings)
        return np.frombuffer(record.payload, "<i4"), record.metadata["kept"]

    def has_fold(self, fold_id: int) -> bool:
        """Return whether an intact fold with `fold_id` is stored."""
        return bool(self._file.list_ids("folds", str(fold_id)))

    def add_folds(self, folds: Iterable[tuple[int, Array, Floats]]) -> None:
        """Store `folds`, each a tuple of its ID, its test row indices and its baseline scores."""

        def iter_records() -> Iterator[StoredRecord]:
            for fold_id, test_indices, baseline in folds:
                if not self.has_fold(fold_id):
                    self._cache_fold(fold_id, test_indices, baseline)
                    payload = (
                        pack_floats(baseline) + test_indices.astype("<i4", copy=False).tobytes()
                    )
                    yield StoredRecord(str(fold_id), _get_fold_metadata(len(baseline)), payload)

        self._file.append_records("folds", iter_records())

    def _cache_fold(self, fold_id: int, test_indices: Array, baseline: Floats) -> StoredFold:
        fold = make_read_only(test_indices), make_read_only(baseline)
        return self._fold_cache.add(fold_id, fold, test_indices.nbytes + OBJECT_BYTES)

    def read_fold(self, fold_id: int) -> StoredFold:
        """Return the test row indices and the baseline scores of the fold `fold_id`."""
        cached: StoredFold | None = self._fold_cache.get(fold_id)
        if cached:
            return cached
        record = self._read_required("folds", str(fold_id))
        offset = 8 * record.metadata["baseline_size"]
        baseline = _unpack_floats(record.payload[:offset])
        return self._cache_fold(fold_id, np.frombuffer(record.payload[offset:], "<i4"), baseline)

    def copy_dataset(self, source: Store, task: Task) -> None:
        """Copy the targets, the row numbers and the folds of `task` from `source`."""
        self.add_targets(task.fingerprint, *source.read_targets(task.fingerprint))
        self._add_missing("rows", [source._read_required("rows", task.row_metadata_key)])
        fold_ids = filter(source.has_fold, task.fold_ids)
        self.add_folds((fold_id, *source.read_fold(fold_id)) for fold_id in fold_ids)

    def copy_fits(self, source: Store, cell_key: str, fold_ids: Mapping[int, int]) -> None:
        """Copy the fits of `cell_key` that are missing or failed here from `source`.

        `fold_ids` maps the IDs in `source` to the IDs in this store.
        """
        errors = self.read_errors(cell_key)
        pending = [
            source_id
            for source_id, fold_id in fold_ids.items()
            if errors.get(fold_id, "") is not None
        ]
        results = filter(None, source._read_fit_results(cell_key, pending))
        self.add_fits(result._replace(fold=fold_ids[result.fold]) for result in results)

    def add_fits(self, results: Iterable[FitResult]) -> None:
        """Append `results` in one transaction. A fit is stored again only if it failed before."""
        with self.open_transaction():
            for batch in group_into_batches(results):
                (record_id,) = self._file.append_records("fits", [encode_batch(batch)])
                self._cache_batch(record_id, batch)

    def _cache_batch(self, record_id: int, batch: list[FitResult]) -> dict[int, FitResult]:
        byte_count = sum(2 * len(result.scores or b"") + OBJECT_BYTES for result in batch)
        return self._batch_cache.add(record_id, {fit.fold: fit for fit in batch}, byte_count)

    def _read_batch(self, cell_key: str, record_id: int) -> dict[int, FitResult]:
        cached: dict[int, FitResult] | None = self._batch_cache.get(record_id)
        if cached is not None:
            return cached
        results = decode_batch(self._file.read_record("fits", cell_key, record_id))
        return self._cache_batch(record_id, [fit for fit in results if self.has_fold(fit.fold)])

    def _scan_fit_results(self, cell_key: str) -> Iterator[FitResult]:
        """Yield results oldest first: a later one supersedes an earlier one of the same fold."""
        for record_id in self._file.list_ids("fits", cell_key):
            yield from self._read_batch(cell_key, record_id).values()

    def _read_fit_results(self, cell_key: str, fold_ids: list[int]) -> Iterator[FitResult | None]:
        record_ids = {
            fold_id: record_id
            for record_id in self._file.list_ids("fits", cell_key)
            for fold_id in self._read_batch(cell_key, record_id)
        }
        for fold_id in fold_ids:
            yield (
                self._read_batch(cell_key, record_ids[fold_id])[fold_id]
                if fold_id in record_ids
                else None
            )

    def read_errors(self, cell_key: str) -> dict[int, str | None]:
        """Return, by fold ID, the error of each attempted fit of `cell_key`: None on success."""
        return {result.fold: result.error for result in self._scan_fit_results(cell_key)}

    def compute_median(self, field_name: str, cell_key: str) -> float:
        """Return the median of a `FitResult` field over the fits of `cell_key`, or NaN.

        `field_name` is "fit_seconds" or "size".
        """
        values = [getattr(result, field_name) for result in self._scan_fit_results(cell_key)]
        values = [value for value in values if value is not None and not math.isnan(value)]
        return statistics.median(values) if values else math.nan

    def read_details(self, cell_key: str) -> dict[int, dict[str, Any]]:
        """Return, by fold ID, the `Model.details` of the fits of `cell_key` that have any."""
        results = self._scan_fit_results(cell_key)
        return {result.fold: json.loads(result.details) for result in results if result.details}

    def read_metadata(self, cell_key: str) -> dict[int, dict[str, Any]]:
        """Return, by fold ID, the `FitResult.metadata` of each fit of `cell_key`."""
        return {result.fold: result.metadata or {} for result in self._scan_fit_results(cell_key)}

    def iter_fits(self, cell_key: str, fold_ids: list[int]) -> Iterator[StoredFit | None]:
        """Yield the fit of `cell_key` on each of `fold_ids`, or None if failed or not run."""
        for result in self._read_fit_results(cell_key, fold_ids):
            if result is None or result.scores is None or result.decisions is None:
                yield None
                continue
            test_indices, baseline = self.read_fold(result.fold)
            dtype = "<i4" if len(result.decisions) == test_indices.nbytes else "<f8"
            yield StoredFit(
                test_indices,
                baseline,
                _unpack_floats(result.scores).reshape(len(test_indices), -1),
                np.frombuffer(result.decisions, dtype),
                math.nan if result.fit_seconds is None else result.fit_seconds,
                math.nan if result.predict_seconds is None else result.predict_seconds,
                math.nan if result.size is None else result.size,
            )

    def read_cached_scores(self, key: str) -> Floats | None:
        """Return the scores that are cached under `key`, or None."""
        record = self._file.read_latest("measures", key)
        return _unpack_floats(record.payload) if record else None

    def add_cached_scores(self, scores_by_key: dict[str, Floats]) -> None:
        """Cache `scores_by_key`. Errors are ignored, so that a read-only store stays usable."""
        with suppress(StoreError):
            records = (
                StoredRecord(key, {}, pack_floats(values)) for key, values in scores_by_key.items()
            )
            self._add_missing("measures", records)
