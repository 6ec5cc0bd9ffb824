"""Migration of result stores of format versions 1 and 2. No other module knows those formats."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from matai.base.arrays import argmax_with_tolerance
from matai.base.errors import StoreError
from matai.base.seeds import compute_fingerprint
from matai.experiment.batches import FitResult, encode_batch, group_into_batches
from matai.experiment.manifest import Cell, Manifest, Task, compute_fold_id, compute_score_key
from matai.experiment.records import WARNING_KEY, RecordFile, StoredRecord

MIGRATABLE_VERSIONS = (1, 2)

_NO_ROW_NUMBERS_WARNING = (
    "This run did not store row numbers, so they count only the rows that have a target."
)


def is_same_code(code_hash: str, other_hash: str, cell_pairs: Iterable[tuple[Cell, Cell]]) -> bool:
    """Return whether two runs' learners, with `code_hash` and `other_hash`, have the same code.

    A run of 0.1.0 has empty hashes, and records its code only in its cells' keys. Those are
    compared in `cell_pairs`, the two learners' cells on the datasets that they share.
    """
    if code_hash or other_hash:
        return code_hash == other_hash
    return all(cell.key == other.key for cell, other in cell_pairs)


def migrate_store(source: sqlite3.Connection, version: int, destination: RecordFile) -> bool:
    """Copy `source`, a store of `version` 1 or 2, to `destination`, leaving it unchanged.

    Returns False if a malformed fit was dropped. These versions have no checksums, so only the
    structure of their records can be verified.
    """
    with closing(sqlite3.connect("")) as copy:
        copy.execute("PRAGMA trusted_schema = OFF")
        source.backup(copy)
        try:
            if version == 1:
                _upgrade_version_1(copy)
            migration = _Version2Migration(copy, destination)
            migration.copy_runs()
        except ValueError, TypeError, LookupError, AttributeError, sqlite3.DatabaseError:
            raise StoreError(
                "A run's record is damaged. Restore the store, or choose another directory.",
                destination.path,
            ) from None
    return migration.is_complete


def _upgrade_version_1(connection: sqlite3.Connection) -> None:
    """Add the decisions in one transaction. In version 1, they were always the argmax class."""

    def compute_decisions(scores: bytes, test: bytes, is_classification: bool) -> bytes:
        score_matrix = np.frombuffer(scores, "<f8").reshape(len(test) // 4, -1)
        return (
            argmax_with_tolerance(score_matrix).astype("<i4").tobytes()
            if is_classification
            else scores
        )

    connection.create_function("decisions", 3, compute_decisions)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        connection.execute("ALTER TABLE fits ADD COLUMN decisions BLOB")
        connection.execute("DELETE FROM measures")
        for number, text in connection.execute("SELECT id, manifest FROM runs").fetchall():
            manifest = json.loads(text)
            is_classification = {}
            for task in manifest["problems"]:
                task["duplicate_repeats"] = task.pop("echoes")
                del task["pools"]
                is_classification[task["name"]] = bool(task["classes"])
            connection.execute(
                "UPDATE runs SET manifest = ? WHERE id = ?", (json.dumps(manifest), number)
            )
            connection.executemany(
                """UPDATE fits SET decisions =
                    decisions(scores, (SELECT test FROM folds WHERE id = fold), ?)
                WHERE cell = ? AND scores NOT NULL AND decisions IS NULL""",
                [(is_classification[cell["dataset"]], cell["key"]) for cell in manifest["cells"]],
            )
        connection.execute("PRAGMA user_version = 2")


def _require_indices(indices: np.ndarray, count: int) -> None:
    if not (indices.size and ((indices >= 0) & (indices < count)).all()):
        raise ValueError(f"Expected indices from 0 to {count - 1}.")


class _Version2Migration:
    """Version 2 had a row for each fit, and numbered the folds in order of insertion."""

    def __init__(self, source: sqlite3.Connection, destination: RecordFile) -> None:
        self._source = source
        self._destination = destination
        # By version 2 ID: the fold's new ID, and its test row count.
        self._folds: dict[int, tuple[int, int]] = {}
        self._copied_fits: set[tuple[str, int]] = set()
        self.is_complete = True

    def _add_record(self, table: str, record: StoredRecord) -> None:
        if not self._destination.list_ids(table, record.key):
            self._destination.append_records(table, [record])

    def copy_runs(self) -> None:
        runs = self._source.execute("SELECT id, started, manifest FROM runs").fetchall()
        for number, start_time, text in runs:
            manifest = Manifest.from_json(text)
            old_tasks = {task.name: task for task in manifest.tasks}
            tasks = {name: self._copy_task(old) for name, old in old_tasks.items()}
            # Only the runs of 0.1.0 lack `code_hashes`.
            fingerprint_version = 2 if manifest.code_hashes else 1
            tasks = {
                name: replace(task, fingerprint_version=fingerprint_version)
                for name, task in tasks.items()
            }
            if {cell.learner for cell in manifest.cells} != set(manifest.learners):
                raise ValueError("The cells do not match the learners.")
            for cell in manifest.cells:
                old_task = old_tasks[cell.dataset]
                results = self._read_fit_results(cell.key, old_task)
                records = map(encode_batch, group_into_batches(results))
                self._destination.append_records("fits", records)
                for metric in manifest.metrics:
                    self._copy_cached_scores(
                        cell.key, metric.code_hash, old_task, tasks[cell.dataset]
                    )
            payload = replace(manifest, tasks=list(tasks.values())).to_json().encode()
            self._add_record("runs", StoredRecord(str(number), {"started": start_time}, payload))

    def _copy_task(self, task: Task) -> Task:
        query = "SELECT truth, weights FROM targets WHERE data = ?"
        truth, weights = self._source.execute(query, (task.fingerprint,)).fetchone()
        targets = np.frombuffer(truth + weights, "<f8").reshape(2, task.row_count)
        if task.classes:
            _require_indices(targets[0], len(task.classes))
        self._add_record("targets", StoredRecord(task.fingerprint, {}, truth + weights))
        row_record = self._read_row_metadata(task)
        self._add_record("rows", row_record)
        for old_id in task.fold_ids:
            query = "SELECT key, test, baseline FROM folds WHERE id = ?"
            key, test, baseline = self._source.execute(query, (old_id,)).fetchone()
            _require_indices(np.frombuffer(test, "<i4"), task.row_count)
            fold_id = compute_fold_id(key)
            self._folds[old_id] = fold_id, len(test) // 4
            metadata = {"baseline_size": len(baseline) // 8}
            self._add_record("folds", StoredRecord(str(fold_id), metadata, baseline + test))
        fold_ids = [self._folds[old_id][0] for old_id in task.fold_ids]
        return replace(task, fold_ids=fold_ids, row_metadata_key=row_record.key)

    def _read_row_metadata(self, task: Task) -> StoredRecord:
        """Return the stored row numbers or, for a run that has none, consecutive ones."""
        if task.row_metadata_key:
            query = "SELECT numbers, kept FROM rows WHERE key = ?"
            numbers, kept_columns = self._source.execute(query, (task.row_metadata_key,)).fetchone()
            return StoredRecord(task.row_metadata_key, {"kept": json.loads(kept_columns)}, numbers)
        return StoredRecord(
            compute_fingerprint("consecutive row numbers", task.row_count),
            {"kept": {}, WARNING_KEY: _NO_ROW_NUMBERS_WARNING},
            np.arange(1, task.row_count + 1, dtype="<i4").tobytes(),
        )

    def _read_fit_results(self, cell_key: str, task: Task) -> Iterator[FitResult]:
        for old_id in task.fold_ids:
            if (cell_key, old_id) in self._copied_fits:
                continue
            self._copied_fits.add((cell_key, old_id))
            query = "SELECT * FROM fits WHERE cell = ? AND fold = ?"
            for row in self._source.execute(query, (cell_key, old_id)).fetchall():
                fold_id, row_count = self._folds[old_id]
                result = FitResult(*row)._replace(cell=cell_key, fold=fold_id)
                if _is_well_formed(result, row_count, len(task.classes)):
                    yield result
                else:
                    self.is_complete = False

    def _copy_cached_scores(
        self, cell_key: str, metric_hash: str, old_task: Task, task: Task
    ) -> None:
        """Copy the cell's cached scores for `metric_hash` from the key of `old_task` to `task`'s.

        A cached score is the only source of a metric whose plugin is not loaded.
        """
        old_key = compute_score_key(cell_key, old_task, metric_hash)
        query = "SELECT measured FROM measures WHERE key = ?"
        for (payload,) in self._source.execute(query, (old_key,)).fetchall():
            if len(payload) == 16 * (1 + len(task.fold_ids)):
                key = compute_score_key(cell_key, task, metric_hash)
                self._add_record("measures", StoredRecord(key, {}, payload))


def _is_well_formed(result: FitResult, row_count: int, class_count: int) -> bool:
    if result.error is not None:
        return isinstance(result.error, str)
    try:
        json.loads(result.details or "{}")
        np.array([result.fit_seconds, result.predict_seconds, result.size], np.float64)
        np.frombuffer(result.scores or b"", "<f8").reshape(row_count, class_count or 1)
        decisions = np.frombuffer(result.decisions or b"", "<i4" if class_count else "<f8")
        if class_count:
            _require_indices(decisions, class_count)
    except ValueError, TypeError:
        return False
    return len(decisions) == row_count
