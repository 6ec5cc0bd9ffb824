"""The bagging kernel against one fit per sample, which uses the general split search."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.base.parallel import use_fit_threads
from matai.base.seeds import derive_seed
from matai.ensembles import bagging
from matai.ensembles.bootstrap import BootstrapSampler
from matai.trees import ranks
from matai.trees.structure import NODE_FIELDS


def make_data(class_count, row_count=400):
    """Return a dataset with a feature for each way of counting a histogram."""
    generator = np.random.default_rng(class_count)
    x = generator.normal(size=row_count)
    y = np.digitize(x + generator.normal(size=row_count), np.linspace(-1, 1, class_count - 1))

    def mask_values(values, fraction, fill_value):
        return np.where(generator.random(row_count) < fraction, fill_value, values)

    frame = pd.DataFrame(
        {
            "continuous": x,
            "incomplete": mask_values(x + generator.normal(size=row_count), 0.2, np.nan),
            "integer": mask_values(np.round(4 * x), 0.1, np.nan),
            "mostly_zero": mask_values(x, 0.85, 0),
            "rare_flag": mask_values(x > 0, 0.85, 0),
            "flag": generator.choice(["no", "yes"], row_count),
            "category": mask_values(generator.choice(list("abcdefg"), row_count), 0.1, None),
            "constant": 1.0,
            "y": [f"class{code}" for code in y],
        }
    )
    return matai.Dataset.from_pandas(frame)


def list_categories(tree):
    offsets = tree.route[tree.route >= 0]
    return [tree.routes[offset : offset + 2 + tree.routes[offset]].tolist() for offset in offsets]


def assert_members_match_single_fits(spec, data):
    learner = matai.learner(spec)
    config = learner.get_bagging_config(data)
    sampler = BootstrapSampler(data, config.sample_fraction)
    trees = learner.fit(data, 5).trees
    for index in range(config.member_count):
        seed = derive_seed(5, index)
        expected = config.base.fit(sampler.draw_sample(seed), seed).tree
        actual = trees.extract_tree(index)
        for name in set(NODE_FIELDS) - {"route"}:
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)
        assert list_categories(actual) == list_categories(expected)


@pytest.mark.parametrize("class_count", [2, 3, 7])
@pytest.mark.parametrize(
    "spec",
    [
        "random_forest trees=4",
        "random_forest trees=2 min_leaf=2.5 max_depth=7 features=all sample=2",
        "bagging members=2",
    ],
)
def test_integer_kernels_match_general_search(spec, class_count):
    assert_members_match_single_fits(spec, make_data(class_count))


def test_integer_kernels_match_general_search_with_over_4096_codes():
    assert_members_match_single_fits("random_forest trees=1", make_data(2, 6000))


def make_complete_data(class_count):
    """Return a dataset without missing values, with features of few and of many codes."""
    generator = np.random.default_rng(class_count)
    x = generator.normal(size=700)
    y = np.digitize(x + generator.normal(size=700), np.linspace(-1, 1, class_count - 1))
    frame = pd.DataFrame(
        {
            "continuous": x,
            "duplicate": -x,
            "noise": generator.normal(size=700),
            "unbounded": np.where(x > 1.5, np.inf, generator.normal(size=700)),
            "tied": np.round(100 * x),
            "63_levels": np.arange(700) % 63,
            "64_levels": np.arange(700) % 64,
            "mostly_zero": np.where(generator.random(700) < 0.85, 0, x),
            "category": generator.choice(list("abcd"), 700),
            "63_categories": [f"category{index % 63}" for index in generator.permutation(700)],
            "constant": 1.0,
            "y": [f"class{code}" for code in y],
        }
    )
    return matai.Dataset.from_pandas(frame)


@pytest.mark.parametrize("class_count", [2, 4, 20])
@pytest.mark.parametrize("options", ["", "min_leaf=4.5 max_depth=9 features=all sample=2"])
def test_random_node_evaluator_matches_chooser(options, class_count, monkeypatch):
    from matai_forest import integer_nodes, random_splits

    evaluators = []

    def record_evaluator(*arguments):
        evaluators.append(integer_nodes.create_node_evaluator(*arguments))
        return evaluators[-1]

    monkeypatch.setattr(random_splits, "create_node_evaluator", record_evaluator)
    data = make_complete_data(class_count)
    assert_members_match_single_fits(f"extra_trees trees=3 {options}", data)
    assert evaluators
    assert all(evaluators)


@pytest.mark.parametrize("options", ["", "min_leaf=20", "features=all"])
def test_window_search_matches_general_search(options):
    assert_members_match_single_fits(f"random_forest trees=6 {options}", make_complete_data(2))


def test_sample_weight_above_16_bits_matches_general_search():
    assert_members_match_single_fits("random_forest trees=1 sample=10", make_data(2, 7000))


@pytest.mark.parametrize("weight", [0.7, 3])
def test_weighted_groups_match_general_search(weight):
    data = make_data(2).with_columns({"group": np.arange(400) // 4}).with_group("group")
    data = data.with_weights(np.where(np.arange(400) % 3, weight, 1), relative=False)
    assert_members_match_single_fits("random_forest trees=2", data)


@pytest.mark.parametrize("has_repeats", [False, True])
@pytest.mark.parametrize(
    "spec", ["random_forest trees=3", "extra_trees trees=3", "bagging members=3"]
)
def test_reordered_rows_use_bagging_kernel_and_match_single_fits(spec, has_repeats, monkeypatch):
    data = make_data(3).take(np.random.default_rng(1).choice(400, 300, replace=has_repeats))
    monkeypatch.setattr(bagging, "pack_members", lambda *_: pytest.fail("Fitted one by one."))
    assert_members_match_single_fits(spec, data)


@pytest.mark.parametrize("class_count", [2, 3, 7])
def test_extra_trees_select_feature_with_highest_gini_gain(class_count):
    # A 0/1 feature has only one split, so the random threshold has no effect.
    generator = np.random.default_rng(class_count)
    X = generator.integers(2, size=(203, 12))
    y = generator.integers(class_count, size=203)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=[f"class{code}" for code in y])
    scores = [
        sum((np.bincount(y[mask]) ** 2).sum() / mask.sum() for mask in (column == 0, column == 1))
        for column in X.T
    ]
    learner = matai.learner("extra_trees trees=1 features=all max_depth=1")
    assert learner.fit(matai.Dataset.from_pandas(frame)).trees.attribute[0] == np.argmax(scores)


def test_ranking_on_two_threads_gives_same_tree(monkeypatch):
    learner = matai.learner("cart prune=none")
    expected = learner.fit(make_data(2)).tree
    monkeypatch.setattr(ranks, "MIN_PARALLEL_ROWS", 1)
    data = make_data(2)
    with use_fit_threads(2):
        data._features.get_or_compute(ranks.compute_ranks)
    np.testing.assert_array_equal(learner.fit(data).tree.threshold, expected.threshold)
