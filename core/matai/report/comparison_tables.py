"""The tables of a comparison, independent of the output format."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from matai.analysis.comparison import Comparison, ComparisonEntry, Verdict
from matai.analysis.ranks import compare_with_control, compute_critical_difference
from matai.experiment.batches import BATCH_TIME_KEY
from matai.experiment.manifest import PUBLISHED_LEARNER, Task
from matai.experiment.scoring import CellStatus
from matai.experiment.shorthand import format_spec
from matai.metrics.aggregation import PoolingReason

SELECTED_FEATURES_KEY = "kept"
MAX_LISTED_FEATURES = 25

VERDICT_SYMBOLS = {Verdict.BETTER: "+", Verdict.WORSE: "-", Verdict.EQUIVALENT: "="}
POOLING_REASONS = {
    PoolingReason.UNDEFINED_SCORE: "{} is undefined on some folds",
    PoolingReason.SMALL_FOLDS: "the folds are too small for {}",
    PoolingReason.UNEQUAL_FOLDS: "the folds differ in weight",
    PoolingReason.MISSING_CLASS: "some folds lack a class",
}
POST_HOC_NAMES = {
    "wilcoxon": "Wilcoxon signed-rank test with Holm's correction",
    "nemenyi": "Nemenyi test",
}


class TableValue(NamedTuple):
    """A formatted value, with its standard deviation and test verdict if it has them."""

    text: str
    std: str = ""
    verdict: Verdict = Verdict.NOT_TESTED
    is_best: bool = False

    def __str__(self) -> str:
        parts = self.text, self.std and f"± {self.std}", VERDICT_SYMBOLS.get(self.verdict, "")
        return " ".join(filter(None, parts))


type TableRow = tuple[str, list[TableValue]]


@dataclass(frozen=True)
class ReportTable:
    title: str
    headers: list[str]
    rows: list[TableRow]
    footer_rows: list[TableRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def make_text_row(name: str, *texts: str) -> TableRow:
    """Return a row with the header `name` and the values `texts`."""
    return name, [TableValue(text) for text in texts]


def format_metric_title(comparison: Comparison) -> str:
    """Return the label of the metric of `comparison`, with "(%)" for a rate."""
    return comparison.metric.label + (" (%)" if comparison.metric.is_rate else "")


def format_score(comparison: Comparison, value: float, reference: float | None = None) -> str:
    """Return `value` with the decimals that suit the magnitude of `reference`, or else its own."""
    if math.isnan(value):
        return ""
    digits = comparison.options.digits
    if digits is not None or comparison.metric.is_rate:
        return f"{comparison.display_scale * value:.{2 if digits is None else digits}f}"
    magnitude = abs(value if reference is None else reference)
    if magnitude and not 1e-5 <= magnitude < 1e9:
        return f"{value:.3e}"
    exponent = math.floor(math.log10(magnitude)) if magnitude else 0
    digits = max(0, 3 - exponent) if exponent >= 0 else max(3, 2 - exponent)
    return f"{value:.{digits}f}"


def format_p_value(p_value: float) -> str:
    """Return `p_value` for a table."""
    return "<0.0001" if p_value < 1e-4 else f"{p_value:.4f}"


def format_p_expression(p_value: float) -> str:
    """Return `p_value` for a sentence."""
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.4f}"


def _compute_max_abs_mean(entries: list[ComparisonEntry]) -> float:
    return max((abs(entry.mean) for entry in entries if not math.isnan(entry.mean)), default=0.0)


def _format_entries(comparison: Comparison, entries: list[ComparisonEntry]) -> list[TableValue]:
    """Every entry that rounds to the same text as the best one is marked as best."""
    reference = _compute_max_abs_mean(entries)
    means = [entry.mean for entry in entries if not math.isnan(entry.mean)]
    best_mean = math.nan
    if len(means) > 1:
        best_mean = max(means) if comparison.metric.higher_is_better else min(means)
    best_text = format_score(comparison, best_mean, reference)
    values = [_format_entry(comparison, entry, reference) for entry in entries]
    return [value._replace(is_best=value.text == best_text) for value in values]


def _format_entry(comparison: Comparison, entry: ComparisonEntry, reference: float) -> TableValue:
    if entry.issue or math.isnan(entry.mean):
        return TableValue(entry.issue.status if entry.issue else "undefined")
    std = format_score(comparison, entry.std, reference) if comparison.options.deviations else ""
    return TableValue(format_score(comparison, entry.mean, reference), std, entry.verdict)


def _build_footer_rows(comparison: Comparison) -> list[TableRow]:
    def make_ranked_row(name: str, texts: list[str]) -> TableRow:
        by_label = dict(zip(comparison.ranked_learners, texts, strict=True))
        return make_text_row(name, *(by_label.get(label, "") for label in comparison.learners))

    rows = []
    if len(comparison.complete_means) and len(comparison.tasks) > 1:
        averages = comparison.complete_means.mean(axis=0)
        texts = [format_score(comparison, average, np.abs(averages).max()) for average in averages]
        rows.append(make_ranked_row("Average", texts))
    if comparison.can_rank:
        rows.append(make_ranked_row("Mean rank", [f"{rank:.2f}" for rank in comparison.mean_ranks]))
    records = [comparison.count_wins_ties_losses(label) for label in comparison.learners]
    if any(map(any, records)):
        texts = ["/".join(map(str, record)) if any(record) else "" for record in records]
        rows.append(make_text_row("Win/tie/loss", *texts))
    return rows


def build_scores_table(comparison: Comparison, include_audit: bool = False) -> ReportTable:
    """Return the mean scores of `comparison`. `include_audit` adds the datasets' audit warnings."""
    rows = [
        (task.name, _format_entries(comparison, entries))
        for task, entries in zip(comparison.tasks, comparison.entries, strict=True)
    ]
    footer_rows = _build_footer_rows(comparison)
    direction = "higher" if comparison.metric.higher_is_better else "lower"
    title = f"{format_metric_title(comparison)}, {direction} is better"
    notes = [*_build_method_notes(comparison), *_build_cell_notes(comparison)]
    if include_audit:
        for task in comparison.tasks:
            notes += [f"Check {task.name}: {warning}" for warning in task.audit_warnings]
    return ReportTable(title, ["Dataset", *comparison.learners], rows, footer_rows, notes)


