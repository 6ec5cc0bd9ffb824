"""Subclasses of C45 and Part: each override takes effect, or is rejected."""

from dataclasses import replace

import numpy as np
import pytest

import matai
from matai.trees import Missing, Nominal, Recipe
from matai_c45 import C45, Part
from matai_criteria import Entropy, Gini
from support import load_example, run_matai, write_text_file

LAPLACE_C45_SOURCE = '''\
import matai
from matai_c45 import C45


class LaplaceC45(C45):
    """C4.5 with a choice of criterion, and Laplace-smoothed leaves."""

    name = "laplace_c45"
    criterion: matai.Criterion = matai.param("gini", "The impurity that a split reduces.")

    def node_values(self, tree, data):
        counts = tree.value * tree.weight[:, None] + 1
        return counts / counts.sum(axis=1, keepdims=True)
'''


def define_subclass(base, **members):
    return type("Variant", (base,), {"name": "variant", **members})


def create_recipe_variant(base, **changes):
    def get_recipe(self, data):
        return replace(base.recipe(self, data), **changes)

    return define_subclass(base, recipe=get_recipe)()


def assert_same_tree(actual, expected):
    for field in ("attribute", "threshold", "branches", "missing", "weight", "value"):
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))


@pytest.fixture
def example_path(tmp_path):
    write_text_file(tmp_path, "laplace_c45.py", LAPLACE_C45_SOURCE)
    return tmp_path / "laplace_c45.py"


def test_example_passes_conformance_checks_in_15_lines(example_path):
    assert len(LAPLACE_C45_SOURCE.splitlines()) <= 15
    result = run_matai("check", "laplace_c45", "--plugin", example_path)
    assert result.returncode == 0, result.stdout


def test_example_applies_criterion_and_laplace_smoothing(example_path):
    matai.register(example_path)
    iris = load_example("iris")
    # The 50 setosa rows form a pure leaf.
    scores = matai.learner("laplace_c45").fit(iris).predict_proba(iris)
    np.testing.assert_allclose(scores[0], np.array([51, 1, 1]) / 53)
    glass = load_example("glass")
    default_thresholds = C45().fit(glass).tree.threshold.tolist()
    entropy_tree = matai.learner("laplace_c45 criterion=entropy").fit(glass).tree
    gini_tree = matai.learner("laplace_c45").fit(glass).tree
    assert entropy_tree.threshold.tolist() == default_thresholds
    assert gini_tree.threshold.tolist() != default_thresholds


@pytest.mark.parametrize("base", [C45, Part])
def test_criterion_class_attribute_takes_effect(base):
    data = load_example("glass")
    default_scores = base().fit(data).scores(data).tolist()
    entropy_model = define_subclass(base, criterion=Entropy())().fit(data)
    gini_model = define_subclass(base, criterion=Gini())().fit(data)
    assert entropy_model.scores(data).tolist() == default_scores
    assert gini_model.scores(data).tolist() != default_scores


@pytest.mark.parametrize("name", ["labor", "glass", "credit-g"])
def test_inherited_pruned_matches_fused_pruning(name):
    unpruned_sizes = []

    class Delegating(C45):
        def pruned(self, tree, data, seed):
            unpruned_sizes.append(len(tree))
            # Another fit overwrites the thread's workspace.
            C45().fit(data.take(np.arange(0, len(data), 3)))
            return super().pruned(tree, data, seed)

    data = load_example(name)
    expected = C45().fit(data).tree
    assert_same_tree(Delegating().fit(data).tree, expected)
    assert unpruned_sizes[0] > len(expected)


def test_pruned_override_replaces_pruning_inside_bagging():
    class Stumps(C45):
        name = "stumps"

        def pruned(self, tree, data, seed):
            return tree.pruned(tree.depths >= 1)

    matai.register(Stumps)
    assert matai.learner("bagging base=stumps members=4").fit(load_example("iris")).size() == 12


