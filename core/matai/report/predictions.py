"""Predictions as tables: a model's for some rows of a file, and those that an experiment stored."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from matai.base.text import escape_control_characters
from matai.components.model import Model
from matai.data.dataset import Dataset
from matai.experiment.manifest import Cell
from matai.experiment.scoring import ScoreTable
from matai.io.writing import iter_csv_lines

# Columns that are copied to the output without being features: their text values, by name.
type PassthroughColumns = dict[str, list[str]]


def format_predictions_csv(
    model: Model, data: Dataset, row_indices: Sequence[int], passthrough: PassthroughColumns
) -> str:
    """Return CSV of the `passthrough` columns and `model`'s output for `row_indices` of `data`."""
    scores = model.scores(data.take(row_indices))
    decisions = model.compute_decisions(scores).tolist()
    header = [*passthrough, "prediction", *(f"p({name})" for name in model.classes)]
    rows = []
    for row_index, decision, row_scores in zip(
        row_indices, decisions, scores.tolist(), strict=True
    ):
        outputs = [model.classes[decision], *row_scores] if model.classes else [decision]
        rows.append([*(values[row_index] for values in passthrough.values()), *outputs])
    return "".join([*iter_csv_lines([header]), *iter_csv_lines(rows)]).rstrip("\n")


def format_explanations(
    model: Model, data: Dataset, row_indices: Sequence[int], passthrough: PassthroughColumns
) -> str:
    """Return `model`'s explanations for `row_indices` of `data`, headed by `passthrough` values."""
    explanations = model.explain(data.take(row_indices))
    paragraphs = []
    for row_index, explanation in zip(row_indices, explanations, strict=True):
        names = [f"Row {row_index + 1}", *(values[row_index] for values in passthrough.values())]
        paragraphs.append(f"{escape_control_characters(', '.join(names))}: {explanation}")
    return "\n\n".join(paragraphs)


class StoredPredictions:
    """The test predictions in `score_table`, as a table with the headers `columns`."""

    def __init__(self, score_table: ScoreTable) -> None:
        tasks = [task for task in score_table.manifest.tasks if task.fold_ids]
        self._score_table = score_table
        self._row_metadata = {
            task.name: score_table.store.read_row_metadata(task) for task in tasks
        }
        columns = ["dataset", "learner", "repeat", "fold", "row", "truth", "prediction"]
        columns += dict.fromkeys(f"p({name})" for task in tasks for name in task.classes)
        self._passthrough_headers: dict[str, str] = {}
        for _, passthrough in self._row_metadata.values():
            for name in passthrough:
                self._passthrough_headers[name] = f"kept {name}" if name in columns else name
        self.columns = [*columns, *self._passthrough_headers.values()]

    def iter_blocks(self) -> Iterator[dict[str, Any]]:
        """Yield the columns of each dataset and learner. A failed fit has no rows."""
        for cell in self._score_table.manifest.cells:
            if cell.key and cell.fraction == 1 and (block := self._read_block(cell)):
                yield block

    def _read_block(self, cell: Cell) -> dict[str, Any]:
        store = self._score_table.store
        task = self._score_table.get_task(cell)
        fits = store.iter_fits(cell.key, task.fold_ids)
        fold_arrays = []
        for repeat, fold, fit in zip(task.repeat_numbers, task.fold_numbers, fits, strict=True):
            if fit:
                row_count = len(fit.test_indices)
                numbers = np.full(row_count, repeat), np.full(row_count, fold)
                fold_arrays.append((*numbers, fit.test_indices, fit.decisions, fit.scores))
        if not fold_arrays:
            return {}
        arrays = map(np.concatenate, zip(*fold_arrays, strict=True))
        repeats, folds, row_indices, decisions, scores = arrays
        targets = store.read_targets(task.fingerprint)[0][row_indices]
        row_numbers, passthrough = self._row_metadata[cell.dataset]
        if task.classes:
            classes = np.array(task.classes, object)
            targets = classes[targets.astype(np.intp)]
            decisions = classes[decisions.astype(np.intp)]
        block = {
            "dataset": np.full(len(row_indices), cell.dataset, object),
            "learner": np.full(len(row_indices), cell.learner, object),
            "repeat": repeats,
            "fold": folds,
            "row": row_numbers[row_indices].astype(np.int64),
            "truth": targets,
            "prediction": decisions,
        }
        for name, probabilities in zip(task.classes, scores.T, strict=False):
            block[f"p({name})"] = probabilities
        for name, values in passthrough.items():
            block[self._passthrough_headers[name]] = np.array(values, object)[row_indices]
        return block

    def iter_rows(self) -> Iterator[Sequence[Any]]:
        """Yield the header, then each row. A column that a dataset lacks holds None."""
        yield self.columns
        for block in self.iter_blocks():
            empty = np.full(len(block["row"]), None)
            yield from zip(*(block.get(name, empty).tolist() for name in self.columns), strict=True)
