import io
import json

import pandas as pd
import pytest

import matai
from support import DATA_DIRECTORY, load_example, run_matai


def test_compare_output_can_be_rerun_and_reported(tmp_path):
    arguments = (
        DATA_DIRECTORY / "vote.arff",
        DATA_DIRECTORY / "iris.arff",
        "-l",
        "c45",
        "-l",
        "adtree iterations=20",
    )
    (tmp_path / "experiment.yaml").write_text("existing")
    first = run_matai("compare", *arguments, "-s", "weka_cv", "--out", tmp_path)
    assert "96.57 ± 2.56" in first.stdout
    assert (tmp_path / "report.html").exists()
    assert (tmp_path / "experiment.yaml").read_text() == "existing"
    second = run_matai("run", tmp_path / "experiment-2.yaml", "--out", tmp_path, "--no-report")
    assert second.returncode == 0
    assert second.stdout == first.stdout
    assert "400 fits already stored, 0 to do" in second.stderr

    assert "Iman-Davenport" in run_matai("report", tmp_path, "--post-hoc", "nemenyi").stdout
    assert r"{\scriptsize$\pm$2.56}" in run_matai("report", tmp_path, "-f", "latex").stdout
    options = "-f", "json", "--metric", "log_loss", "--baseline", "adtree", "--test", "bayes"
    (report,) = json.loads(run_matai("report", tmp_path, *options).stdout)
    assert report["metric"] == "log_loss"
    assert report["cells"][0]["baseline"] == "adtree"


def test_train_show_and_predict(tmp_path):
    training = run_matai(
        "train", DATA_DIRECTORY / "vote.arff", "-l", "adtree", "-o", "model", cwd=tmp_path
    )
    assert "Confusion matrix" in training.stdout
    assert training.stdout.startswith(run_matai("show", "model", cwd=tmp_path).stdout)
    frame = (
        load_example("vote")
        .to_pandas()
        .iloc[:9, -2::-1]
        .assign(member=[f"00{index}" for index in range(9)])
    )
    frame.to_csv(tmp_path / "new.csv", index=False)
    output = run_matai("predict", "model", "new.csv", "--keep", "member", cwd=tmp_path).stdout
    predictions = pd.read_csv(io.StringIO(output), dtype={"member": str})
    expected = matai.load_model(tmp_path / "model").predict_proba(load_example("vote"))[:9]
    assert list(predictions) == ["member", "prediction", "p(democrat)", "p(republican)"]
    assert predictions.member.tolist() == frame.member.tolist()
    assert predictions.iloc[:, 2:].to_numpy() == pytest.approx(expected)
    explain_arguments = "predict", "model", "new.csv", "--explain", "--row", 2
    assert "Total: score for republican" in run_matai(*explain_arguments, cwd=tmp_path).stdout
    run_matai(*explain_arguments, "-o", "why.svg", cwd=tmp_path)
    assert 'stroke-width="2.5"' in (tmp_path / "why.svg").read_text()


def test_show_prints_an_ensemble_or_one_member(tmp_path):
    matai.learner("random_forest", trees=3).fit(load_example("iris")).save(tmp_path / "model")
    output = run_matai("show", tmp_path / "model").stdout
    assert "Importance" in output
    assert "Out-of-bag error" in output
    assert run_matai("show", tmp_path / "model", "--member", 3, "-f", "dot").stdout.startswith(
        "digraph"
    )


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["describe", "adtre"], "Did you mean 'adtree'"),
        (["run", "absent.yaml"], "absent.yaml"),
        (
            ["train", DATA_DIRECTORY / "iris.arff", "-o", "tree.html"],
            "matai show tree.matai -o tree.html",
        ),
        (
            ["train", DATA_DIRECTORY / "vote.arff", "-l", "additive monotone={a: up}"],
            "to increasing or decr",
        ),
        (["report", "."], "no results.sqlite"),
        (["show", DATA_DIRECTORY / "iris.arff"], "not a sound matai model"),
        (["train", DATA_DIRECTORY / "cpu.arff", "-l", "c45"], "does not do regression"),
        (["train", DATA_DIRECTORY / "iris.arff", "-l", "cart max_depth 2"], "name=value"),
        (
            [
                "train",
                DATA_DIRECTORY / "iris.arff",
                "-l",
                "sklearn estimator=sklearn.svm.SVC",
                "-o",
                "m",
            ],
            "cannot be saved",
        ),
    ],
)
def test_bad_input_exits_with_2(tmp_path, arguments, expected_message):
    process = run_matai(*arguments, cwd=tmp_path)
    assert process.returncode == 2
    assert process.stdout == ""
    assert expected_message in process.stderr
    assert not list(tmp_path.iterdir())


def test_list_and_describe_do_not_import_slow_libraries(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    list_process = run_matai("list")
    describe_process = run_matai("describe", "adtree")
    assert "random_forest" in list_process.stdout
    assert "iterations = 10" in describe_process.stdout
    for library in ("numba", "pandas", "scipy", "matplotlib"):
        assert f" {library}\n" not in list_process.stderr + describe_process.stderr
