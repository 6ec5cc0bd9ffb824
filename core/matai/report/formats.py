"""Comparisons as text, Markdown, LaTeX, CSV or JSON."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from matai.analysis.comparison import Comparison
from matai.base.errors import MataiError, quote_text, suggest_name
from matai.base.text import escape_control_characters
from matai.io.writing import iter_csv_lines
from matai.report import comparison_tables, dataset_tables
from matai.report.comparison_tables import ReportTable
from matai.report.conclusion import describe_readability_tradeoff
from matai.report.latex import render_latex
from matai.report.terminal import render_text_table

FORMATS = ("text", "markdown", "latex", "csv", "json")

_MARKDOWN_ESCAPE_PATTERN = re.compile(
    r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\w):(?=//)"
)


# By table name. These are built for each metric, and the next for each task type.
_METRIC_TABLE_BUILDERS: dict[str, Callable[[Comparison], ReportTable | None]] = {
    "scores": comparison_tables.build_scores_table,
    "curves": comparison_tables.build_learning_curve_table,
    "differences": comparison_tables.build_difference_table,
    "ranks": comparison_tables.build_rank_table,
    "control": comparison_tables.build_control_table,
}
_TASK_TABLE_BUILDERS: dict[str, Callable[[Comparison], ReportTable | None]] = {
    "picks": comparison_tables.build_tuning_table,
    "selection": comparison_tables.build_selection_table,
    "datasets": dataset_tables.build_datasets_table,
    "wrong": dataset_tables.build_misclassified_table,
    "bias": dataset_tables.build_bias_variance_table,
}
_DEFAULT_TABLES = ("scores", "curves", "picks")
_TEST_TABLES = ("differences", "ranks", "control", "selection")


def build_tables(
    comparisons: list[Comparison], tests: bool, table_names: Sequence[str] = ()
) -> list[ReportTable]:
    """Return the tables of `comparisons` in `table_names`.

    Without names, return the default tables and, if `tests` is set, those of the tests.
    """
    valid_names = _METRIC_TABLE_BUILDERS | _TASK_TABLE_BUILDERS
    for name in table_names:
        if name not in valid_names:
            raise MataiError(
                f"There is no table {quote_text(name)}. {suggest_name(name, valid_names)}"
            )
    default_names = (*_DEFAULT_TABLES, *_TEST_TABLES) if tests else _DEFAULT_TABLES
    selected_names = table_names or default_names
    # The first comparison of each task type, ordered by the last one.
    first_by_type = {comparison.task_type: comparison for comparison in reversed(comparisons)}
    primary_comparisons = list(reversed(first_by_type.values()))
    tables: list[ReportTable | None] = []
    for comparison in comparisons:
        for name, build_table in _METRIC_TABLE_BUILDERS.items():
            if name == "scores" and not table_names:
                include_audit = tests and comparison in primary_comparisons
                tables.append(_build_default_scores_table(comparison, include_audit))
            elif name in selected_names:
                tables.append(build_table(comparison))
    for name, build_table in _TASK_TABLE_BUILDERS.items():
        if name in selected_names:
            tables += map(build_table, primary_comparisons)
    if not any(tables):
        names = " or ".join(table_names)
        raise MataiError(f"These results have no {names} table. Choose another.")
    return [table for table in tables if table]


def _build_default_scores_table(comparison: Comparison, include_audit: bool) -> ReportTable:
    table = comparison_tables.build_scores_table(comparison, include_audit)
    if tradeoff := describe_readability_tradeoff(comparison):
        table.notes.append(tradeoff)
    return table


def format_comparisons(
    comparisons: list[Comparison],
    output_format: str,
    tests: bool,
    width: int,
    table_names: Sequence[str],
) -> str:
    """Return `comparisons` in `output_format`, which is one of `FORMATS`.

    `tests` and `table_names` are those of `build_tables`, and `width` applies to text.
    """
    if output_format not in FORMATS:
        hint = suggest_name(output_format, FORMATS)
        raise MataiError(f"There is no format {quote_text(output_format)}. {hint}")
    if output_format == "json" and not table_names:
        summaries = [_build_json_summary(comparison) for comparison in comparisons]
        return json.dumps(_replace_non_finite(summaries), indent=1, ensure_ascii=False)
    if output_format == "csv" and not table_names:
        records = [record for comparison in comparisons for record in build_records(comparison)]
        rows = [list(records[0]), *(list(record.values()) for record in records)]
        return "".join(iter_csv_lines(rows)).rstrip("\n")
    tables = build_tables(comparisons, tests, table_names)
    match output_format:
        case "json":
            return _render_json(tables)
        case "csv":
            return _render_csv(tables)
        case "text":
            return "\n\n\n".join(render_text_table(table, width) for table in tables)
        case "markdown":
            return "\n\n".join(map(_render_markdown, tables))
    return render_latex(tables)


def _list_text_rows(table: ReportTable) -> list[list[str]]:
    return [[name, *map(str, values)] for name, values in (*table.rows, *table.footer_rows)]


def _render_json(tables: list[ReportTable]) -> str:
    records = [
        {"title": table.title, "headers": table.headers, "rows": _list_text_rows(table)}
        for table in tables
    ]
    return json.dumps(records, indent=1, ensure_ascii=False)


def _render_csv(tables: list[ReportTable]) -> str:
    blocks = []
    for table in tables:
        # A single table has no title row, so that it can be parsed as data.
        title_rows = [[table.title]] if len(tables) > 1 else []
        rows = [*title_rows, table.headers, *_list_text_rows(table)]
        blocks.append("".join(iter_csv_lines(rows)))
    return "\n".join(blocks).rstrip("\n")


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_ESCAPE_PATTERN.sub(r"\\\g<0>", escape_control_characters(text))


def _render_markdown(table: ReportTable) -> str:
    from tabulate import tabulate

    rows = [list(map(_escape_markdown, row)) for row in _list_text_rows(table)]
    headers = list(map(_escape_markdown, table.headers))
    alignments = ["left"] + ["right"] * (len(headers) - 1)
    body = tabulate(rows, headers, "pipe", disable_numparse=True, colalign=alignments)
    title = f"**{_escape_markdown(table.title)}**"
    return "\n\n".join([title, body, *map(_escape_markdown, table.notes)])


def build_records(comparison: Comparison) -> list[dict[str, Any]]:
    """Return a record for each dataset and learner of `comparison`.

    Values have full precision, and rates are fractions.
    """
    records = []
    for task, entries in zip(comparison.tasks, comparison.entries, strict=True):
        for label, entry in zip(comparison.learners, entries, strict=True):
            difference = entry.difference
            low, high = (
                difference.compute_interval(comparison.options.alpha)
                if difference
                else (None, None)
            )
            worse, equivalent, better = entry.probabilities or (None, None, None)
            records.append(
                {
                    "dataset": task.name,
                    "learner": label,
                    "metric": comparison.metric.label,
                    "status": entry.issue.status if entry.issue else "ok",
                    "mean": entry.mean,
                    "deviation": entry.std,
                    "baseline": comparison.baseline,
                    "verdict": entry.verdict or None,
                    "difference": difference.mean if difference else None,
                    "low": low,
                    "high": high,
                    "p_value": difference.p_value if difference else None,
                    "p_worse": worse,
                    "p_equivalent": equivalent,
                    "p_better": better,
                    "undefined_folds": entry.undefined_fold_count,
                    "pooled": bool(entry.pooling),
                    "cause": entry.issue.message if entry.issue else None,
                }
            )
    return records


def _build_json_summary(comparison: Comparison) -> dict[str, Any]:
    across_datasets = None
    if comparison.can_rank:
        across_datasets = {
            "learners": comparison.ranked_learners,
            "left_out": comparison.excluded_datasets,
            "mean_ranks": comparison.mean_ranks.tolist(),
            "friedman": asdict(comparison.friedman),
            "pairwise_p": comparison.pairwise_p_values.tolist(),
        }
    return {
        "task": comparison.task_type,
        "metric": comparison.metric.label,
        "higher_is_better": comparison.metric.higher_is_better,
        **asdict(comparison.options),
        "baseline": comparison.baseline,
        "cells": build_records(comparison),
        "across_datasets": across_datasets,
    }


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON cannot represent, with None."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
