"""The tree learners' batches of folds, compared with single fits."""

from functools import cache

import numpy as np
import pytest

import matai
from matai.base.context import get_fit_context
from matai.components.fold_batch import FoldBatch
from matai.trees import pruning
from matai.trees.grower import fit_unpruned_tree
from matai_adaboost import boosting
from support import assert_batch_matches_single_fits, load_example, make_dataset

CLASSIFIER_SPECS = [
    "c45",
    "c45 prune=false",
    "id3",
    "adtree",
    "adtree search=random iterations=25",
    "ladtree iterations=4",
    "potential_tree max_splits=6 prune=cv",
]
GENERAL_SPECS = ["cart", "cart prune=none min_leaf=1", "cart prune=0.01", "stump"]


@cache
def load_variant(name):
    if name == "shuffled":
        return load_example("glass").take(np.random.default_rng(0).permutation(214)[:150])
    if name == "subset":
        return load_example("soybean").take(np.arange(0, 300, 2))
    if name == "grouped":
        return load_example("labor").with_columns({"site": np.arange(57) % 3}).with_group("site")
    return load_example(name)


@pytest.mark.parametrize("source", ["labor", "shuffled", "subset", "grouped"])
@pytest.mark.parametrize("spec", [*CLASSIFIER_SPECS, *GENERAL_SPECS])
def test_classification_batch_matches_single_fits(spec, source):
    assert_batch_matches_single_fits(spec, load_variant(source))


@pytest.mark.parametrize("spec", GENERAL_SPECS)
def test_regression_batch_matches_single_fits(spec):
    assert_batch_matches_single_fits(spec, load_example("cpu"))


@pytest.mark.parametrize("spec", ["c45 prune=false min_leaf=0.3", "cart min_leaf=0.5", "id3"])
def test_batch_that_exceeds_node_buffers_matches_single_fits(spec):
    generator = np.random.default_rng(0)
    values = generator.normal(size=(4, 600)).round(3)
    values[generator.random(values.shape) < 0.2] = np.nan
    data = make_dataset(
        **dict(zip("abcd", values, strict=True)),
        e=generator.choice(list("klmnopqrstuv"), 600),
        y=generator.choice(list("xyz"), 600),
    )
    assert_batch_matches_single_fits(spec, data, 30)


@pytest.mark.parametrize("source", ["labor", "glass", "subset"])
@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "m1"}, {"base": {"use": "cart", "prune": "none", "max_depth": 3}}]
)
def test_adaboost_batch_matches_single_fits(options, source):
    spec = {"use": "adaboost", "iterations": 12} | options
    assert_batch_matches_single_fits(spec, load_variant(source))


@pytest.mark.parametrize(
    ("source", "iterations"),
    [
        ("labor", 50),
        ("vote", 50),
        ("soybean", 150),
        ("ionosphere", 100),
        ("credit-g", 50),
        ("iris", 900),
    ],
)
def test_incremental_stump_histograms_match_engine_search(monkeypatch, source, iterations):
    data = load_example(source)
    data = data.take(np.arange(len(data)) % 7 > 0)
    data = data.with_weights(np.random.default_rng(0).uniform(0.5, 2, len(data)))
    learner = matai.learner("adaboost", iterations=iterations)
    actual = learner.fit(data)
    monkeypatch.setattr(boosting, "MAX_SLOT_COUNT", 0)
    vars(get_fit_context().workspaces).clear()
    expected = learner.fit(data)
    np.testing.assert_array_equal(actual.trees.attribute, expected.trees.attribute)
    np.testing.assert_array_equal(actual.trees.threshold, expected.trees.threshold)
    np.testing.assert_array_equal(actual.member_weights, expected.member_weights)
    np.testing.assert_allclose(actual.trees.value, expected.trees.value, atol=1e-9)


def test_c45_batch_uses_each_folds_cardinality_limit():
    # 12 categories are under 30% of all 44 rows, but not of a fold's 33.
    generator = np.random.default_rng(0)
    codes = np.arange(44) % 12
    data = make_dataset(
        a=[f"c{code}" for code in codes],
        b=generator.normal(size=44),
        y=np.where(codes % 2, "yes", "no"),
    )
    assert_batch_matches_single_fits("c45", data, 4)


@pytest.mark.parametrize("source", ["labor", "glass", "cpu", "grouped"])
@pytest.mark.parametrize("penalty", ["cv", 0.02])
def test_pruning_in_workspace_matches_pruning_grown_tree(source, penalty):
    data = load_variant(source)
    data = data.with_weights(np.random.default_rng(0).uniform(0.5, 2, len(data)))
    recipe = matai.learner("cart").recipe(data)
    for seed in range(4):
        actual = pruning.grow_and_prune_tree(data, recipe, penalty, seed)
        unpruned = fit_unpruned_tree(data, recipe, seed)
        expected = pruning.prune_tree(unpruned, data, recipe, penalty, seed)
        for name in ("attribute", "child", "missing", "threshold", "value"):
            np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name))


def test_batch_with_repeated_table_rows_is_declined():
    data = load_example("iris").take(np.arange(300) % 150)
    rows = np.arange(300, dtype=np.int32)
    batch = FoldBatch(data, [rows[:250]], [rows[250:]], [1])
    assert matai.learner("c45").fit_and_score_batch(batch) is None


@pytest.mark.parametrize("source", ["labor", "credit-g"])
def test_c45_workspace_reuse_across_tables_does_not_change_models(monkeypatch, source):
    data = load_example(source)
    generator = np.random.default_rng(0)
    views = [data]
    for feature_count in (5, 1, 9, 3, 12):
        view = data.with_features(generator.permutation(len(data.features))[:feature_count])
        views += [view, view.take(generator.random(len(data)) < 0.7).compact()]
    learner = matai.learner("c45")
    for ordered_views in (views, views[::-1]):
        vars(get_fit_context().workspaces).clear()
        models = [learner.fit(view) for view in ordered_views]
        if ordered_views is views:
            assert len(get_fit_context().workspaces.entries) == 1
        for model, view in zip(models, ordered_views, strict=True):
            vars(get_fit_context().workspaces).clear()
            np.testing.assert_array_equal(model.scores(view), learner.fit(view).scores(view))