@pytest.mark.parametrize("base", [C45, Part])
def test_recipe_min_leaf_matches_parameter(base):
    data = load_example("glass")
    actual = create_recipe_variant(base, min_leaf=12.0).fit(data)
    np.testing.assert_array_equal(actual.scores(data), base(min_leaf=12.0).fit(data).scores(data))


def test_recipe_limits_take_effect():
    data = load_example("glass")
    assert create_recipe_variant(C45, max_depth=2).fit(data).tree.depths.max() == 2
    assert create_recipe_variant(C45, max_splits=1).fit(data).size() == 3
    assert create_recipe_variant(C45, min_gain=5.0).fit(data).size() == 1
    randomized = create_recipe_variant(C45, max_features=1)
    assert len({randomized.fit(data, seed).tree.attribute[0] for seed in range(8)}) > 2
    assert_same_tree(randomized.fit(data, 3).tree, randomized.fit(data, 3).tree)


@pytest.mark.parametrize("nominal", list(Nominal))
@pytest.mark.parametrize("missing", list(Missing))
def test_pruned_leaf_weights_match_routing_for_every_split_mode(nominal, missing):
    data = load_example("soybean")
    model = create_recipe_variant(C45, nominal=nominal, missing=missing).fit(data)
    model.tree.check(data.schema)
    assert model.tree.weight[model.tree.branches == 0].sum() == pytest.approx(len(data))
    assert (model.predict_codes(data) == data.y).mean() > 0.85
    if nominal in (Nominal.SUBSET, Nominal.ONE_VS_REST):
        assert model.tree.branches.max() == (3 if missing == Missing.OWN_BRANCH else 2)


def test_show_gains_supports_recipe_without_gain_ratio():
    variant = define_subclass(C45, recipe=lambda self, data: Recipe())(show_gains=True)
    text = variant.fit(load_example("iris")).describe()
    assert "Gains at" in text
    assert "Gain ratio" not in text


def test_part_applies_node_values_to_rules():
    class LaplacePart(Part):
        def node_values(self, tree, data):
            counts = tree.value * tree.weight[:, None] + 1
            return counts / counts.sum(axis=1, keepdims=True)

    iris = load_example("iris")
    np.testing.assert_allclose(LaplacePart().fit(iris).scores(iris)[0], np.array([51, 1, 1]) / 53)


def test_part_rejects_unsupported_recipe_field():
    with pytest.raises(matai.MataiError, match="max_depth=2, but PART supports only None"):
        create_recipe_variant(Part, max_depth=2).fit(load_example("iris"))


@pytest.mark.parametrize(
    ("base", "members", "message"),
    [
        (C45, {"get_pruning": lambda self: "cv"}, "overrides `get_pruning`"),
        (C45, {"criterion": "gini"}, "must be a matai.Criterion instance, not 'gini'"),
        (C45, {"capabilities": matai.ANY_DATA}, "declares regression"),
        (Part, {"pruned": lambda self, tree, data, seed: tree}, "overrides `pruned`"),
        (Part, {"build_model": lambda self, tree, data: None}, "overrides `build_model`"),
    ],
)
def test_unsupported_override_is_rejected_at_class_definition(base, members, message):
    with pytest.raises(matai.MataiError, match=message):
        define_subclass(base, **members)


def test_subclass_does_not_inherit_aliases():
    assert define_subclass(C45).known_as == ()


def test_smoothed_tree_prints_the_observed_errors(tmp_path):
    class Smoothed(C45):
        name = "c45"

        def node_values(self, tree, data):
            counts = tree.value * tree.weight[:, None] + 1
            return counts / counts.sum(axis=1, keepdims=True)

    data = load_example("labor")
    model = matai.learner(Smoothed).fit(data)
    default_model = matai.learner("c45").fit(data)
    assert not np.allclose(model.predict_proba(data), default_model.predict_proba(data))
    assert str(model) == str(default_model)
    model.save(tmp_path / "model.matai")
    assert str(matai.load_model(tmp_path / "model.matai")) == str(default_model)
