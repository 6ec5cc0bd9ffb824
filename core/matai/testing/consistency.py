"""Checks that what a model prints, exports and explains agrees with what it predicts.

Each check raises AssertionError on a difference. It returns the number of comparisons that it made,
which is 0 if it does not apply to the model.
"""

import html
import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import permutations
from typing import Any

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import MataiError
from matai.base.text import escape_control_characters
from matai.base.user_warnings import suppress_warnings
from matai.columns.schema import Attribute
from matai.components.model import Model, format_predictions, get_positive_index, get_raw_score_sign
from matai.components.wrapper import Wrapper
from matai.data.alignment import align_to_schema
from matai.data.dataset import Dataset
from matai.data.preparation import prepare_training_data
from matai.export.query import Query
from matai.export.sql import MAX_COLUMNS
from matai.inspection.explanation import AVERAGE_REASON, START_REASON, Explanation
from matai.testing.rule_parser import NUMBER_PATTERN, PrintedRule, RuleParser

MAX_EXPORTED_ROWS = 200
MAX_EXPLAINED_ROWS = 40
TOLERANCE = 1e-7
# The largest error of a number that is printed with three decimals.
PRINT_TOLERANCE = 0.000501
UNDECIDED = -1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def check_printed_decisions(model: Model, rows: Dataset) -> int:
    """Evaluate the printed tree, rules and score sheets on `rows`, and compare with `predict`.

    A row is skipped where the text does not decide it: a missing value is spread over branches,
    or a value or a total is within rounding of its threshold.
    """
    if not len(rows):
        return 0
    inner_model = model
    inner_rows = model.prepare_input(rows)
    while isinstance(inner_model, Wrapper):
        if not inner_model.is_printable_as_base():
            return 0
        inner_rows = inner_model.base.prepare_input(inner_model._transform_for_base(inner_rows))
        inner_model = inner_model.base
    if inner_model.members():
        return 0
    parser = RuleParser(inner_rows)
    diagram = model.to_diagram()
    is_additive = diagram is not None and diagram.is_additive
    comparison_count = 0
    for form, text in _iter_rendered_formats(model, ("text", "rules", "sheet", "points")):
        if form in ("sheet", "points"):
            rules = parser.parse_scorecard(text)
        else:
            rules = parser.parse_rules(text) or parser.parse_tree(text, is_additive)
        check = _check_totals if is_additive else _check_outcomes
        comparison_count += check(model, rows, form, text, rules, ~parser.ambiguous_mask)
    return comparison_count


