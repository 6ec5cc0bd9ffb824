"""Filters in learners and experiments."""

import numpy as np
import pandas as pd
import pytest

import matai
import matai.testing
from matai.testing.consistency import check_exports
from support import (
    DATA_DIRECTORY,
    PROJECT_ROOT,
    load_example,
    make_dataset,
    run_matai,
    write_text_file,
)

SHORT_CV = {"splitter": "cv folds=4 repeats=1"}
CHAINS = [
    "select",
    "{use: select, by: relieff}",
    "{use: select, by: correlation}",
    "cfs",
    "{use: forward_select, base: stump, most: 1, folds: 2}",
    "discretize",
    "smote",
    "pca",
    "undersample, standardize, {use: select, by: chi2}",
    "smote, cfs",
]


@pytest.mark.parametrize("chain", CHAINS)
def test_filtered_noise_has_auc_near_one_half(chain):
    def make_noise(seed):
        values = np.random.default_rng(seed).normal(size=(120, 400))
        frame = pd.DataFrame(values).assign(y=np.arange(120) < 40)
        return matai.Dataset.from_pandas(frame, name=f"noise{seed}")

    # Selecting the ten best features before splitting gives an AUC over 0.75.
    learner = f"random_forest trees=20 filters=[{chain}]"
    results = matai.compare([*map(make_noise, range(4))], [learner], evaluators=["auc"], **SHORT_CV)
    assert results.summary()["mean"].mean() == pytest.approx(0.5, abs=0.08)


def test_conformance_check_detects_a_filter_fitted_to_test_rows():
    class BatchCentring(matai.Transform):
        def apply(self, data):
            return data.with_columns({"near": data.column("near") - data.column("near").mean()})

    class LeakyFilter(matai.Filter):
        name = "leaky"

        def train(self, data, seed):
            return BatchCentring()

    failed = {
        check.title.partition(" (")[0]
        for check in matai.testing.checks(LeakyFilter)
        if "in combination" not in check.title and check.get_failure_message()
    }
    assert failed == {"learns nothing from new rows"}


@pytest.mark.parametrize("threads", [True, False])
def test_shared_filters_are_fitted_once_per_fold(tmp_path, threads):
    class CountingFilter(matai.Filter):
        name = "counted"
        capabilities = matai.Capabilities(releases_gil=threads)

        def train(self, data, seed):
            with (tmp_path / str(seed)).open("a") as log:
                log.write("x")

    matai.register(CountingFilter)
    learners = ["cart prune=none", "c45 filters=[cfs]", "naive_bayes"]
    shared = matai.compare(
        load_example("iris"), learners, filters=["counted", "pca"], jobs=2, **SHORT_CV
    )
    # The fifth fit is the preflight check that the filters leave some features.
    assert [path.read_text() for path in tmp_path.iterdir()] == ["x"] * 5
    separate = matai.compare(load_example("iris"), ["c45 filters=[pca,cfs]"], **SHORT_CV)
    assert shared.scores.accuracy[4:8].tolist() == separate.scores.accuracy.tolist()


def test_chains_have_distinct_labels_and_support_each_and_tune():
    learners = [
        "c45",
        "c45 filters=[smote,cfs]",
        {"use": "cart", "filters": [{"use": "select", "keep": {"each": [1, 2]}}]},
        {"use": "id3", "filters": {"each": [[], ["pca"]]}},
        {
            "use": "tune",
            "base": {"use": "cart", "filters": [{"use": "select", "by": "chi2", "keep": 1}]},
            "grid": {"filters.select.keep": [1, 9]},
        },
    ]
    results = matai.compare(load_example("glass"), learners, **SHORT_CV)
    assert results.summary().learner.tolist() == [
        "c45",
        "c45+smote+cfs",
        "cart+select keep=1",
        "cart+select keep=2",
        "id3",
        "id3+pca",
        "tune",
    ]
    assert set(results.picks["filters.select.keep"].dropna()) == {9}


def test_each_expands_an_experiments_filter_chain():
    results = matai.compare(
        load_example("iris"), ["c45"], filters={"each": [[], ["pca"]]}, **SHORT_CV
    )
    assert results.summary().learner.tolist() == ["c45 filters=[]", "c45 filters=[pca]"]