def _build_method_notes(comparison: Comparison) -> list[str]:
    tasks = [task for task in comparison.tasks if task.fold_ids]
    notes = [_describe_splitters(comparison), *_build_data_notes(tasks)] if tasks else []
    specs = comparison.score_table.manifest.learners
    published = [label for label, spec in specs.items() if spec["use"] == PUBLISHED_LEARNER]
    if published:
        notes.append(
            f"{', '.join(published)}: published means, which enter only the averages and ranks. "
            "Each dataset is ranked at its published precision."
        )
    if any(entry.verdict for entries in comparison.entries for entry in entries):
        notes.append(_describe_verdict_symbols(comparison))
    if len(comparison.learners) > 1:
        notes += _build_untested_notes(comparison, tasks)
    is_binary_average = comparison.metric.spec.get("average", "auto") in ("auto", "positive")
    if comparison.metric.uses_positive_class and tasks and is_binary_average:
        notes.append(f"The positive class is {', '.join(map(_describe_positive_class, tasks))}.")
    if comparison.excluded_datasets and len(comparison.tasks) > 1:
        names = ", ".join(comparison.excluded_datasets)
        notes.append(f"Averages and ranks leave out {names}, where a learner has no result.")
    return notes


def _describe_splitters(comparison: Comparison) -> str:
    score_table = comparison.score_table
    # Merged runs may have split one dataset in several ways, so each cell has its own task.
    cell_tasks = [
        score_table.get_task(cell)
        for cell in score_table.manifest.cells
        if cell.key and score_table.tasks[cell.dataset].task_type == comparison.task_type
    ]
    distinct_tasks = {id(task): task for task in cell_tasks}
    splitters = dict.fromkeys(format_spec(task.splitter) for task in distinct_tasks.values())
    has_std = any(not math.isnan(entry.std) for entries in comparison.entries for entry in entries)
    shows_std = has_std and comparison.options.deviations
    return f"{'Mean ± deviation over folds' if shows_std else 'Scored'} by {'; '.join(splitters)}."


def _describe_verdict_symbols(comparison: Comparison) -> str:
    options = comparison.options
    if options.test == "t":
        return (
            f"+ better, - worse than {comparison.baseline}: corrected resampled t-test, "
            f"p ≤ {options.alpha:g}."
        )
    default_rope = "1 point" if comparison.metric.is_rate else "1% of the baseline"
    rope = default_rope if options.rope is None else format_score(comparison, options.rope)
    return (
        f"+ better than, - worse than, = within {rope} of {comparison.baseline}: Bayesian "
        f"correlated t-test, probability ≥ {1 - options.alpha:g}."
    )