def _iter_rendered_formats(model: Model, forms: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each form that the model does not refuse, with its text."""
    for form in forms:
        try:
            text = model.draw(form)
        except MataiError:
            continue
        yield form, text


def _check_outcomes(
    model: Model, rows: Dataset, form: str, text: str, rules: list[PrintedRule], row_mask: Array
) -> int:
    """Compare each row's prediction with the outcome of the first rule that it matches."""
    predictions = model.predict(rows)
    is_pending = row_mask.copy()
    spreads_missing = "A missing value meets a condition in part" in text
    if default := re.search(r"^Any other value, .*? means (.*)\.$", text, re.MULTILINE):
        rules = [*rules, *RuleParser(rows).parse_rules(f"otherwise {default[1]}")]
    comparison_count = 0
    for line, match, outcome in rules:
        if match is None:
            break
        row_indices = np.flatnonzero(is_pending & match.mask)
        is_pending &= ~match.mask
        if spreads_missing:
            is_pending &= ~match.missing_mask
        if (printed := _parse_outcome(model, outcome)) is None:
            continue
        for row_index in row_indices:
            predicted = predictions[row_index]
            if printed != predicted and (
                model.classes or abs(printed - predicted) > PRINT_TOLERANCE
            ):
                raise AssertionError(
                    f"The {form} format gives row {row_index} the line {line!r}, but the model "
                    f"predicts {predicted}."
                )
        comparison_count += len(row_indices)
    return comparison_count


def _parse_outcome(model: Model, outcome: str) -> Any:
    """Return the class or the number before an outcome's brackets, or None."""
    value = re.sub(r"(?: \([^()]*\)|, the mean)$", "", outcome)
    if model.classes:
        return {escape_control_characters(label): label for label in model.classes}.get(value)
    return float(value) if re.fullmatch(NUMBER_PATTERN, value) else None


def _check_totals(
    model: Model, rows: Dataset, form: str, text: str, rules: list[PrintedRule], row_mask: Array
) -> int:
    """Add up each row's printed scores, and apply the printed legend."""
    masks = [rule.match.mask for rule in rules if rule.match is not None]
    if not rules or len(masks) < len(rules) or "sums will be wrong" in text:
        return 0
    scores = np.array([rule.outcome.removeprefix("add ").split(", ") for rule in rules], float)
    totals = np.transpose(masks) @ scores
    tolerances = (np.sum(masks, axis=0) + 2) * (0.5 if form == "points" else PRINT_TOLERANCE)
    tolerances[~row_mask] = np.inf
    legend = html.unescape(text) if form in ("sheet", "points") else text
    printed = _apply_legend(model, legend, totals, tolerances)
    if printed is None:
        sign = get_raw_score_sign(model) if totals.shape[1] == 1 else 1
        expected = sign * model.raw_scores(rows)
        _require_close(totals, expected, tolerances[:, None], f"The {form} format's totals")
        return len(rows)
    predicted = model.predict_codes(rows)
    for row_index in np.flatnonzero((printed != UNDECIDED) & (printed != predicted)):
        raise AssertionError(
            f"The {form} format gives row {row_index} the total {totals[row_index].round(3)}, "
            f"which it says means {model.classes[printed[row_index]]}, but the model predicts "
            f"{model.classes[predicted[row_index]]}."
        )
    return int(np.count_nonzero(printed != UNDECIDED))


def _apply_legend(model: Model, legend: str, totals: Floats, tolerances: Floats) -> Array | None:
    """Return each row's class index or UNDECIDED, or None if `legend` states no decision."""
    labels = [escape_control_characters(label) for label in model.classes]
    if "The largest total wins" in legend:
        leads = np.diff(np.sort(totals), prepend=-np.inf)[:, -1]
        return np.where(leads > 2 * tolerances, totals.argmax(axis=1), UNDECIDED)
    if len(labels) != 2:
        return None
    for favoured, other in permutations(range(2)):
        if f"Every total means {labels[favoured]}." in legend:
            return np.full(len(totals), favoured)
        meaning = re.escape(f"means {labels[favoured]}; otherwise {labels[other]}.")
        if not (
            threshold := re.search(rf"A total (?:above|of) (\S+) (?:or more )?{meaning}", legend)
        ):
            continue
        if get_positive_index(model) == other:
            raise AssertionError(
                f"The printed total favours {labels[favoured]}, but the positive class is "
                f"{labels[other]}."
            )
        total = totals[:, 0] if totals.shape[1] == 1 else totals[:, favoured] - totals[:, other]
        margins = total - float(threshold[1])
        decisions = np.where(margins > 0, favoured, other)
        return np.where(np.abs(margins) > totals.shape[1] * tolerances, decisions, UNDECIDED)
    return None


def check_exports(model: Model, rows: Dataset) -> int:
    """Run the exported Python, and the exported SQL in SQLite, and compare with the model."""
    rows = rows.take(np.arange(min(len(rows), MAX_EXPORTED_ROWS)))
    if not len(rows):
        return 0
    comparison_count = 0
    for form, source in _iter_rendered_formats(model, ("python", "sql")):
        data = align_to_schema(rows, model.schema)
        if form == "sql" and not _is_sqlite_compatible(model.schema.names):
            continue
        try:
            results = _run_python(source, data) if form == "python" else _run_sql(source, data)
        except Exception as error:
            raise AssertionError(f"The {form} export fails to run: {error!r}.") from error
        _compare_export(model, rows, form, results)
        comparison_count += len(rows)
    return comparison_count


def _is_sqlite_compatible(names: list[str]) -> bool:
    return len(names) < MAX_COLUMNS - 10 and len(set(map(str.lower, names))) == len(names)


def _convert_value(feature: Attribute, value: float, form: str) -> Any:
    """Return a value as a user of the export would provide it."""
    if math.isnan(value):
        return None
    if feature.has_labels or (feature.kind == "date" and form == "sql"):
        return feature.format_value(value)
    return EPOCH + timedelta(milliseconds=value) if feature.kind == "date" else value


def _build_records(data: Dataset, form: str) -> list[dict[str, Any]]:
    return [
        {
            feature.name: _convert_value(feature, value, form)
            for feature, value in zip(data.features, row, strict=True)
        }
        for row in data.X.tolist()
    ]


def _run_python(source: str, data: Dataset) -> list[tuple[Any, ...]]:
    """Return each row's prediction, followed by its class probabilities."""
    namespace: dict[str, Any] = {}
    exec(source, namespace)  # noqa: S102
    predict = namespace["predict"]
    results = []
    for record in _build_records(data, "python"):
        probabilities = predict(record, probabilities=True) if data.classes else {}
        results.append((predict(record), *(probabilities.get(name, 0) for name in data.classes)))
    return results


def _run_sql(source: str, data: Dataset) -> list[tuple[Any, ...]]:
    """Return each row's prediction, followed by its class probabilities."""
    columns = ["matai_test_row", *map(Query.quote_identifier, data.schema.names)]
    records = _build_records(data, "sql")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(columns)})")
        database.executemany(
            f"INSERT INTO data VALUES ({', '.join('?' * len(columns))})",
            [(index, *record.values()) for index, record in enumerate(records)],
        )
        return database.execute(source).fetchall()


