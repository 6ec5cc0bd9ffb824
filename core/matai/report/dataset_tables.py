"""Tables of the datasets and their rows."""

import numpy as np

from matai.analysis.comparison import Comparison
from matai.analysis.rows import compute_bias_variance, find_always_misclassified, iter_fitted_cells
from matai.experiment.manifest import Task
from matai.report.comparison_tables import ReportTable, make_text_row

MAX_LISTED_ROWS = 20


def _list_evaluated_tasks(comparison: Comparison, selected_task: Task | None = None) -> list[Task]:
    tasks = [selected_task] if selected_task else comparison.tasks
    return [task for task in tasks if task.fold_ids]


def build_datasets_table(comparison: Comparison) -> ReportTable | None:
    """Return the size and target statistics of each dataset of `comparison`, or None if none."""
    is_classification = comparison.task_type == "classification"
    rows = []
    for task in _list_evaluated_tasks(comparison):
        texts = [f"{task.row_count:,}", f"{task.feature_count:,}"]
        if task.nominal_count is None:
            texts += ["", "", ""]
        else:
            texts += [
                f"{task.feature_count - task.nominal_count:,}",
                f"{task.nominal_count:,}",
                f"{100 * task.missing_fraction:.1f}",
            ]
        targets, weights = comparison.score_table.store.read_targets(task.fingerprint)
        if is_classification:
            class_weights = np.bincount(targets.astype(np.intp), weights)
            majority_percentage = 100 * class_weights.max() / class_weights.sum()
            texts += [str(np.count_nonzero(class_weights)), f"{majority_percentage:.1f}"]
        else:
            mean = np.average(targets, weights=weights)
            std = np.sqrt(np.average((targets - mean) ** 2, weights=weights))
            texts += [f"{mean:.4g}", f"{std:.4g}"]
        rows.append(make_text_row(task.name, *texts))
    headers = ["Dataset", "Rows", "Attributes", "Numeric", "Nominal", "Missing (%)"]
    headers += ["Classes", "Largest (%)"] if is_classification else ["Mean", "Deviation"]
    return ReportTable(f"The {comparison.task_type} datasets", headers, rows) if rows else None


def build_misclassified_table(
    comparison: Comparison, selected_task: Task | None = None
) -> ReportTable | None:
    """Return the rows that every learner of `comparison` always misclassifies, or None if none.

    With `selected_task`, only that dataset is listed.
    """
    if comparison.task_type != "classification":
        return None
    store = comparison.score_table.store
    rows = []
    notes = []
    for task in _list_evaluated_tasks(comparison, selected_task):
        row_indices, predictions = find_always_misclassified(comparison.score_table, task)
        targets, _ = store.read_targets(task.fingerprint)
        row_numbers, extra_columns = store.read_row_metadata(task)
        # A file row with a count expands to several rows, and is listed once.
        _, first_indices = np.unique(row_numbers[row_indices], return_index=True)
        for index in first_indices[:MAX_LISTED_ROWS]:
            row = row_indices[index]
            actual = task.classes[int(targets[row])]
            predicted = task.classes[predictions[index]]
            extras = ", ".join(f"{name}={values[row]}" for name, values in extra_columns.items())
            rows.append(make_text_row(task.name, str(row_numbers[row]), actual, predicted, extras))
        omitted_count = len(first_indices) - MAX_LISTED_ROWS
        if omitted_count > 0:
            notes.append(f"{task.name} has {omitted_count:,} more: see --predictions.")
    headers = ["Dataset", "Row", "Actual", "Mostly predicted"]
    if any(values[-1].text for _, values in rows):
        headers.append("Kept")
    else:
        rows = [(name, values[:-1]) for name, values in rows]
    title = "Rows that every learner gets wrong, in every repeat"
    return ReportTable(title, headers, rows, notes=notes) if rows else None


def build_bias_variance_table(
    comparison: Comparison, selected_task: Task | None = None
) -> ReportTable | None:
    """Return the bias-variance decomposition for `comparison`, or None if it has no repeats.

    With `selected_task`, only that dataset is listed.
    """
    is_classification = comparison.task_type == "classification"
    rows = []
    for task in _list_evaluated_tasks(comparison, selected_task):
        for cell in iter_fitted_cells(comparison.score_table, task):
            terms = compute_bias_variance(comparison.score_table, cell)
            if terms:
                texts = [
                    f"{100 * value:.2f}" if is_classification else f"{value:.4g}"
                    for value in (sum(terms), *terms)
                ]
                rows.append(make_text_row(task.name, cell.learner, *texts))
    note = (
        "After Kohavi and Wolpert, from each row's predictions over the repeats. Bias is squared, "
        "and holds the noise. The more the training sets overlap, the less variance shows."
    )
    title = f"Bias and variance of the {'error (%)' if is_classification else 'squared error'}"
    headers = ["Dataset", "Learner", "Error", "Bias", "Variance"]
    return ReportTable(title, headers, rows, notes=[note]) if rows else None