def _describe_positive_class(task: Task) -> str:
    if task.positive_index is None:
        return f"each in turn on {task.name}"
    return f"{task.classes[task.positive_index]!r} on {task.name}"


def _build_untested_notes(comparison: Comparison, tasks: list[Task]) -> list[str]:
    score_table = comparison.score_table
    baseline = comparison.baseline
    datasets_by_reason = defaultdict(list)
    for task in tasks:
        if task.untestable_reason:
            datasets_by_reason[task.untestable_reason].append(task.name)
        if not score_table.cell_tasks:
            continue
        for label in comparison.learners:
            are_fitted = all(
                score_table.get_cell(task.name, name).key for name in (label, baseline)
            )
            if are_fitted and not comparison.has_same_folds(task, label, baseline):
                reason = f"{label} was tested on other folds than {baseline}"
                datasets_by_reason[reason].append(task.name)
    return [
        f"No marks on {', '.join(names)}: {reason}." for reason, names in datasets_by_reason.items()
    ]


def _format_columns_by_dataset(tasks: list[Task], columns: list[str | None]) -> str:
    """Name the column of each of `tasks`, grouping the datasets that have the same one."""
    datasets = defaultdict(list)
    for task, column in zip(tasks, columns, strict=True):
        datasets[column].append(task.name)
    if len(datasets) == 1:
        return repr(columns[0])
    # The most frequent column's datasets are not listed, which keeps the note short.
    mode = None if None in datasets else max(datasets, key=lambda column: len(datasets[column]))
    parts = [
        f"{column!r} on {', '.join(names)}"
        for column, names in datasets.items()
        if column not in (mode, None)
    ]
    if mode is not None:
        parts.append(f"{mode!r} on the rest")
    return "; ".join(parts)


def _build_data_notes(tasks: list[Task]) -> list[str]:
    targets = _format_columns_by_dataset(tasks, [task.target for task in tasks])
    notes = [f"The target is {targets}."]
    if any(task.group for task in tasks):
        groups = _format_columns_by_dataset(tasks, [task.group for task in tasks])
        notes.append(f"Folds keep together the groups of {groups}.")
    weighted_datasets = [task.name for task in tasks if task.is_weighted]
    if weighted_datasets:
        notes.append(f"Scores are weighted on {', '.join(weighted_datasets)}.")
    return notes


def _build_cell_notes(comparison: Comparison) -> list[str]:
    score_table = comparison.score_table
    # By learner and note.
    datasets: dict[tuple[str, str], list[str]] = defaultdict(list)
    for task, entries in zip(comparison.tasks, comparison.entries, strict=True):
        for label, entry in zip(comparison.learners, entries, strict=True):
            if note := _build_scoring_note(comparison, task, entry):
                datasets[label, note].append(task.name)
            cell = score_table.get_cell(task.name, label)
            if comparison.metric.uses_fit_time and score_table.has_estimated_time(cell):
                note = f"has an estimated {comparison.metric.label}: it reused another fit's work"
                datasets[label, note].append(task.name)
            elif comparison.metric.uses_fit_time and score_table.has_metadata_key(
                cell, BATCH_TIME_KEY
            ):
                note = (
                    "was timed in batches of folds, so its times vary too little for a test. To "
                    "time each fit, run in a new directory with a time among the evaluators"
                )
                datasets[label, note].append(task.name)
    task_names = {task.name for task in comparison.tasks}
    for cell in score_table.manifest.cells:
        if cell.dataset not in task_names:
            continue
        if cell.adapter_names and cell.fraction == 1:
            note = f"is given {cell.adapter_names} inside each fold"
            datasets[cell.learner, note].append(cell.dataset)
        issue = score_table.get_issue(cell)
        if issue and (cell.fraction == 1 or issue.status is CellStatus.FAILED):
            suffix = "" if cell.fraction == 1 else f" at {cell.fraction:.0%} of the rows"
            datasets[cell.learner, issue.message.rstrip(".")].append(cell.dataset + suffix)
    learners = defaultdict(list)
    for (label, note), names in datasets.items():
        learners[", ".join(names), note].append(label)
    return [
        f"On {names}: {_format_learner_group(labels, len(comparison.learners))} {note}."
        for (names, note), labels in learners.items()
    ]


