"""A model keeps its own columns and makes its own decision, whatever wraps it."""

import sys

import numpy as np
import pandas as pd
import pytest

import matai
from matai.ensembles import Ensemble
from matai.helpers.ensembles import pack_members
from matai.testing import checks
from matai.trees import ranks
from support import compute_mean_scores, load_example, make_dataset


class Petals(matai.MetaLearner):
    name = "petals"

    def train(self, data, seed):
        return self.base.fit(data.with_features(range(len(data.features))[-2:]), seed)


def add_squares(data):
    first = data.features[0].name
    return data.with_columns({first: data.X[:, 0] ** 2, "sum": data.X[:, :2].sum(axis=1)})


class SquaredModel(matai.Wrapper):
    def transform(self, data):
        return add_squares(data)


class Squared(matai.MetaLearner):
    name = "squared"

    def train(self, data, seed):
        return SquaredModel(base=self.base.fit(add_squares(data), seed))


class Doubled(matai.MetaLearner):
    name = "doubled"

    def train(self, data, seed):
        return self.base.fit(data.with_rows(data.X, data.y, like=range(len(data))), seed)


class LowThresholdModel(matai.Wrapper):
    def decide(self, scores):
        return (scores[:, 1] > 0.001).astype(int)


class LowThreshold(matai.MetaLearner):
    name = "low_threshold"

    def train(self, data, seed):
        return LowThresholdModel(base=self.base.fit(data, seed))


def make_meta_learner(train, base="c45"):
    return matai.learner(
        type("Mine", (matai.MetaLearner,), {"name": "mine", "train": train}), base=base
    )


def test_a_selector_predicts_and_prints_by_the_columns_that_it_chose():
    data = load_example("iris")
    model = matai.learner(Petals, base="c45").fit(data)
    assert (model.predict_codes(data) == data.y).sum() == 147
    assert "petalwidth <= 0.6: Iris-setosa" in str(model)
    assert model.predict(pd.DataFrame({"petallength": [1], "petalwidth": [0.2]})) == ["Iris-setosa"]


@pytest.mark.parametrize("wrapper", [Petals, Squared, Doubled])
def test_a_wrapper_is_checked_saved_drawn_explained_and_bagged(wrapper, tmp_path):
    data, spec = load_example("iris"), {"use": wrapper, "base": "c45"}
    assert [
        (str(item), item.get_failure_message())
        for item in checks(spec)
        if item.get_failure_message()
    ] == []
    matai.learner(spec).fit(data).save(tmp_path / "model")
    model = matai.load_model(tmp_path / "model")
    assert (model.predict_codes(data) == data.y).mean() > 0.97
    assert "petalwidth" in model.draw("svg")
    totals = [explanation.total for explanation in model.explain(data)]
    np.testing.assert_allclose(totals, model.predict_proba(data).max(axis=1))
    bagged = matai.learner("bagging", base=spec).fit(data)
    members = [member.predict_proba(data) for member in bagged.members()]
    np.testing.assert_allclose(bagged.predict_proba(data), np.mean(members, axis=0))
    assert bagged.out_of_bag_error < 0.1


def test_a_transform_gives_what_transformed_data_gives():
    data = load_example("glass")
    actual = matai.learner(Squared, base="adtree").fit(data)
    expected = matai.learner("adtree").fit(add_squares(data))
    np.testing.assert_array_equal(
        list(actual.staged_scores(data)), list(expected.staged_scores(add_squares(data)))
    )


def test_an_ensembles_members_keep_their_own_columns():
    data = load_example("iris")
    members = [
        matai.learner("c45").fit(data.with_features(indices)) for indices in ([3, 2], [0], [1, 3])
    ]
    expected = np.mean([member.predict_proba(data) for member in members], axis=0)
    for fields in (pack_members(members), pack_members(members, data.schema)):
        model = Ensemble(member_weights=np.full(3, 1 / 3), **fields).bind(
            data.schema, {"use": "mine"}
        )
        np.testing.assert_allclose(model.predict_proba(data), expected)
    assert model.trees is not None


def encode_one_hot(data):
    frame = data.to_pandas()
    wide = pd.get_dummies(frame.iloc[:, :-1], dtype=float).assign(y=frame.iloc[:, -1])
    return matai.Dataset.from_pandas(wide)


@pytest.mark.parametrize("change", [encode_one_hot, add_squares])
def test_an_unwrapped_model_of_computed_columns_is_refused(change):
    learner = make_meta_learner(lambda self, data, seed: self.base.fit(change(data), seed))
    with pytest.raises(matai.MataiError, match=r"columns that it computed .* matai.Wrapper"):
        learner.fit(load_example("credit-g"))


def test_the_check_catches_a_wrapper_that_does_not_transform_new_rows():
    def train(self, data, seed):
        return matai.Wrapper(base=self.base.fit(data.with_columns({"far": -data.X[:, 1]}), seed))

    (check, *_) = (item for item in checks(make_meta_learner(train)) if "its own" in item.title)
    assert "computed values of 'far', but is given the raw ones" in check.get_failure_message()


