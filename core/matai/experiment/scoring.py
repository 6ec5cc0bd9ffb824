"""Scores computed from stored predictions."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import MataiError, SpecError
from matai.components.evaluator import Evaluator, Predictions, compute_score
from matai.experiment.batches import ESTIMATED_TIME_KEY
from matai.experiment.code_hash import CodeHasher
from matai.experiment.manifest import Cell, Manifest, Metric, Task, compute_score_key
from matai.experiment.shorthand import format_spec, parse_component
from matai.experiment.store import Store
from matai.metrics.aggregation import AggregateScore, PoolingReason, aggregate_scores
from matai.registry import Registry

MAX_CACHED_SCORE_VALUES = 1_000_000


class CellStatus(StrEnum):
    """Why a cell has no mean. The values are for display: compare with the members."""

    UNSUPPORTED = "n/a"
    FAILED = "failed"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class CellIssue:
    """Why a cell has no mean. `message` completes a sentence that starts with its learner."""

    status: CellStatus
    message: str


@dataclass
class ScoreTable:
    """The scores of every cell in `manifest`, computed on demand from `store`."""

    store: Store
    manifest: Manifest
    registry: Registry
    evaluators: dict[str, Evaluator] = field(default_factory=dict)
    # For merged runs, by dataset and learner: the task whose folds the cell was tested on.
    cell_tasks: dict[tuple[str, str], Task] = field(default_factory=dict)
    # By dataset, learner and metric. A published cell has an empty `key`.
    published_means: dict[tuple[str, str, str], float] = field(default_factory=dict)
    # By dataset and learner: the unit of a published mean's last digit.
    resolutions: dict[tuple[str, str], float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.tasks = {task.name: task for task in self.manifest.tasks}
        self._cells = {
            (cell.dataset, cell.learner, cell.fraction): cell for cell in self.manifest.cells
        }
        self._issues: dict[Cell, CellIssue | None] = {}
        self._aggregates: dict[tuple[Cell, str], AggregateScore] = {}

    def get_cell(self, dataset: str, learner: str, fraction: float = 1.0) -> Cell:
        """Return the cell of `learner` on `dataset`, trained on `fraction` of the rows."""
        return self._cells[dataset, learner, fraction]

    def get_task(self, cell: Cell) -> Task:
        """Return the task whose folds `cell` was tested on."""
        return self.cell_tasks.get((cell.dataset, cell.learner)) or self.tasks[cell.dataset]

    def get_issue(self, cell: Cell) -> CellIssue | None:
        """Return why `cell` has no mean, or None if it has one."""
        if cell not in self._issues:
            self._issues[cell] = self._find_issue(cell)
        return self._issues[cell]

    def _find_issue(self, cell: Cell) -> CellIssue | None:
        if cell.unsupported_reason:
            return CellIssue(CellStatus.UNSUPPORTED, cell.unsupported_reason)
        if not cell.key:
            return None
        fold_ids = self.get_task(cell).fold_ids
        errors = self.store.read_errors(cell.key)
        error_counts = Counter(filter(None, map(errors.get, fold_ids)))
        if error_counts:
            summary = " ".join(f"{error.rstrip('.')}." for error, _ in error_counts.most_common(2))
            message = f"failed on {error_counts.total()} of {len(fold_ids)} folds: {summary}"
            return CellIssue(CellStatus.FAILED, message)
        pending_count = sum(fold_id not in errors for fold_id in fold_ids)
        if pending_count:
            message = f"has {pending_count} of {len(fold_ids)} folds still to run"
            return CellIssue(CellStatus.UNFINISHED, message)
        return None

    def refresh_metrics(self) -> None:
        """Update each metric to its evaluator's current code, if that is still registered."""
        hasher = CodeHasher(self.registry)
        for index, metric in enumerate(self.manifest.metrics):
            with suppress(MataiError):
                evaluator = self._get_evaluator(metric)
                self.manifest.metrics[index] = Metric.from_evaluator(
                    metric.label, evaluator, hasher.hash_component(evaluator)
                )

    def resolve_metric(self, name_or_spec: Any) -> Metric:
        """Return the run's metric labelled `name_or_spec`, or build one from that spec."""
        for metric in self.manifest.metrics:
            if metric.label == name_or_spec:
                return metric
        spec = parse_component(name_or_spec)
        evaluator = self.registry.build(Evaluator, spec)
        self.evaluators[format_spec(spec)] = evaluator
        return Metric.from_evaluator(
            format_spec(spec), evaluator, CodeHasher(self.registry).hash_component(evaluator)
        )

    def iter_predictions(
        self, cell: Cell, fold_count: int | None = None
    ) -> Iterator[Predictions | None]:
        """Yield the predictions of `cell` on every fold, or on the first `fold_count`.

        A fit that failed or has not run yields None.
        """
        task = self.get_task(cell)
        targets, weights = self.store.read_targets(task.fingerprint)
        truth = targets.astype(np.intp) if task.classes else targets
        classes = tuple(task.classes)
        costs = None if task.costs is None else np.array(task.costs)
        for fit in self.store.iter_fits(cell.key, task.fold_ids[:fold_count]):
            yield fit and Predictions(
                truth.take(fit.test_indices),
                fit.scores,
                weights.take(fit.test_indices),
                classes,
                fit.baseline,
                task.positive_index,
                fit.fit_seconds,
                fit.predict_seconds,
                fit.size,
                fit.decisions,
                costs,
            )

    def read_first_repeat(self, cell: Cell) -> list[Predictions]:
        """Return the predictions of `cell` on the successful folds of the first repeat."""
        fold_count = self.get_task(cell).repeat_numbers.count(1)
        return [fold for fold in self.iter_predictions(cell, fold_count) if fold]

    def read_details(self, cell: Cell) -> list[dict[str, Any]]:
        """Return `Model.details` for each fold of `cell`, such as its tuned parameters."""
        details = self.store.read_details(cell.key)
        return [details.get(fold_id, {}) for fold_id in self.get_task(cell).fold_ids]

    def has_metadata_key(self, cell: Cell, key: str) -> bool:
        """Return whether the `FitResult.metadata` of any fit of `cell` has `key`."""
        metadata = self.store.read_metadata(cell.key)
        return any(key in metadata.get(fold_id, {}) for fold_id in self.get_task(cell).fold_ids)

    def has_estimated_time(self, cell: Cell) -> bool:
        """Return whether any fit of `cell` reused another learner's work."""
        return self.has_metadata_key(cell, ESTIMATED_TIME_KEY)

    def get_aggregate(self, cell: Cell, metric: Metric) -> AggregateScore:
        """Return the scores of `cell` on `metric`.

        The mean is NaN if the cell has an issue: it is never taken over a subset of the folds.
        """
        if (cell, metric.label) not in self._aggregates:
            self.compute_scores([metric])
        return self._aggregates[cell, metric.label]

    def get_fold_scores(self, cell: Cell, metric: Metric) -> Floats:
        """Return `metric` on each fold of `cell`, with NaN if undefined or not fitted."""
        return self.get_aggregate(cell, metric).fold_scores

    def get_mean(self, cell: Cell, metric: Metric) -> float:
        """Return the mean of `metric` for `cell`, or NaN if there is none."""
        return self.get_aggregate(cell, metric).mean

    def compute_scores(
        self, metrics: Sequence[Metric], cells: Sequence[Cell] | None = None
    ) -> None:
        """Score `cells`, by default all, reading their predictions once for all of `metrics`."""
        scores_to_cache = {}
        for cell in self.manifest.cells if cells is None else cells:
            task = self.get_task(cell)
            pending = {}
            for metric in metrics:
                if (cell, metric.label) in self._aggregates:
                    continue
                key = compute_score_key(cell.key, task, metric.code_hash)
                aggregate = self._find_aggregate(cell, metric, key)
                if aggregate is None:
                    pending[metric.label] = key, metric
                else:
                    self._aggregates[cell, metric.label] = aggregate
            if not pending:
                continue
            evaluators = [self._get_evaluator(metric) for _, metric in pending.values()]
            aggregates = self._score_cell(cell, task, evaluators)
            for (key, metric), aggregate in zip(pending.values(), aggregates, strict=True):
                self._aggregates[cell, metric.label] = aggregate
                if not self.get_issue(cell):
                    scores_to_cache[key] = aggregate.to_array()
        self.store.add_cached_scores(scores_to_cache)

    def _find_aggregate(self, cell: Cell, metric: Metric, key: str) -> AggregateScore | None:
        """Return an undefined, published or cached score, or None if it must be computed."""
        task = self.get_task(cell)
        missing_scores = [np.nan] * len(task.fold_ids)
        if cell.unsupported_reason or not metric.supports_task(task.task_type):
            return _make_aggregate_without_mean(missing_scores)
        if not cell.key:
            mean = self.published_means.get((cell.dataset, cell.learner, metric.label), math.nan)
            return _make_aggregate_without_mean(missing_scores)._replace(mean=mean)
        if self.get_issue(cell):
            return None
        cached = self.store.read_cached_scores(key)
        return None if cached is None else AggregateScore.from_array(cached)

    def _get_evaluator(self, metric: Metric) -> Evaluator:
        if metric.label not in self.evaluators:
            try:
                self.evaluators[metric.label] = self.registry.build(Evaluator, metric.spec)
            except SpecError as error:
                raise MataiError(
                    f"{error} If a file defines it, name that with --plugin."
                ) from None
        return self.evaluators[metric.label]

    def _score_cell(
        self, cell: Cell, task: Task, evaluators: list[Evaluator]
    ) -> list[AggregateScore]:
        if not self.get_issue(cell):

            def iter_folds() -> Iterable[Predictions]:
                return filter(None, self.iter_predictions(cell))

            value_count = task.row_count * task.repeat_numbers[-1] * max(len(task.classes), 1)
            # Pooling reads the folds again, so those of a small dataset are kept.
            cached_folds = list(iter_folds()) if value_count <= MAX_CACHED_SCORE_VALUES else []
            return aggregate_scores(
                evaluators, lambda: cached_folds or iter_folds(), task.repeat_numbers
            )
        aggregates = []
        for evaluator in evaluators:
            folds = self.iter_predictions(cell)
            scores = [compute_score(evaluator, fold) if fold else np.nan for fold in folds]
            aggregates.append(_make_aggregate_without_mean(scores))
        return aggregates


def _make_aggregate_without_mean(fold_scores: list[float]) -> AggregateScore:
    return AggregateScore(
        np.array(fold_scores), math.nan, PoolingReason.NONE, np.full(len(fold_scores), np.nan)
    )
