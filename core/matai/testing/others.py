"""Conformance checks for splitters, evaluators and criteria.

A check's name is its title, and its docstring is the hint that is shown if it fails.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from matai.base.arrays import Floats, one_hot
from matai.columns.column import Column
from matai.columns.schema import Attribute
from matai.columns.table import Table
from matai.components.capabilities import ANY_DATA
from matai.components.component import Component
from matai.components.criterion import Criterion
from matai.components.evaluator import Evaluator, Predictions
from matai.components.splitter import Splitter
from matai.data.dataset import Dataset
from matai.data.roles import TEST_FILE_INDICATOR, Roles
from matai.testing.samples import CheckCase, assert_true, make_sample_dataset
from matai.trees import Recipe


def _make_grouped_dataset(class_count: int) -> Dataset:
    data = make_sample_dataset(ANY_DATA, class_count)
    row_indices = np.arange(len(data))
    columns = [
        Column(TEST_FILE_INDICATOR, (row_indices >= 90).astype(float)),
        Column(Attribute("group"), (row_indices // 10).astype(float)),
    ]
    columns += [Column(attribute, data.column(attribute.name)) for attribute in data.attributes]
    return Dataset.from_table(Table(columns), "sample", Roles(ignore=[1]))


def _list_folds(splitter: Splitter, data: Dataset) -> list[tuple[list[int], list[int] | None]]:
    folds = splitter.make_folds(splitter.prepare(data), 1)
    return [
        (fold.test.tolist(), None if fold.train is None else fold.train.tolist()) for fold in folds
    ]


def yields_disjoint_training_and_test_rows(splitter: Splitter) -> None:
    """Yield (train, test) pairs of row indices or masks, for classification and regression."""
    # `make_folds` raises an error for an invalid pair.
    for class_count in (3, 0):
        _list_folds(splitter, _make_grouped_dataset(class_count))


def is_deterministic_for_a_seed(splitter: Splitter) -> None:
    """Draw random numbers only from `np.random.default_rng(seed)`."""
    first = _list_folds(splitter, _make_grouped_dataset(3))
    second = _list_folds(splitter, _make_grouped_dataset(3))
    assert_true(first == second, "Two calls with the same data and seed give different folds.")


def _make_predictions(evaluator: Evaluator, noise: float) -> Predictions:
    generator = np.random.default_rng(0)
    data = make_sample_dataset(ANY_DATA, 0 if evaluator.task == "regression" else 2)
    if data.classes:
        scores = one_hot(data.y, 2) + noise * generator.random((len(data), 2))
        scores /= scores.sum(axis=1, keepdims=True)
    else:
        scores = (data.y + noise * generator.normal(size=len(data)))[:, None]
    positive = 1 if data.classes else None
    return Predictions(data.y, scores, data.weights, data.classes, data.prior(), positive, 1, 1, 1)


def returns_a_finite_score(evaluator: Evaluator) -> None:
    """Return a finite, deterministic float, and do not modify the arrays of `fold`."""
    fold = _make_predictions(evaluator, noise=3)
    score = float(evaluator.score(fold))
    assert_true(math.isfinite(score), f"The score is {score}.")
    assert_true(score == evaluator.score(fold), "Two calls on one fold give different scores.")
    assert_true(
        np.array_equal(fold.scores, _make_predictions(evaluator, noise=3).scores),
        "`fold.scores` was modified in place.",
    )


def ranks_accurate_predictions_first(evaluator: Evaluator) -> None:
    """Set `higher_is_better` to False for a loss, and to True otherwise."""
    accurate_score = evaluator.score(_make_predictions(evaluator, noise=0.01))
    noisy_score = evaluator.score(_make_predictions(evaluator, noise=5))
    sign = 1 if evaluator.higher_is_better else -1
    assert_true(
        sign * (accurate_score - noisy_score) >= 0,
        f"Accurate predictions score {accurate_score:.3g}, and noisy ones {noisy_score:.3g}.",
    )


def uses_row_weights(evaluator: Evaluator) -> None:
    """Weight the rows by `fold.weights`, as `fold.mean` and `fold.confusion` do."""
    fold = _make_predictions(evaluator, noise=3)
    repeat_counts = np.random.default_rng(1).integers(1, 4, len(fold.truth))
    indices = np.repeat(np.arange(len(repeat_counts)), repeat_counts)
    repeated_fold = replace(
        fold, truth=fold.truth[indices], scores=fold.scores[indices], weights=np.ones(len(indices))
    )
    weighted_fold = replace(fold, weights=repeat_counts.astype(float))
    assert_true(
        math.isclose(evaluator.score(weighted_fold), evaluator.score(repeated_fold), abs_tol=1e-9),
        "A row of weight 2 does not score the same as two copies of that row.",
    )


def accepts_a_single_row_fold(evaluator: Evaluator) -> None:
    """Return NaN where the metric is undefined, instead of raising an error."""
    fold = _make_predictions(evaluator, noise=3)
    single_row = replace(fold, truth=fold.truth[:1], scores=fold.scores[:1], weights=np.ones(1))
    float(evaluator.score(single_row))


def compiles_and_grows_a_tree(criterion: Criterion) -> None:
    """For a working example, run `matai new-plugin NAME --kind criterion`."""
    from matai.trees.grower import fit_unpruned_tree

    tree = fit_unpruned_tree(make_sample_dataset(ANY_DATA, 3), Recipe(criterion=criterion), 1)
    assert_true(
        len(tree) > 1, "No split has a positive gain. A purer node must have a lower impurity."
    )


def is_scale_invariant(criterion: Criterion) -> None:
    """Divide the class weights by their sum first."""
    branches = np.array([[1.0, 2.0, 5.0], [4.0, 1.0, 1.0]])
    assert_true(
        math.isclose(_compute_gain(criterion, branches), _compute_gain(criterion, 10 * branches)),
        "Multiplying all class weights by 10 changes the gain.",
    )


def ranks_pure_branches_first(criterion: Criterion) -> None:
    """Return an impurity, or a gain, that is finite even when some class weights are zero."""
    with np.errstate(all="ignore"):
        pure_gain = _compute_gain(criterion, 4 * np.eye(2))
        mixed_gain = _compute_gain(criterion, np.full((2, 2), 2.0))
    assert_true(
        math.isfinite(pure_gain) and pure_gain > mixed_gain,
        f"The gain is {pure_gain:.3g} for pure branches, and {mixed_gain:.3g} for mixed ones.",
    )


def _compute_gain(criterion: Criterion, branches: Floats) -> float:
    if criterion.has_gain_function():
        return criterion.gain(branches)
    impurities = [criterion.impurity(branch) for branch in branches]
    child_impurity = np.average(impurities, weights=branches.sum(axis=1))
    return float(criterion.impurity(branches.sum(axis=0)) - child_impurity)


_CHECKS: dict[str, list[Callable[[Any], None]]] = {
    "splitter": [yields_disjoint_training_and_test_rows, is_deterministic_for_a_seed],
    "evaluator": [
        returns_a_finite_score,
        ranks_accurate_predictions_first,
        uses_row_weights,
        accepts_a_single_row_fold,
    ],
    "criterion": [compiles_and_grows_a_tree, is_scale_invariant, ranks_pure_branches_first],
}


def iter_cases(component: Component) -> Iterator[CheckCase]:
    """Yield the checks for `component`, which is a splitter, an evaluator or a criterion."""
    for check in _CHECKS[component.kind]:
        title = f"{check.__name__.replace('_', ' ')} ({component.kind})"
        yield title, check.__doc__ or "", partial(check, component)