def _compare_export(model: Model, rows: Dataset, form: str, results: list[tuple[Any, ...]]) -> None:
    expected = model.scores(rows)
    scores = np.array([result[-expected.shape[1] :] for result in results], float)
    tolerance = TOLERANCE * np.abs(expected).max()
    _require_close(scores, expected, tolerance, f"The {form} export's scores")
    if not model.classes:
        return
    decisions = model.compute_decisions(expected)
    # At a cut-off, a rounding error in the scores may change the decision.
    rounded_decisions = model.compute_decisions(scores)
    for row_index, (label, *_) in enumerate(results):
        predicted = model.classes[decisions[row_index]]
        if label not in (predicted, model.classes[rounded_decisions[row_index]]):
            raise AssertionError(
                f"The {form} export predicts {label} for row {row_index}, but the model predicts "
                f"{predicted}."
            )


def _require_close(actual: Floats, expected: Floats, tolerance: Any, subject: str) -> None:
    if actual.shape != expected.shape:
        raise AssertionError(f"{subject} have shape {actual.shape}, not {expected.shape}.")
    for row_index in np.flatnonzero(~(np.abs(actual - expected) <= tolerance).all(axis=1)):
        raise AssertionError(
            f"{subject} for row {row_index} are {actual[row_index]}, but the model's are "
            f"{expected[row_index]}."
        )


def check_explanations(model: Model, training_rows: Dataset, rows: Dataset) -> int:
    """Check each explanation's prediction, total, baseline and class.

    The last three need `Explanation.score_index`, which `ExplainedOutput.build_explanation` sets.
    """
    rows = rows.take(np.arange(min(len(rows), MAX_EXPLAINED_ROWS)))
    if not len(rows):
        return 0
    try:
        explanations = model.explain(rows)
    except MataiError:
        return 0
    if len(explanations) != len(rows):
        raise AssertionError(f"There are {len(explanations)} explanations for {len(rows)} rows.")
    with suppress_warnings():
        training_rows = prepare_training_data(training_rows, True)
    raw_scores = model.raw_scores(rows)
    mean_scores = np.average(model.raw_scores(training_rows), 0, training_rows.weights)
    predictions = format_predictions(model, model.scores(rows))
    for row_index, explanation in enumerate(explanations):
        if explanation.prediction != predictions[row_index]:
            raise AssertionError(
                f"The explanation of row {row_index} names the prediction "
                f"{explanation.prediction}, but the model predicts {predictions[row_index]}."
            )
        if explanation.score_index is not None:
            _check_steps(explanation, row_index, raw_scores[row_index], mean_scores)
        elif not _has_matching_score(explanation, raw_scores[row_index]):
            raise AssertionError(
                f"The explanation of row {row_index} sums to {explanation.total}, which is none "
                f"of the row's raw_scores, {raw_scores[row_index]}."
            )
    if training_rows.positive is not None and explanations[0].score_index is not None:
        _check_class(model, rows, explanations, training_rows.classes[training_rows.positive])
    return len(rows)


def _compute_tolerance(explanation: Explanation) -> float:
    return TOLERANCE * sum(abs(step.contribution) for step in explanation.steps) + 1e-12


def _has_matching_score(explanation: Explanation, raw_scores: Floats) -> bool:
    differences = np.abs(np.abs(raw_scores) - abs(explanation.total))
    return bool(differences.min() <= _compute_tolerance(explanation))


def _check_steps(
    explanation: Explanation, row_index: int, raw_scores: Floats, mean_scores: Floats
) -> None:
    tolerance = _compute_tolerance(explanation)
    score = explanation.score_sign * raw_scores[explanation.score_index]
    if not abs(explanation.total - score) <= tolerance:
        raise AssertionError(
            f"The explanation of row {row_index} sums to {explanation.total}, but the "
            f"{explanation.measure} is {score}."
        )
    mean_score = explanation.score_sign * mean_scores[explanation.score_index]
    baseline = explanation.steps[0]
    is_mean = abs(baseline.contribution - mean_score) <= tolerance
    if baseline.reason not in (AVERAGE_REASON, START_REASON) or not is_mean:
        raise AssertionError(
            f"The explanation of row {row_index} starts from {baseline.reason!r} = "
            f"{baseline.contribution}, but the mean {explanation.measure} over the training rows "
            f"is {mean_score}."
        )


def _check_class(model: Model, rows: Dataset, explanations: list[Explanation], label: str) -> None:
    """Check that the explanations name the positive class `label`, and rise with it."""
    if label not in model.classes:
        return
    for explanation in explanations:
        if explanation.explained_class != label or label not in explanation.measure:
            raise AssertionError(
                f"An explanation is of the {explanation.measure}, but the positive class is "
                f"{label}."
            )
    if len(model.classes) != 2:
        return
    totals = np.array([explanation.total for explanation in explanations])
    probabilities = model.scores(rows)[:, model.classes.index(label)]
    if (totals - totals.mean()) @ probabilities < -TOLERANCE * np.abs(totals).sum():
        raise AssertionError(f"The explanations' totals fall as the probability of {label} rises.")
