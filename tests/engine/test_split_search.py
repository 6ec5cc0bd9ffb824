"""The engine's best split, compared with a brute-force search by each criterion's definition."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matai
from matai.registry import get_default_registry
from matai.trees import Missing, Nominal, Recipe
from matai.trees.split_finder import SplitFinder
from support import load_example, make_dataset

CRITERIA = ["gini", "entropy", "error", "kearns_mansour"]


def build_criterion(name):
    return get_default_registry().build(matai.Criterion, name)


def list_partitions(feature, values, mode):
    distinct_values = np.unique(values[~np.isnan(values)])
    if not feature.has_labels:
        return [[values <= value, values > value] for value in distinct_values[:-1]]
    if mode == Nominal.MULTIWAY:
        return [[values == value for value in distinct_values]] if len(distinct_values) > 1 else []
    sizes = range(
        1, len(distinct_values) if mode == Nominal.SUBSET else min(2, len(distinct_values))
    )
    subsets = []
    for size in sizes:
        subsets += [np.isin(values, subset) for subset in combinations(distinct_values, size)]
    return [[in_subset, ~in_subset & ~np.isnan(values)] for in_subset in subsets]


def compute_brute_force_gain(data, recipe):
    def compute_cost(rows):
        weights = data.weights[rows]
        targets = data.y[rows]
        if not rows.any():
            return 0
        if not data.classes:
            return (weights * (targets - np.average(targets, weights=weights)) ** 2).sum()
        return weights.sum() * recipe.criterion.impurity(np.bincount(targets, weights))

    def compute_gain(branch_masks):
        if not (data.classes and recipe.criterion.has_gain_function()):
            return compute_cost(np.any(branch_masks, axis=0)) - sum(map(compute_cost, branch_masks))
        weights = np.array(
            [
                np.bincount(data.y[mask], data.weights[mask], len(data.classes))
                for mask in branch_masks
            ],
            float,
        )
        return weights.sum() * recipe.criterion.gain(weights)

    def has_enough_weight(branches):
        return sum(data.weights[rows].sum() >= recipe.min_leaf for rows in branches) >= 2

    gains = [0]
    for feature, values in zip(data.features, data.X.T, strict=True):
        missing = np.isnan(values)
        is_multiway = feature.has_labels and recipe.nominal == Nominal.MULTIWAY
        splits = list_partitions(feature, values, recipe.nominal)
        if recipe.missing < Missing.BEST_SIDE:
            extra_branches = [missing] if recipe.missing == Missing.OWN_BRANCH else []
            gains += [
                compute_gain(branches + extra_branches)
                for branches in splits
                if has_enough_weight(branches)
            ]
            continue
        is_one_vs_rest = feature.has_labels and recipe.nominal == Nominal.ONE_VS_REST
        if not is_multiway and not (is_one_vs_rest and len(np.unique(values[~missing])) > 1):
            splits.append([~missing, np.zeros_like(missing)])
        for branches in splits:
            for side in range(len(branches)):
                with_missing = [
                    rows | missing & (index == side) for index, rows in enumerate(branches)
                ]
                if has_enough_weight(branches if is_multiway else with_missing):
                    gains.append(compute_gain(with_missing))
    return max(gains)


@settings(max_examples=300)
@given(
    st.integers(0, 10**6),
    st.sampled_from([*CRITERIA, "hellinger"]),
    st.sampled_from([Nominal.SUBSET, Nominal.ONE_VS_REST, Nominal.MULTIWAY]),
    st.sampled_from(list(Missing)),
    st.sampled_from([0, 2, 3]),
)
def test_best_split_gain_matches_brute_force(seed, name, nominal, missing, class_count):
    if name == "hellinger" and missing == Missing.OWN_BRANCH:
        missing = Missing.SPREAD
    generator = np.random.default_rng(seed)
    row_count = int(generator.choice([12, 60, 6000]))

    def insert_missing(values):
        return np.where(generator.random(row_count) < generator.choice([0, 0.2]), np.nan, values)

    columns = {
        "tied": insert_missing(generator.integers(5, size=row_count)),
        "continuous": insert_missing(generator.normal(size=row_count)),
        "sparse": insert_missing(
            generator.normal(size=row_count) * (generator.random(row_count) < 0.15)
        ),
        "category": pd.Categorical(
            insert_missing(generator.choice(4, row_count, p=generator.dirichlet([1] * 4)))
        ),
        "y": pd.Categorical(generator.integers(class_count, size=row_count))
        if class_count
        else generator.normal(size=row_count),
    }
    data = make_dataset(weights=generator.choice([0.5, 1, 1, 2.25], row_count), **columns)
    node = data.take(
        np.sort(
            generator.choice(row_count, min(row_count, generator.integers(2, 60)), replace=False)
        )
    )
    # Sorting the categories finds the best subset only if `min_leaf` excludes no split.
    min_leaf = 0.1 if nominal == Nominal.SUBSET else generator.choice([0.1, 3])
    recipe = Recipe(
        criterion=build_criterion(name), nominal=nominal, missing=missing, min_leaf=min_leaf
    )
    finder = SplitFinder(node, recipe)
    gain = finder.search.gain if finder.find_split() else 0
    assert gain == pytest.approx(compute_brute_force_gain(node, recipe), abs=1e-7)


def test_ties_select_first_feature_and_lowest_threshold():
    data = make_dataset(a=[1, 2, 3, 4], b=[1, 2, 3, 4], y=list("xyyx"))
    tree = matai.learner("stump").fit(data).tree
    assert (tree.attribute[0], tree.threshold[0]) == (0, 1.5)


def test_python_criterion_matches_builtin_formula():
    @matai.register
    def compute_entropy(weights):
        fractions = weights[weights > 0] / weights.sum()
        return -(fractions * np.log2(fractions)).sum()

    for name in ("glass", "labor"):
        trees = (
            matai.learner("cart", criterion=criterion).fit(load_example(name))
            for criterion in ("entropy", "compute_entropy")
        )
        assert str(next(trees)) == str(next(trees))


def test_invalid_criterion_error_states_cause():
    @matai.register
    def use_pandas(weights):
        return len(pd.Series(weights))

    @matai.register
    def take_log_of_zero(weights):
        return -(weights * np.log(weights)).sum()

    with pytest.raises(matai.MataiError, match=r"cannot be compiled.*Series"):
        matai.learner("cart", criterion="use_pandas").fit(load_example("iris"))
    with pytest.raises(matai.MataiError, match="returned NaN"):
        matai.learner("cart", criterion="take_log_of_zero").fit(load_example("iris"))


@pytest.mark.parametrize("name", ["gini", "entropy"])
def test_stump_splits_on_missingness_alone(name):
    for seed in range(30):
        noise, weights = np.random.default_rng(seed).random((2, 40)) + 0.5
        data = make_dataset(weights=weights, noise=noise, tick=["t", None] * 20, y=["a", "b"] * 20)
        assert matai.learner("stump", criterion=name).fit(data).tree.attribute[0] == 1
