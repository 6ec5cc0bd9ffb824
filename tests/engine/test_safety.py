"""Invalid input from a plugin raises an error instead of crashing the interpreter."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matai
from matai.helpers.trees import Objective
from matai.kernels import Callback, Struct, kernel
from matai.trees import Missing, Nominal, Recipe, TreeLearner, TreeModel
from support import load_example

OUT_OF_BOUNDS_SCRIPT = """
import numpy as np
import matai
from matai.base.arrays import Floats, Ints
from matai.kernels import Struct, call, helper, kernel, offset_pointer

class State(Struct):
    values: Floats
    callee: int

@helper
def read_value(values, index):
    return values[index]

@kernel
def read_with_offset(state: State, index: int) -> int:
    return int(read_value(offset_pointer(state.values, 1), index))

@kernel
def call_callee(state: State, index: int) -> int:
    return call(state.callee, state, index)

@kernel
def read_integer(values: Ints, index: int) -> int:
    return values[index]

cases = [(read_with_offset, 2), (read_with_offset, 3), (read_with_offset, -2), (read_integer, 0)]
for callee, index in cases:
    try:
        print(call_callee(State(values=np.arange(4.0), callee=callee.address), index))
    except matai.MataiError as error:
        print(error)
"""


def test_checked_mode_reports_out_of_bounds_index_and_wrong_signature(tmp_path):
    script_path = tmp_path / "out_of_bounds.py"
    script_path.write_text(OUT_OF_BOUNDS_SCRIPT)
    environment = os.environ | {"MATAI_CHECKED": "1", "MATAI_CACHE_DIR": str(tmp_path)}
    in_bounds, past_end, before_start, wrong_signature = subprocess.check_output(
        [sys.executable, script_path], env=environment, text=True
    ).splitlines()
    assert in_bounds == "3"
    expected = "The kernel call_callee failed: an index is out of bounds in read_value."
    assert past_end == expected
    assert before_start == expected
    assert re.search("call_callee failed.*types", wrong_signature)


def make_tree_learner(**fields):
    class RecipeLearner(TreeLearner):
        name = "recipe_learner"

        def recipe(self, data):
            return Recipe(**fields)

    return RecipeLearner()


COUNTS = st.sampled_from([None, 0, 1, 2, 7, 2**31, 2**70])
NON_NEGATIVE_NUMBERS = st.sampled_from([0, 0.3, 1, 5, 1e300])
RECIPES = st.fixed_dictionaries(
    {
        "criterion": st.sampled_from(Objective),
        "nominal": st.sampled_from(Nominal),
        "missing": st.sampled_from(Missing),
    },
    optional={
        "min_leaf": NON_NEGATIVE_NUMBERS,
        "min_gain": NON_NEGATIVE_NUMBERS,
        "max_depth": COUNTS,
        "max_splits": COUNTS,
        "max_features": COUNTS,
    },
)


@settings(max_examples=400)
@given(
    RECIPES,
    st.sampled_from(["labor", "iris", "cpu", "vote"]),
    st.sampled_from([None, "bagging", "adaboost"]),
)
def test_any_recipe_fits_or_raises_recipe_error(fields, source, ensemble):
    data = load_example(source)
    learner = make_tree_learner(**fields)
    if ensemble and data.classes:
        size_parameter = {"bagging": "members", "adaboost": "iterations"}[ensemble]
        learner = matai.learner(ensemble, base=learner, **{size_parameter: 3})
    error_message = None
    try:
        scores = learner.fit(data).scores(data)
    except matai.MataiError as error:
        error_message = str(error)
    if error_message:
        assert "Recipe" in error_message
    else:
        assert np.isfinite(scores).all()
        if data.classes:
            assert np.allclose(scores.sum(axis=1), 1)


@pytest.mark.parametrize(
    "objective", [Objective.SQUARED_ERROR, Objective.NEWTON, Objective.CUSTOM_IMPURITY]
)
def test_unsupported_classification_objective_raises(objective):
    with pytest.raises(matai.MataiError, match=f"{objective.name} cannot split 3 classes"):
        make_tree_learner(criterion=objective).fit(load_example("iris"))


@pytest.mark.parametrize(
    "fields",
    [
        {"min_leaf": -1},
        {"min_leaf": np.nan},
        {"missing": 9},
        {"max_features": 0},
        {"max_depth": 1.5},
    ],
)
def test_recipe_error_names_invalid_field(fields):
    with pytest.raises(matai.MataiError, match=f"Recipe's {next(iter(fields))} must be"):
        Recipe(**fields)


def test_tree_with_incompatible_schema_raises():
    ionosphere_tree = matai.learner("cart").fit(load_example("ionosphere")).tree

    class FixedTreeLearner(matai.Learner):
        name = "fixed_tree"

        def train(self, data, seed):
            return TreeModel(tree=ionosphere_tree)

    with pytest.raises(matai.MataiError, match="incompatible with the dataset's schema"):
        FixedTreeLearner().fit(load_example("iris")).predict(load_example("iris"))


class FixedFeature(Struct):
    feature: int


@kernel
def select_fixed_feature(state: FixedFeature) -> int:
    return state.feature


@pytest.mark.parametrize("feature", [-7, 0, 4, 2**40])
def test_chooser_result_is_used_only_if_valid_feature_index(feature):
    learner = make_tree_learner(
        chooser=lambda *_: Callback(select_fixed_feature, FixedFeature(feature=feature))
    )
    split_features = set(learner.fit(load_example("iris")).tree.attribute) - {-1}
    assert split_features == {feature} & {0, 1, 2, 3}