def test_report_counts_the_folds_that_selected_each_feature(tmp_path):
    matai.compare(
        load_example("iris"), ["c45 filters=[cfs]"], out=tmp_path, report=True, **SHORT_CV
    )
    page = (tmp_path / "report.html").read_text("utf-8").partition("was kept")[2]
    assert page.count("4 of 4") == 2


@pytest.mark.parametrize("chain", ["impute,one_hot,pca", "smote,discretize,cfs", "normalize"])
def test_a_saved_model_keeps_its_filters(tmp_path, chain):
    data = load_example("labor")
    model = matai.learner(f"c45 filters=[{chain}]").fit(data)
    model.save(tmp_path / "a.matai")
    loaded = matai.load_model(tmp_path / "a.matai")
    np.testing.assert_array_equal(loaded.scores(DATA_DIRECTORY / "labor.arff"), model.scores(data))
    assert str(loaded).startswith(f"Filters\n  {chain.split(',')[0]}")
    assert check_exports(loaded, data) == 2 * len(data)


def test_model_and_export_require_only_the_selected_features():
    model = matai.learner("c45", filters=["cfs"]).fit(load_example("iris"))
    row = {"petallength": 1.4, "petalwidth": 0.2}
    exported = {}
    exec(model.to_python(), exported)  # noqa: S102
    assert model.predict(pd.DataFrame([row]))[0] == "Iris-setosa"
    assert exported["predict"](row) == "Iris-setosa"


class RowSumModel(matai.Model):
    def infer(self, data):
        return data.X.sum(axis=1)


class RowSumLearner(matai.Learner):
    name = "row_sum"
    capabilities = matai.Capabilities(classification=False, regression=True)

    def train(self, data, seed):
        return RowSumModel()


def test_numeric_only_learner_receives_imputed_one_hot_features(tmp_path):
    matai.register(RowSumLearner)
    data = make_dataset(x=[1.5, 2.5, np.nan, 8] * 3, c=[*"uvv", None] * 3, y=np.arange(12) / 7)
    assert matai.learner("row_sum").fit(data).predict(data)[:4].tolist() == [2.5, 3.5, 5, 9]
    table = " ".join(matai.compare(data, ["row_sum"], **SHORT_CV).table().split())
    assert "row_sum is given impute and one_hot inside each fold" in table
    complete = matai.learner("row_sum").fit(
        make_dataset(x=[1.5, 2.5], y=[0.1, 0.7], task="regression")
    )
    assert isinstance(complete, RowSumModel)
    complete.save(tmp_path / "a.matai")
    assert matai.load_model(tmp_path / "a.matai").predict(pd.DataFrame({"x": [np.nan]})) == [2]


@pytest.mark.parametrize(
    ("data", "filters", "message"),
    [
        ("{path: DATA/iris.arff, costs: {Iris-setosa: {tulip: 2}}}", "", "'tulip', which is not"),
        ("{path: DATA/iris.arff, costs: {Iris-setosa: {Iris-setosa: -1}}}", "", "not a cost"),
        ("DATA/cpu.arff", "smote", "smote, which does not do regression"),
        ("DATA/cpu.arff", "discretize", "needs classes"),
        ("DATA/iris.arff", "words", "no free text"),
        ("DATA/iris.arff", "{use: select, keep: 0}", "line 3"),
        (
            "DATA/iris.arff",
            "{use: sklearn, estimator: sklearn.feature_selection.VarianceThreshold, "
            "params: {threshold: 99}}",
            "leaves iris no columns",
        ),
    ],
)
def test_bad_input_is_refused_before_any_fit(tmp_path, data, filters, message):
    text = f"datasets: [{data}]\nlearners: [cart]\nfilters: [{filters}]"
    path = write_text_file(tmp_path, "a.yaml", text.replace("DATA", DATA_DIRECTORY.as_posix()))
    with pytest.raises(matai.MataiError, match=message):
        matai.run(path, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_manual_example_filter_is_short_and_passes_the_checks(tmp_path):
    manual = (PROJECT_ROOT / "docs" / "plugins.md").read_text("utf-8").partition("## Filters")[2]
    source = manual.partition("```python\n")[2].partition("```")[0]
    line_count = sum(bool(line.strip()) for line in source.splitlines())
    assert line_count > 0
    assert line_count <= 15
    process = run_matai(
        "check", "centre", "--plugin", write_text_file(tmp_path, "centre.py", source)
    )
    assert process.returncode == 0, process.stdout
