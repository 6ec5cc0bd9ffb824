"""Fit results, and their encoding as one record for each batch of a cell's folds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from matai.base.arrays import Array
from matai.experiment.records import StoredRecord

# A batch ends at either limit. They bound a read's memory, and the fits in a corrupt record.
MAX_BATCH_BYTES = 1024**2
MAX_BATCH_FITS = 1000
# The key in `FitResult.metadata` of a fit whose time includes a fraction of another fit's.
ESTIMATED_TIME_KEY = "estimated_time"
# The key of a fit whose times are the means over the folds that were fitted with it.
BATCH_TIME_KEY = "batch_time"

_SCALAR_FIELDS = "fold", "error", "fit_seconds", "predict_seconds", "size", "details", "metadata"


class FitResult(NamedTuple):
    """One fit of a cell on a fold. `metadata` is any further JSON data, such as a traceback."""

    cell: str
    fold: int
    error: str | None = None
    fit_seconds: float | None = None
    predict_seconds: float | None = None
    size: float | None = None
    details: str | None = None
    scores: bytes | None = None
    decisions: bytes | None = None
    metadata: dict[str, Any] | None = None


def pack_floats(values: Array) -> bytes:
    """Return `values` as little-endian float64 bytes."""
    return values.astype("<f8", copy=False).tobytes()


def pack_decisions(decisions: Array) -> bytes:
    """Return `decisions` as little-endian bytes: int32 class indices, or float64 predictions."""
    return decisions.astype("<i4" if decisions.dtype.kind == "i" else "<f8", copy=False).tobytes()


def encode_batch(results: list[FitResult]) -> StoredRecord:
    """Return the record that stores `results`, which belong to one cell."""
    fields = dict(zip(FitResult._fields, zip(*results, strict=True), strict=True))
    columns: dict[str, Any] = {name: fields[name] for name in _SCALAR_FIELDS}
    buffers = [buffer or b"" for result in results for buffer in (result.scores, result.decisions)]
    columns["buffer_sizes"] = [*map(len, buffers)]
    return StoredRecord(results[0].cell, columns, b"".join(buffers))


def group_into_batches(results: Iterable[FitResult]) -> Iterator[list[FitResult]]:
    """Yield one batch for each cell in `results`, or several if it exceeds a batch's limits."""
    pending: dict[str, list[FitResult]] = defaultdict(list)
    byte_counts: dict[str, int] = defaultdict(int)
    for result in results:
        cell_key = result.cell
        pending[cell_key].append(result)
        byte_counts[cell_key] += len(result.scores or b"")
        if byte_counts[cell_key] >= MAX_BATCH_BYTES or len(pending[cell_key]) >= MAX_BATCH_FITS:
            del byte_counts[cell_key]
            yield pending.pop(cell_key)
    yield from pending.values()


def decode_batch(record: StoredRecord) -> list[FitResult]:
    """Return the fit results that `encode_batch` stored in `record`."""
    buffers = []
    offset = 0
    for size in record.metadata["buffer_sizes"]:
        buffers.append(record.payload[offset : offset + size] or None)
        offset += size
    *scalars, metadata = (record.metadata[name] for name in _SCALAR_FIELDS)
    rows = zip(*scalars, buffers[::2], buffers[1::2], metadata, strict=True)
    return [FitResult(record.key, *row) for row in rows]
