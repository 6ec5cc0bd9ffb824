"""Shapley values, explanations, and a model's charts and drawings."""

import io
import re
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import matai
from matai.inspection.held_out import build_held_out_charts
from support import DATA_DIRECTORY, load_example, make_dataset, make_small_learner, run_matai


def compute_expectation(tree, values, coalition, column, node=0):
    """Return the tree's score, averaging features outside `coalition` by training weight."""
    if not tree.branches[node]:
        return tree.value[node, column]
    feature_index = tree.attribute[node]
    value = values[feature_index]
    children = tree.child[node] + np.arange(tree.branches[node])
    fractions = tree.weight[children] / tree.weight[children].sum()
    if feature_index in coalition and not (np.isnan(value) and tree.missing[node] < 0):
        branch = tree.missing[node] if np.isnan(value) else int(value > tree.threshold[node])
        if tree.route[node] >= 0 and not np.isnan(value):
            codes, default_branch = tree.get_split_categories(node)
            if default_branch < 0 and value not in codes:
                return tree.value[node, column]
            branch = codes.index(value) if default_branch < 0 else int(value not in codes)
        fractions = np.eye(len(children))[branch]
    return sum(
        fraction * compute_expectation(tree, values, coalition, column, child)
        for fraction, child in zip(fractions, children, strict=True)
        if fraction
    )


def compute_exact_shapley_values(tree, values, column):
    feature_count = len(values)
    payoffs = {
        frozenset(coalition): compute_expectation(tree, values, coalition, column)
        for size in range(feature_count + 1)
        for coalition in combinations(range(feature_count), size)
    }
    shapley_values = []
    for index in range(feature_count):
        total = sum(
            (payoffs[coalition | {index}] - payoff) / comb(feature_count - 1, len(coalition))
            for coalition, payoff in payoffs.items()
            if index not in coalition
        )
        shapley_values.append(total / feature_count)
    return [*shapley_values, payoffs[frozenset()]]


@pytest.mark.parametrize(
    "spec",
    [
        "bagging members=2 base=c45",
        "bagging members=2 base=id3",
        "random_forest trees=2",
        "gradient_boosting iterations=2 min_leaf=3",
    ],
)
def test_shapley_values_equal_brute_force(spec):
    generator = np.random.default_rng(0)
    a, b = generator.random((2, 90))
    c, d = generator.choice(list("pqrstu"), (2, 90))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "d": d}).mask(generator.random((90, 4)) < 0.15)
    data = matai.Dataset.from_pandas(
        frame.assign(y=(np.sin(9 * a) + b > 1) ^ (c < "r") ^ (d == "p"))
    )
    model = matai.learner(spec).fit(data.take(range(70)))
    rows = model.prepare_input(data.take(range(70, 90)))
    column = model.trees.value.shape[1] - 1
    expected = np.zeros((20, 5))
    for index, weight in enumerate(model.member_weights):
        tree = model.trees.extract_tree(index)
        expected += weight * np.array(
            [compute_exact_shapley_values(tree, values, column) for values in rows.X]
        )
    expected[:, -1] += model.get_initial_scores()[column]
    np.testing.assert_allclose(model.contributions(rows, np.full(20, column)), expected, atol=1e-12)


@pytest.mark.parametrize("width", [60, 300])
def test_shapley_values_sum_to_scores_in_deep_forest(width):
    X = np.vstack([np.eye(width)] * 3 + [np.zeros((3 * width, width))])
    data = matai.Dataset.from_pandas(pd.DataFrame(X).assign(y=X.any(axis=1)))
    model = matai.learner("random_forest trees=4").fit(data)
    rows = data.take([0, 7, len(data) - 1])
    assert max(node.depth for node in model.members()[0].to_diagram().nodes) > 0.83 * width
    totals = [explanation.total for explanation in model.explain(rows)]
    np.testing.assert_allclose(totals, model.scores(rows)[:, data.positive], atol=1e-11, rtol=0)


@pytest.mark.parametrize(
    "spec", ["voting", "calibrate base=extra_trees", "random_forest filters=[select]"]
)
def test_shapley_values_pass_through_wrappers(spec):
    data = load_example("vote")
    model = make_small_learner(spec).fit(data)
    (explanation,) = model.explain(data.take([0]))
    assert explanation.steps[1].reason == "physician-fee-freeze"
    assert explanation.total == pytest.approx(model.raw_scores(data.take([0])).max())


def test_saved_ensemble_page_has_charts_and_explanation(tmp_path):
    matai.train(
        DATA_DIRECTORY / "vote.arff", "random_forest trees=9", splitter=None, out=tmp_path / "m"
    )
    run_matai(
        "predict",
        tmp_path / "m",
        DATA_DIRECTORY / "vote.arff",
        "--explain",
        "--row",
        1,
        "-o",
        tmp_path / "why.html",
    )
    captions = re.findall(
        "<figcaption>(.*?)</figcaption><svg", (tmp_path / "why.html").read_text("utf-8")
    )
    for phrase in (
        "Predicted republican",
        "95% intervals",
        "physician-fee-freeze",
        "ROC",
        "with counts",
        "Confusion",
        "by round",
    ):
        assert any(phrase in caption for caption in captions), phrase


