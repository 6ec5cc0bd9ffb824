"""Dividing an experiment's folds into batches that each take a short time."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace

from matai.components.fold_fitting import MAX_BATCH_ROWS
from matai.experiment.batches import FitResult
from matai.experiment.fitting import Batch, RunContext

# Long enough that dispatching is negligible, and short enough that a kill loses little.
TARGET_BATCH_SECONDS = 0.1
MAX_BATCH_FOLDS = 200


class BatchQueue:
    """The `fit_count` fits of `batches`, divided on demand. Any thread may take from it.

    The first batch of a cell has one fold. Its time decides the size of the next.
    """

    def __init__(self, batches: Iterator[Batch], fit_count: int, context: RunContext) -> None:
        self.fit_count = fit_count
        self.remaining_count = fit_count
        self._batches = batches
        self._context = context
        self._current: Batch | None = None
        self._fold_offset = 0
        # By the first cell's key.
        self._fold_seconds: dict[str, float] = {}
        self._lock = threading.Lock()

    def take_batch(self, worker_count: int) -> Batch | None:
        """Return a batch for one of `worker_count` workers, or None if all are taken."""
        with self._lock:
            if self._current is None or self._fold_offset >= len(self._current.folds):
                self._current = next(self._batches, None)
                self._fold_offset = 0
            if self._current is None:
                return None
            start = self._fold_offset
            self._fold_offset += self._compute_fold_count(self._current, worker_count)
            batch = replace(self._current, folds=self._current.folds[start : self._fold_offset])
            self.remaining_count -= len(batch)
            return batch

    def _compute_fold_count(self, batch: Batch, worker_count: int) -> int:
        seconds = self._fold_seconds.get(batch.cells[0].key, math.inf)
        if self._context.times_each_fit:
            return 1
        limits = (
            TARGET_BATCH_SECONDS / max(seconds, TARGET_BATCH_SECONDS / MAX_BATCH_FOLDS),
            MAX_BATCH_ROWS / len(self._context.datasets[batch.dataset]),
            # At the end, every worker gets a part of what remains.
            math.ceil(self.remaining_count / len(batch.cells) / worker_count),
        )
        return max(1, int(min(limits)))

    def record_results(self, batch: Batch, results: list[FitResult]) -> None:
        """Update the time of a fold from `results`, which are those of `batch`."""
        seconds = sum(
            math.inf if result.error else (result.fit_seconds or 0) + (result.predict_seconds or 0)
            for result in results
        )
        self._fold_seconds[batch.cells[0].key] = seconds / len(batch.folds)