def test_a_model_with_its_classes_in_another_order_is_scored_by_their_names():
    def train(self, data, seed):
        frame = data.to_pandas()
        frame["class"] = frame["class"].cat.reorder_categories(data.classes[::-1])
        return self.base.fit(matai.Dataset.from_pandas(frame), seed)

    data = load_example("iris")
    expected = matai.learner("naive_bayes").fit(data).predict_proba(data)
    np.testing.assert_allclose(
        make_meta_learner(train, "naive_bayes").fit(data).predict_proba(data), expected
    )


def test_a_decision_reaches_predictions_scores_votes_and_explanations(tmp_path):
    data, low_threshold = load_example("credit-g"), {"use": LowThreshold, "base": "adtree"}
    model = matai.learner(low_threshold).fit(data)
    assert (
        set(model.predict(data))
        == {explanation.prediction for explanation in model.explain(data)}
        == {"bad"}
    )
    voting = {"use": "voting", "members": [low_threshold], "vote": "hard"}
    tuned = {"use": "tune", "base": low_threshold, "grid": {"base.iterations": [1, 2]}}
    matai.compare(data, [low_threshold, voting, tuned], splitter="cv repeats=1", out=tmp_path)
    assert matai.load_results(tmp_path).summary(metric="error")["mean"].tolist() == pytest.approx(
        [0.7] * 3
    )
    with pytest.raises(matai.MataiError, match="exported code"):
        model.to_python()
    assert "low_threshold then changes its predictions" in model.draw("sheet")


def test_tune_keeps_its_models_stages():
    data = load_example("labor")
    tuned = matai.learner("tune", base="adtree", grid={"iterations": [4]}).fit(data)
    untuned = matai.learner("adtree", iterations=4).fit(data)
    np.testing.assert_array_equal(
        list(tuned.staged_scores(data)), list(untuned.staged_scores(data))
    )


def test_two_model_classes_of_one_name_in_a_package_load_as_themselves(tmp_path, monkeypatch):
    (package := tmp_path / "twins").mkdir()
    for code, module in enumerate(("__init__", "second")):
        (package / f"{module}.py").write_text(
            "import numpy, matai\nclass Guess(matai.Model):\n"
            f"    def infer(self, data): return numpy.eye(3)[[{code}] * len(data)]\n"
        )
    monkeypatch.syspath_prepend(tmp_path)
    __import__("twins.second")
    data = load_example("iris")
    for code, module in enumerate(("twins", "twins.second")):
        sys.modules[module].Guess().bind(data.schema, {"use": "guess"}).save(tmp_path / "model")
        assert set(matai.load_model(tmp_path / "model").predict_codes(data)) == {code}


def test_a_derived_dataset_copies_and_ranks_only_its_new_column(monkeypatch):
    data = make_dataset(
        **dict(zip("abc", np.random.default_rng(0).random((3, 90)), strict=True)), y=["p", "q"] * 45
    )
    matai.learner("id3").fit(data)
    ranked, rank = [], ranks._rank_dense_columns
    monkeypatch.setattr(
        ranks, "_rank_dense_columns", lambda table: ranked.append(table.names) or rank(table)
    )
    fold = data.take(np.arange(90) % 10 > 0)
    derived = fold.with_columns({"b": fold.y + 0.5})
    assert matai.learner("id3").fit(derived).size() == 3
    assert ranked == [["b"]]
    assert [derived._get_column(item) is data._get_column(item) for item in "abcy"] == [
        True,
        False,
        True,
        True,
    ]


def test_derived_datasets_keep_their_roles_and_validate_their_values():
    frame = pd.DataFrame({"g": [7, 7, 9], "c": list("uvu"), "x": [1.0, 2, 3], "y": list("aab")})
    data = matai.Dataset.from_pandas(frame, group="g", weights=[1, 2, 3]).take([2, 0, 0])
    wider = data.with_columns({"z": [4, 5, 6], "t": ["p", None, "q"]}).ignoring(["c"])
    np.testing.assert_array_equal(wider.X, [[3, 4, 0], [1, 5, np.nan], [1, 6, 1]])
    longer = wider.with_rows([[8, 8, 1]], [0], like=[0]).with_rows([[9, 9, 0]], [1])
    assert longer.groups.tolist() == [1, 0, 0, 1, 2]
    assert (longer.weights.tolist(), longer.y.tolist()) == ([3, 1, 1, 3, 2], [1, 0, 0, 0, 1])
    other = data.with_target("x")
    assert (other.schema.names, other.y.tolist()) == (["c"], [3, 1, 1])
    with pytest.raises(matai.DataError, match="positions in its labels"):
        data.with_columns({data.features[0]: [0, 1, 2]})


def test_a_run_with_no_feature_is_refused():
    for columns in ({}, {"id": np.arange(30) * 7}):
        with pytest.raises(matai.DataError, match="no feature to learn from"):
            compute_mean_scores(make_dataset(**columns, y=list("aab") * 10), ["c45"])
