"""Storing results as they arrive, and scoring cells while other fits still run."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress

from matai.base.errors import MataiError
from matai.experiment.batches import FitResult
from matai.experiment.manifest import Cell
from matai.experiment.plan import Plan
from matai.experiment.scoring import ScoreTable

SAVE_INTERVAL_SECONDS = 0.2


class ResultRecorder:
    """Adds the results of `plan` to `score_table`, and calls `show_progress(done, total)`."""

    def __init__(
        self, plan: Plan, score_table: ScoreTable, show_progress: Callable[[int, int], None]
    ) -> None:
        self._score_table = score_table
        self._show_progress = show_progress
        self._fit_count = len(plan)
        self._pending_counts: Counter[str] = Counter()
        self._cells_by_key: dict[str, list[Cell]] = defaultdict(list)
        self._completed_cells: list[Cell] = []
        for cell, mask in plan.pending:
            self._pending_counts[cell.key] += int(mask.sum())
            self._cells_by_key[cell.key].append(cell)

    def save(self, results: list[FitResult]) -> None:
        """Store `results` in one transaction."""
        self._score_table.store.add_fits(results)
        for key, count in Counter(result.cell for result in results).items():
            self._pending_counts[key] -= count
            if not self._pending_counts[key]:
                self._completed_cells += self._cells_by_key[key]
        self._show_progress(self._fit_count - self._pending_counts.total(), self._fit_count)

    def score_completed_cells(self) -> None:
        """Score the cells whose last fit has been saved since the previous call."""
        cells = self._completed_cells
        self._completed_cells = []
        # An evaluator's error is raised again by the final scoring, when every fit is stored.
        with suppress(MataiError):
            self._score_table.compute_scores(self._score_table.manifest.metrics, cells)
