"""A batch of fits, as every executor runs it."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from matai.base.errors import format_error
from matai.base.seeds import derive_seed
from matai.base.timing import untimed_imports
from matai.base.user_warnings import suppress_warnings
from matai.components.filter_chain import make_filter_key
from matai.components.fold_fitting import FoldFitter, FoldOutcome, Timing
from matai.components.learner import Learner
from matai.components.splitter import Fold
from matai.data.dataset import Dataset
from matai.data.folds import draw_sample_mask
from matai.experiment.batches import (
    BATCH_TIME_KEY,
    ESTIMATED_TIME_KEY,
    FitResult,
    pack_decisions,
    pack_floats,
)
from matai.experiment.manifest import Cell

MAX_ERROR_LENGTH = 1000

type ResultHandler = Callable[[FitResult], None]

_TIMING_METADATA: dict[Timing, dict[str, Any] | None] = {
    Timing.MEASURED: None,
    Timing.REUSED_WORK: {ESTIMATED_TIME_KEY: True},
    Timing.BATCH_MEAN: {BATCH_TIME_KEY: True},
}


class SeededFold(NamedTuple):
    fold_id: int
    fold: Fold
    seed: int


@dataclass(frozen=True)
class Batch:
    """The fits of each of `cells` on each of `folds`. The cells have one dataset and fraction."""

    cells: list[Cell]
    # For each cell: whether another learner with its warm-start key is fitted on the same folds.
    warm_start_flags: list[bool]
    folds: list[SeededFold]

    def __len__(self) -> int:
        return len(self.cells) * len(self.folds)

    @property
    def dataset(self) -> str:
        return self.cells[0].dataset

    def iter_single_fits(self) -> Iterator[Batch]:
        """Yield a batch for each fit, in an order that still lets a fold's fits share work."""
        for fold in self.folds:
            for cell, flag in zip(self.cells, self.warm_start_flags, strict=True):
                yield Batch([cell], [flag], [fold])

    def make_failures(self, message: str) -> list[FitResult]:
        """Return a failed result for every fit, with `message` as its error."""
        return [_make_failure(cell, fold, message) for fold in self.folds for cell in self.cells]


@dataclass(frozen=True)
class RunContext:
    """The datasets and learners that batches name, and the code that a worker needs to run them."""

    datasets: dict[str, Dataset]
    learners: dict[str, Learner]
    plugin_files: dict[str, str]
    package_hashes: dict[str, str]
    timeout: float | None
    # Whether a metric is a time, so that no two folds may be fitted in one call.
    times_each_fit: bool

    def get_sharing_key(self, label: str) -> object:
        """Return a key that is equal for the learners that can share work with `label`.

        They have the same first filter or, if they have no filters, the same warm-start key.
        """
        learner = self.learners[label]
        return make_filter_key(learner._filters[0]) if learner._filters else learner._warm_start_key

    def releases_gil(self, label: str) -> bool:
        """Return whether the learner `label` may run on a thread."""
        return self.learners[label].overall_capabilities().releases_gil


class BatchRunner:
    """Runs one thread's batches, and keeps what the next batch of the same dataset can reuse."""

    def __init__(self, learners: Mapping[str, Learner], datasets: Mapping[str, Dataset]) -> None:
        self._learners = learners
        self._datasets = datasets
        self._fitter: FoldFitter | None = None

    def run(self, batch: Batch, handle_result: ResultHandler) -> None:
        """Call `handle_result` for each fit of `batch`. An exception becomes a failed result."""
        data = self._datasets[batch.dataset]
        if self._fitter is None or self._fitter.data is not data:
            self._fitter = FoldFitter(data)
        learners = [self._learners[cell.learner] for cell in batch.cells]
        folds = [_sample_training_rows(data, fold, batch.cells[0].fraction) for fold in batch.folds]
        seeds = [fold.seed for fold in batch.folds]

        def handle_outcome(outcome: FoldOutcome) -> None:
            cell = batch.cells[outcome.learner_index]
            handle_result(_make_result(cell, batch.folds[outcome.fold_index], outcome))

        with suppress_warnings(), untimed_imports:
            self._fitter.fit_folds(learners, batch.warm_start_flags, folds, seeds, handle_outcome)


def _sample_training_rows(data: Dataset, seeded: SeededFold, fraction: float) -> Fold:
    """Return the fold with `fraction` of its training rows, for a learning curve."""
    if fraction == 1:
        return seeded.fold
    rows = seeded.fold.get_training_rows(len(data))
    mask = draw_sample_mask(data.take(rows), fraction, derive_seed(seeded.seed, "fraction"))
    return replace(seeded.fold, train=rows[mask])


def _make_failure(cell: Cell, fold: SeededFold, message: str) -> FitResult:
    return FitResult(cell.key, fold.fold_id, message[:MAX_ERROR_LENGTH])


def _make_result(cell: Cell, fold: SeededFold, outcome: FoldOutcome) -> FitResult:
    if isinstance(outcome.result, BaseException):
        return _make_failure(cell, fold, format_error(outcome.result))
    scores, decisions, size, details, predict_seconds = outcome.result
    try:
        return FitResult(
            cell.key,
            fold.fold_id,
            None,
            outcome.fit_seconds,
            predict_seconds,
            None if size is None else float(size),
            json.dumps(details, default=str) if details else None,
            pack_floats(scores),
            pack_decisions(decisions),
            _TIMING_METADATA[outcome.timing],
        )
    except Exception as error:
        # A plugin's `size` or `details` has the wrong type.
        return _make_failure(cell, fold, format_error(error))
