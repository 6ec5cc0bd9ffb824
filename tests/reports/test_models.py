import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import matai
from matai.trees import Leaf, Split, TreeModel, build_tree
from support import DATA_DIRECTORY, LEARNERS, load_example, make_small_learner

SINGLE_MODELS = ["cart", "c45", "id3", "stump", "potential_tree", "adtree", "ladtree"]
SINGLE_MODELS += ["ripper", "part", "logistic", "linear", "svm"]
EXPLAINABLE_MODELS = [*SINGLE_MODELS, "random_forest", "bagging", "adaboost", "gradient_boosting"]
EXPLAINABLE_MODELS += ["extra_trees", "model_tree", "additive", "auto"]


def test_every_model_predicts_identically_in_a_new_process(tmp_path):
    expected = {}
    for source in ("labor", "glass", "cpu"):
        for name in LEARNERS:
            if not make_small_learner(name).find_unsupported_reason(load_example(source)):
                model = make_small_learner(name).fit(load_example(source))
                expected[f"{source} {name}"] = [
                    model.scores(load_example(source)).tolist(),
                    str(model),
                ]
                model.save(tmp_path / f"{source} {name}")
    script = f"""
import json, os, matai
models = {{name: matai.load_model(name) for name in os.listdir()}}
rows = {{name: {str(DATA_DIRECTORY)!r} + f"/{{name.split()[0]}}.arff" for name in models}}
outputs = {{key: [model.scores(rows[key]).tolist(), str(model)] for key, model in models.items()}}
print(json.dumps(outputs))
"""
    assert (
        json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
        == expected
    )


def alter_model_file(path, change):
    """Rewrite a model file, after `change(fields, contents)` has edited its arrays or its JSON."""
    with zipfile.ZipFile(path) as archive:
        contents = json.loads(archive.read("model.json"))
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]}
    fields = contents["model"]["fields"]
    fields = fields["tree"]["fields"] if "tree" in fields else fields
    names = {name: f"{entry['array']}.npy" for name, entry in fields.items()}
    named = {name: arrays[file] for name, file in names.items()}
    change(named, contents)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(contents))
        for name, array in named.items():
            with archive.open(names[name], "w") as stream:
                np.save(stream, array)


@pytest.mark.parametrize(
    ("learner", "field", "value"),
    [
        ("c45", "child", 10**6),
        ("c45", "child", 0),
        ("c45", "child", 2),
        ("c45", "attribute", 99),
        ("c45", "attribute", -1),
        ("c45", "branches", 1),
        ("c45", "missing", 9),
        ("c45", "missing", -2),
        ("c45", "route", 10**6),
        ("c45", "routes", 10**6),
        ("c45", "label", 2),
        ("c45", "roots", 5),
        ("c45", "value", np.nan),
        ("adtree", "parent", 1),
        ("adtree", "attribute", -1),
        ("adtree", "operand", 77),
    ],
)
def test_an_altered_model_is_refused_before_any_kernel_reads_it(
    tmp_path, monkeypatch, learner, field, value
):
    matai.learner(learner).fit(load_example("credit-g")).save(path := tmp_path / "model")
    alter_model_file(path, lambda arrays, _: arrays[field].put(0, value))
    predictor_calls = []
    monkeypatch.setattr(
        "matai.trees.prediction.TreePredictor.__init__", lambda *_: predictor_calls.append(1)
    )
    with pytest.raises(matai.MataiError, match="not a sound matai model"):
        matai.load_model(path)
    assert not predictor_calls


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays, _: arrays.update(child=arrays["child"][:-1]), "expected int32 with shape"),
        (lambda arrays, _: arrays.update(child=arrays["child"].astype(object)), "not a sound"),
        (lambda _, contents: contents.update(version=99), "Upgrade matai"),
        (
            lambda _, contents: contents["model"].update(record="this.Model"),
            "needs the plugin 'this'",
        ),
    ],
)
def test_an_altered_model_file_is_refused_with_its_cause(tmp_path, change, message):
    matai.learner("c45").fit(load_example("iris")).save(path := tmp_path / "model")
    alter_model_file(path, change)
    with pytest.raises(matai.MataiError, match=message):
        matai.load_model(path)
    assert "this" not in sys.modules


def test_a_truncated_model_is_refused(tmp_path):
    matai.learner("c45").fit(load_example("iris")).save(path := tmp_path / "model")
    contents = path.read_bytes()
    for size in range(0, len(contents), 97):
        path.write_bytes(contents[:size])
        with pytest.raises(matai.MataiError, match="not a sound"):
            matai.load_model(path)


@pytest.mark.parametrize("name", [*EXPLAINABLE_MODELS, "adaboost base=id3 base.max_depth=2"])
@pytest.mark.parametrize("source", ["labor", "soybean", "cpu"])
def test_explanations_sum_to_the_score(name, source):
    data = load_example(source)
    if make_small_learner(name).find_unsupported_reason(data):
        data = load_example(
            "cpu"
            if make_small_learner(name).find_unsupported_reason(load_example("vote"))
            else "vote"
        )
    model, rows = (
        make_small_learner(name).fit(data),
        data.take(np.arange(0, len(data), len(data) // 50)),
    )
    scores = model.raw_scores(rows)
    explanations = model.explain(rows)
    columns = [explanation.score_index for explanation in explanations]
    totals = [explanation.score_sign * explanation.total for explanation in explanations]
    np.testing.assert_allclose(totals, scores[np.arange(len(rows)), columns], atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", SINGLE_MODELS)
@pytest.mark.parametrize("source", ["labor", "soybean", "cpu"])
def test_exported_functions_predict_as_the_model_does(name, source):
    data = next(
        candidate
        for candidate in map(load_example, (source, "credit-g", "cpu"))
        if not make_small_learner(name).find_unsupported_reason(candidate)
    )
    model, frame = (
        make_small_learner(name).fit(data.take(np.arange(0, len(data), 2))),
        data.to_pandas(),
    )
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    assert "import" not in model.to_python()
    exec(model.to_python(), exported := {})  # noqa: S102
    rows = frame.to_dict("records")
    expected = model.predict(frame).tolist()
    expected = expected if data.classes else pytest.approx(expected, rel=1e-12)
    assert [exported["predict"](row) for row in rows] == expected
    if data.classes:
        probabilities = [
            list(exported["predict"](row, probabilities=True).values()) for row in rows
        ]
        np.testing.assert_allclose(probabilities, model.predict_proba(frame), atol=1e-14)


def test_a_hand_built_tree_is_saved_printed_and_explained(tmp_path):
    class ByHand(matai.Learner):
        name = "by_hand"

        def train(self, data, seed):
            wide = Split(3, [Leaf([0, 49, 5], 54), Leaf([0, 1, 45], 46)], threshold=1.75)
            root = Split(2, [Leaf([1, 0, 0], 50), wide], threshold=2.45)
            return TreeModel(tree=build_tree(root, data.schema))

    data = load_example("iris")
    ByHand().fit(data).save(tmp_path / "model")
    model = matai.load_model(tmp_path / "model")
    assert (model.predict_codes(data) == data.y).sum() == 144
    rule = "if petallength > 2.45 and petalwidth > 1.75 then Iris-virginica (46.0/1.0)"
    assert rule in model.draw("rules")
    assert model.explain(data)[149].total == pytest.approx(45 / 46)
    with pytest.raises(matai.MataiError, match="malformed"):
        build_tree(Split(9, [Leaf([1, 0, 0])] * 2, threshold=0), data.schema)
