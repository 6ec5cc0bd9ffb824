"""Custom tree learners, criteria and feature selectors, including the documented examples."""

import re

import numpy as np
import pandas as pd
import pytest

import matai
from matai.registry import get_default_registry
from matai.trees import Recipe, TreeLearner
from support import PROJECT_ROOT, load_example, make_dataset, run_matai


@pytest.fixture
def manual_plugin(tmp_path):
    page = (PROJECT_ROOT / "docs" / "engine.md").read_text("utf-8")
    (tmp_path / "cautious.py").write_text("\n\n".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    matai.register(tmp_path / "cautious.py")
    return tmp_path / "cautious.py"


def test_documented_tree_passes_conformance_checks(manual_plugin):
    process = run_matai("check", "thrifty", "--plugin", manual_plugin)
    assert process.returncode == 0, process.stdout


def test_documented_tree_is_pruned_and_smoothed(manual_plugin):
    model = matai.learner("cautious").fit(load_example("iris"))
    assert model.tree.weight[model.tree.branches > 0].min() >= 10
    # The 50 setosa rows form one pure leaf.
    np.testing.assert_allclose(model.scores(load_example("iris"))[0], np.array([51, 1, 1]) / 53)


def test_documented_chooser_avoids_costly_features(manual_plugin):
    def get_root_feature(**costs):
        return matai.learner("thrifty", costs=costs).fit(load_example("iris")).tree.attribute[0]

    assert get_root_feature() == 2
    assert get_root_feature(petallength=2) == 3
    assert get_root_feature(petallength=9, petalwidth=9) == 0


def test_compiled_criterion_uses_its_parameters(manual_plugin):
    def fit_thresholds(criterion):
        learner = matai.learner(f"cart prune=none max_depth=3 criterion={criterion}")
        return learner.fit(load_example("glass")).tree.threshold.tolist()

    assert fit_thresholds("tsallis criterion.order=2") == fit_thresholds("gini")
    assert fit_thresholds("gini") != fit_thresholds("entropy")
    assert fit_thresholds("tsallis criterion.order=1.0001") == fit_thresholds("entropy")


def test_hellinger_gain_matches_closed_form():
    hellinger = get_default_registry().entries["criterion"]["hellinger"].cls()
    # Cieslak and Chawla (2008): the classes' branch distributions are (1, 0) and (0.36, 0.64).
    for minority_weight in (5.0, 5000.0):
        gain = hellinger.gain(np.array([[minority_weight, 36], [0, 64]]))
        assert gain == pytest.approx(np.hypot(1 - 0.6, 0.8))
    assert hellinger.gain(np.array([[1.0, 2], [3, 6]])) == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("is_categorical", [False, True])
def test_gain_criterion_scores_all_branches_jointly(is_categorical):
    # `a` groups all 10 minority rows with 40 others: Hellinger distance 0.93. `b` isolates 4 of
    # them: 0.67.
    rows = np.arange(110)
    a, b = (
        pd.Categorical(mask) if is_categorical else mask * 1.0 for mask in (rows < 50, rows < 4)
    )
    data = make_dataset(a=a, b=b, y=np.where(rows < 10, "minority", "majority"))
    roots = [
        matai.learner("stump", criterion=criterion).fit(data).tree.attribute[0]
        for criterion in ("hellinger", "gini")
    ]
    assert roots == [0, 1]


def test_adaboost_preserves_criterion_of_custom_tree_learner():
    criterion_names = set()

    class CustomTree(TreeLearner):
        name = "custom_tree"
        criterion: matai.Criterion = matai.param("entropy", "The split criterion.")

        def recipe(self, data):
            criterion_names.add(self.criterion.name)
            return Recipe(criterion=self.criterion, max_depth=1)

    matai.register(CustomTree)
    matai.learner("adaboost base=custom_tree iterations=2").fit(load_example("glass"))
    assert criterion_names == {"entropy"}


@pytest.mark.parametrize("spec", ["cart prune=none", "id3", "potential_tree", "random_forest"])
def test_missing_values_take_branch_with_highest_gain(spec):
    x = np.repeat([1, 2, np.nan], [60, 20, 20])
    data = make_dataset(x=x, y=np.where(x == 1, "low", "high"))
    scores = matai.learner(spec).fit(data).predict_proba(pd.DataFrame({"x": [np.nan]}))
    assert scores[0, data.classes.index("high")] == pytest.approx(1)