def _format_learner_group(labels: list[str], learner_count: int) -> str:
    if len(labels) == 1:
        return labels[0]
    return "each learner" if len(labels) == learner_count else f"each of {', '.join(labels)}"


def _build_scoring_note(comparison: Comparison, task: Task, entry: ComparisonEntry) -> str:
    metric = comparison.metric.label
    if math.isnan(entry.mean):
        if entry.pooling:
            reason = "it is undefined on every fold, and on their pooled predictions"
        else:
            reason = "it compares rows that one model scored, and no fold has rows of both kinds"
        return f"has no {metric}: {reason}" if entry.undefined_fold_count else ""
    if entry.pooling:
        caveat = "" if entry.std >= 0 or task.untestable_reason else ", which allows no test"
        reason = POOLING_REASONS[entry.pooling].format(metric)
        return f"is scored on each repeat's pooled predictions{caveat}, since {reason}"
    folds = f"{entry.undefined_fold_count} of {len(task.fold_ids)} folds"
    return f"has no {metric} on {folds}, which lack a class" if entry.undefined_fold_count else ""


def _read_fold_details(comparison: Comparison, task: Task, label: str) -> list[dict[str, Any]]:
    score_table = comparison.score_table
    return list(score_table.read_details(score_table.get_cell(task.name, label)))


def build_tuning_table(comparison: Comparison) -> ReportTable | None:
    """Return the most frequent tuned parameters in `comparison`, or None if there are none."""
    rows = []
    for task in comparison.tasks:
        for label in comparison.learners:
            counts: Counter[str] = Counter()
            for details in _read_fold_details(comparison, task, label):
                parameters = {key: details[key] for key in details if key != SELECTED_FEATURES_KEY}
                if parameters:
                    counts[json.dumps(parameters)] += 1
            for encoded, count in counts.most_common(3):
                spec = format_spec(json.loads(encoded)).strip()
                rows.append(make_text_row(task.name, label, spec, str(count)))
    title = "Chosen on inner folds: the three commonest picks"
    return ReportTable(title, ["Dataset", "Learner", "Picked", "Folds"], rows) if rows else None


def build_selection_table(comparison: Comparison) -> ReportTable | None:
    """Return how often each feature was selected in `comparison`, or None if none was."""
    rows = []
    for task in comparison.tasks:
        # Learners with identical selections share their rows.
        learners_by_counts = defaultdict(list)
        for label in comparison.learners:
            selections = [
                details[SELECTED_FEATURES_KEY]
                for details in _read_fold_details(comparison, task, label)
                if isinstance(details.get(SELECTED_FEATURES_KEY), list)
            ]
            counter = Counter(str(name) for names in selections for name in names)
            learners_by_counts[tuple(counter.most_common()), len(selections)].append(label)
        for (counts, fold_count), labels in learners_by_counts.items():
            frequencies = [
                (name, f"{count} of {fold_count}") for name, count in counts[:MAX_LISTED_FEATURES]
            ]
            if omitted := counts[MAX_LISTED_FEATURES:]:
                frequencies.append((f"{len(omitted):,} others", f"at most {omitted[0][1]}"))
            rows += [make_text_row(task.name, ", ".join(labels), *texts) for texts in frequencies]
    title = "How often each attribute was kept"
    return ReportTable(title, ["Dataset", "Learner", "Attribute", "Folds"], rows) if rows else None


def build_learning_curve_table(comparison: Comparison) -> ReportTable | None:
    """Return the scores of `comparison` by training fraction, or None if it has only one."""
    score_table = comparison.score_table
    fractions = sorted({cell.fraction for cell in score_table.manifest.cells})
    if len(fractions) <= 1:
        return None
    rows = []
    for task, entries in zip(comparison.tasks, comparison.entries, strict=True):
        reference = _compute_max_abs_mean(entries)
        for fraction in fractions:
            texts = []
            for label in comparison.learners:
                cell = score_table.get_cell(task.name, label, fraction)
                mean = score_table.get_mean(cell, comparison.metric)
                texts.append(format_score(comparison, mean, reference))
            rows.append(make_text_row(f"{task.name} {100 * fraction:g}%", *texts))
    title = f"Learning curves: {format_metric_title(comparison)} by share of the training rows"
    return ReportTable(title, ["Dataset", *comparison.learners], rows)