def test_held_out_charts_recover_known_effect_and_error():
    generator = np.random.default_rng(0)
    x, noise = generator.random((2, 600))
    data = make_dataset(x=x, noise=noise, y=10.0 * (x > 0.5) + generator.normal(size=600))
    model = matai.learner("gradient_boosting").fit(data)
    importance, effects, evaluation = build_held_out_charts(model).values()
    assert importance[0].labels == ("x", "noise")
    # Permuting x changes half of the predictions by 10.
    assert importance[0].values[0, 0] == pytest.approx(
        50, abs=importance[0].error_margins[0, 0] * 2
    )
    np.testing.assert_allclose(effects[0].values[0, [1, -2]], [0, 10], atol=0.6)
    training, test = evaluation[-1].values
    assert training[-1] < 1
    assert test[-1] > 1
    assert test[-1] < 1.6
    assert test[0] > 1.6


def test_integer_points_preserve_decision_threshold():
    data = load_example("credit-g")
    model = matai.learner("threshold base=adtree recall=0.9").fit(data)
    sheet = model.draw("points")
    points = np.array(re.findall(r"<td>(-?\d+)</td><td></td>", sheet), int)
    nodes = [node.node_id for _, node in model.to_diagram().list_rules()]
    totals = points @ model.base.compute_reached_mask(model.prepare_input(data))[nodes]
    min_total = int(re.search(r"A total of (-?\d+) or more means bad", sheet)[1])
    assert ((totals >= min_total) == model.predict_codes(data)).mean() > 0.97


def test_adtree_drawing_is_truncated_only_by_depth_with_warning():
    model = matai.learner("adtree iterations=70").fit(load_example("credit-g"))
    assert model.draw("svg").count("<rect x") > model.size()
    assert model.size() > 160
    assert "+ more …" in model.draw("svg", depth=1)
    assert "sums will be wrong" in model.draw("text", depth=1)


def assert_has_content(pixels):
    dark_fraction = (pixels[..., :3].mean(axis=2) < 0.6).mean()
    assert dark_fraction > 0.003
    assert dark_fraction < 0.3


@pytest.mark.parametrize("name", ["c45", "adtree", "additive"])
def test_images_render_without_browser(name, tmp_path):
    model = make_small_learner(name).fit(load_example("labor"))
    model.write_picture(tmp_path / "m.png")
    model.write_picture(tmp_path / "m.pdf")
    assert (tmp_path / "m.pdf").read_bytes().startswith(b"%PDF")
    assert_has_content(imread(tmp_path / "m.png"))
    try:
        import cairosvg
    except ImportError, OSError:
        pytest.skip("CairoSVG, or Cairo, is not installed")
    pixels = imread(io.BytesIO(cairosvg.svg2png(model.draw("svg").encode())))
    assert_has_content(pixels)


def test_decision_region_boundary_matches_split_threshold(tmp_path):
    from matai.plotting.chart_figures import draw_chart
    from matai.report.regions import build_regions_chart

    data = load_example("iris")
    model = matai.learner("stump").fit(data)
    chart = build_regions_chart(model, data, "petallength", "sepalwidth")
    mesh = draw_chart(chart).axes[0].collections[0]
    edges = mesh.get_coordinates()[0, :, 0]
    codes = mesh.get_array()
    assert (codes == codes[0]).all()
    assert edges[(codes[0] == 0).sum()] == pytest.approx(2.45, abs=0.03)
    run_matai(
        "regions",
        DATA_DIRECTORY / "labor.arff",
        "pension",
        "duration",
        "-l",
        "knn",
        "-o",
        tmp_path / "r.png",
    )
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


def test_model_tree_explanation_uses_leaf_model():
    x = np.arange(200.0)
    frame = pd.DataFrame({"x": x, "y": np.where(x < 100, x, 1000 - 3 * x) * 1e-7})
    model = matai.learner("model_tree").fit(matai.Dataset.from_pandas(frame))
    first, last = model.explain(frame.iloc[[0, -1]])
    assert first.steps[1].reason == "Constant of model 1, less the average"
    assert last.steps[1].reason == f"Constant of model {len(model.members())}, less the average"
    assert last.total == pytest.approx(model.predict(frame)[-1])
    assert re.search(r"Total: y +\+0\.0000[34]\d\d", str(last))


def test_explanation_states_decision_threshold():
    data = load_example("vote")
    text = str(make_small_learner("threshold base=logistic").fit(data).explain(data.take([0]))[0])
    assert "is predicted when its probability is" in text


def test_rules_parenthesize_condition_that_includes_missing_values():
    rules = (
        make_small_learner("random_forest").fit(load_example("labor")).members()[0].draw("rules")
    )
    conjunctions = [line for line in rules.splitlines() if " and " in line and "or missing" in line]
    assert conjunctions
    assert all(line.count("or missing") == line.count("or missing)") for line in conjunctions)
