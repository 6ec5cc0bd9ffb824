import math

import numpy as np
import pandas as pd
import pytest

import matai
from matai.columns.schema import Attribute, Schema
from matai_adtree.model import AlternatingTree
from support import make_dataset

EXERCISE = make_dataset(
    weights=[1, 1, 2, 1, 3, 1, 4, 2], X1=list("00001111"), X2=list("00110011"), y=list("+-+-+-+-")
)


@pytest.mark.parametrize(
    ("potential", "gain"),
    [("gini", 1 / 225), ("error", 0), ("entropy", 0.007118), ("kearns_mansour", 0.005200)],
)
def test_potential_tree_gains_match_manual_calculation(potential, gain):
    model = matai.learner("potential_tree", potential=potential, show_gains=True).fit(EXERCISE)
    assert model.gains["the root"] == pytest.approx({"X1": gain, "X2": 0}, abs=5e-7)
    assert ("1/225" in str(model)) == (potential == "gini")


def test_zero_gain_splits_learn_xor_and_a_minimum_gain_stops_them():
    xor = make_dataset(a=list("0011"), b=list("0101"), y=list("nyyn"))
    assert matai.learner("potential_tree").fit(xor).predict(xor).tolist() == list("nyyn")
    assert matai.learner("potential_tree", min_gain=0.01).fit(xor).size() == 1


def test_best_first_growth_splits_leaf_with_highest_gain():
    # After the split on side, the left leaf gains 1.5 and the right gains 3.
    data = make_dataset(
        side=list("llllrrrrrr"), x=[0, 0, 0, 1, 0, 0, 0, 1, 1, 1], y=list("aaabcccddd")
    )
    text = str(matai.learner("potential_tree", max_splits=2).fit(data))
    assert "side = l: a (4.0/1.0)" in text
    assert "|   x > 0.5: d (3.0)" in text


def test_id3_matches_published_weather_tree():
    """Quinlan (1986), table 1 and figure 2."""
    outlook_names = {"s": "sunny", "o": "overcast", "r": "rain"}
    data = make_dataset(
        outlook=[outlook_names[code] for code in "ssorrrossrsoor"],
        temperature=list("hhhmcccmcmmmhm"),
        humidity=[{"h": "high", "n": "normal"}[code] for code in "hhhhnnnhnnnhnh"],
        windy=[code == "t" for code in "ftfffttfffttft"],
        play=list("NNPPPNPNPPPPPN"),
    )
    assert str(matai.learner("id3").fit(data)).split("\n\n")[1].splitlines() == [
        "outlook = overcast: P (4.0)",
        "outlook = rain",
        "|   windy = False: P (3.0)",
        "|   windy = True: N (2.0)",
        "outlook = sunny",
        "|   humidity = high: N (3.0)",
        "|   humidity = normal: P (2.0)",
    ]


def test_adtree_score_matches_published_spam_example():
    """The scores are those in Wikipedia's article. Branches that the row skips score 9."""
    names = ("bang", "hp", "dollar", "george", "other", "remove")
    increments = [(9, 0.74), (9, -1.446), (-0.38, 9), (0.176, 9), (9, 9), (9, 1.66)]
    tree = AlternatingTree(
        root=np.array([-0.093]),
        parent=np.array([0, 0, 0, 0, 1, 0], np.int32),
        feature=np.arange(6, dtype=np.int32),
        operand=np.array([0.052, 0.195, 0.01, 0.005, 0.5, 0.01]),
        round_tests=np.arange(6, dtype=np.int32),
        increments=np.array(increments)[:, :, None],
        weight=np.ones(13),
    ).bind(
        Schema(tuple(map(Attribute, names)), Attribute("y", "nominal", ("ham", "spam"))),
        {"use": "adtree"},
    )
    row = pd.DataFrame([[0.08, 0.4, 0, 0, 0, 0.9]], columns=names)
    (explanation,) = tree.explain(row)
    assert explanation.prediction == "spam"
    assert explanation.total == pytest.approx(0.657)
    assert tree.predict_proba(row)[0, 1] == pytest.approx(1 / (1 + math.exp(-0.657)))


@pytest.mark.parametrize("algorithm", ["m1", "samme"])
def test_adaboost_weights_match_manual_calculation(algorithm):
    """Round 1 splits at 2.5 and misclassifies rows 6 to 8 (error 3/10).

    Those rows then weigh 1/6, and the others 1/14. Round 2 splits at 8.5 and misclassifies rows 3
    to 5 (error 3/14), which then weigh 1/6, against 1/22 and 7/66. Round 3 splits at 5.5 and
    misclassifies rows 0 to 2 and 9 (error 4/22).
    """
    round_weights = []

    class RecordingStump(type(matai.learner("stump"))):
        def train(self, data, seed):
            round_weights.append(data.weights / 10)
            return super().train(data, seed)

    data = make_dataset(x=range(10), y=list("pppnnnpppn"))
    for base in (
        {"use": "stump", "criterion": "error"},
        {"use": RecordingStump, "criterion": "error"},
    ):
        model = matai.learner("adaboost", iterations=3, base=base, algorithm=algorithm).fit(data)
        np.testing.assert_allclose(model.member_weights, np.log([7 / 3, 11 / 3, 18 / 4]))
        assert model.errors_by_round().tolist() == pytest.approx([0.3, 0.3, 0])
    np.testing.assert_allclose(round_weights[1], [1 / 14] * 6 + [1 / 6] * 3 + [1 / 14])
    np.testing.assert_allclose(
        round_weights[2], [1 / 22] * 3 + [1 / 6] * 3 + [7 / 66] * 3 + [1 / 22]
    )


def test_one_r_merges_buckets_until_min_bucket_is_reached():
    data = make_dataset(noise=[0, 1] * 6, x=range(12), y=list("aabaabbbabbb"))
    model = matai.learner("one_r", min_bucket=3).fit(data)
    assert str(model).splitlines()[2:4] == ["x <= 4.5: a (4 of 5)", "x > 4.5: b (6 of 7)"]


def test_majority_predicts_the_weighted_mean():
    data = make_dataset(weights=[3, 1], x=[0, 1], y=[1.5, 5.5])
    assert matai.learner("majority").fit(data).predict(data).tolist() == [2.5, 2.5]


def test_gradient_boosting_takes_a_newton_step():
    """From a score of 0, each pure leaf of two rows moves by (2 * 0.5) / (2 * 0.25 + 1)."""
    data = make_dataset(x=[0, 0, 1, 1], y=list("aabb"))
    settings = {"iterations": 1, "learning_rate": 1, "min_leaf": 1, "l2": 1}
    scores = matai.learner("gradient_boosting", **settings).fit(data).raw_scores(data)
    np.testing.assert_allclose(scores[:, 0], np.array([-1, -1, 1, 1]) * 2 / 3)
    assert matai.learner("gradient_boosting", min_gain=1.34, **settings).fit(data).size() == 1