def build_difference_table(comparison: Comparison) -> ReportTable | None:
    """Return the paired tests against the baseline of `comparison`, or None if there are none."""
    is_bayesian = comparison.options.test == "bayes"
    alpha = comparison.options.alpha
    rows = []
    for task, entries in zip(comparison.tasks, comparison.entries, strict=True):
        reference = _compute_max_abs_mean(entries)
        for label, entry in zip(comparison.learners, entries, strict=True):
            if not (entry.difference and entry.probabilities):
                continue
            values = entry.difference.mean, *entry.difference.compute_interval(alpha)
            mean, low, high = (format_score(comparison, value, reference) for value in values)
            if is_bayesian:
                texts = [f"{probability:.3f}" for probability in entry.probabilities]
            else:
                texts = [f"{low} to {high}", format_p_value(entry.difference.p_value)]
            rows.append(make_text_row(task.name, label, mean, *texts))
    headers = ["Dataset", "Learner", "Difference"]
    if is_bayesian:
        headers += ["P(worse)", "P(same)", "P(better)"]
    else:
        headers += [f"{1 - alpha:.0%} interval", "p"]
    title = f"{format_metric_title(comparison)}: each learner less {comparison.baseline}"
    return ReportTable(title, headers, rows) if rows else None


def build_rank_table(comparison: Comparison) -> ReportTable | None:
    """Return the mean ranks and pairwise p-values of `comparison`, or None if it cannot rank."""
    if not comparison.can_rank:
        return None
    labels = comparison.ranked_learners
    friedman = comparison.friedman
    options = comparison.options
    order = np.argsort(comparison.mean_ranks, kind="stable").tolist()
    rows = []
    for index in order:
        p_values = [
            "" if other == index else format_p_value(comparison.pairwise_p_values[index, other])
            for other in order
        ]
        rows.append(make_text_row(labels[index], f"{comparison.mean_ranks[index]:.2f}", *p_values))
    notes = [
        f"Friedman chi-squared = {friedman.chi_squared:.3f} "
        f"({format_p_expression(friedman.chi_squared_p)}); "
        f"Iman-Davenport F = {friedman.f:.3f} ({format_p_expression(friedman.p_value)}).",
        f"Pairwise p-values are by the {POST_HOC_NAMES[options.post_hoc]}.",
    ]
    if options.post_hoc == "nemenyi":
        critical_difference = compute_critical_difference(comparison.ranking_scores, options.alpha)
        notes.append(f"The critical difference in mean rank is {critical_difference:.3f}.")
    if friedman.p_value > options.alpha:
        notes.append("The Friedman test finds no difference, so no pair counts as different.")
    unranked_learners = [label for label in comparison.learners if label not in labels]
    if excluded := [*comparison.excluded_datasets, *unranked_learners]:
        notes.append(f"Left out for lack of results: {', '.join(excluded)}.")
    title = f"{comparison.metric.label}: ranks over {len(comparison.complete_means)} datasets"
    headers = ["Learner", "Mean rank", *(labels[index] for index in order)]
    return ReportTable(title, headers, rows, notes=notes)


def build_control_table(comparison: Comparison) -> ReportTable | None:
    """Return Holm's test against the baseline of `comparison`, or None if that is not ranked."""
    if not comparison.can_rank or comparison.baseline not in comparison.ranked_learners:
        return None
    control_index = comparison.ranked_learners.index(comparison.baseline)
    alpha = comparison.options.alpha
    z_scores, p_values = compare_with_control(comparison.ranking_scores, control_index)
    rows = []
    for index in np.argsort(comparison.mean_ranks, kind="stable").tolist():
        values = [TableValue(f"{comparison.mean_ranks[index]:.2f}")]
        if index == control_index:
            values += [TableValue(""), TableValue("")]
        else:
            verdict = Verdict.NOT_TESTED
            if max(p_values[index], comparison.friedman.p_value) <= alpha:
                verdict = Verdict.BETTER if z_scores[index] > 0 else Verdict.WORSE
            values.append(TableValue(f"{z_scores[index]:.3f}"))
            values.append(TableValue(format_p_value(p_values[index]), verdict=verdict))
        rows.append((comparison.ranked_learners[index], values))
    title = f"{comparison.metric.label}: Holm's test against {comparison.baseline}"
    note = (
        f"+ better, - worse: p ≤ {alpha:g}, as in the Friedman test. Choose the control beforehand."
    )
    return ReportTable(title, ["Learner", "Mean rank", "z", "Adjusted p"], rows, notes=[note])
