"""The plugins that the manual of release 225e73e defines run unchanged."""

import shutil

import pytest

from support import DATA_DIRECTORY, PROJECT_ROOT, run_matai

MANUAL_DIRECTORY = PROJECT_ROOT / "tests" / "reference" / "released" / "225e73e" / "manual"


@pytest.mark.parametrize(
    ("module_name", "learner"),
    [
        ("neighbours", "bagging base=neighbours"),
        ("centroid", "centroid"),
        ("ratio", "ratio base=c45"),
        ("centre", "c45 filters=[centre]"),
        ("engine", "cautious"),
        ("engine", "thrifty"),
    ],
)
def test_plugin_trains_saves_and_predicts(module_name, learner, tmp_path):
    plugin_path = tmp_path / f"{module_name}.py"
    shutil.copy(MANUAL_DIRECTORY / f"{module_name}.py.txt", plugin_path)
    data_path, model_path = DATA_DIRECTORY / "iris.arff", tmp_path / "model.matai"
    options = ("--plugin", plugin_path)
    training = run_matai("train", data_path, "-l", learner, "-o", model_path, *options)
    assert training.returncode == 0, training.stderr
    prediction = run_matai("predict", model_path, data_path, *options)
    assert prediction.returncode == 0, prediction.stderr
    # The first 50 rows are the setosas, which any of these learners separates.
    rows = prediction.stdout.splitlines()[1:]
    assert len(rows) == 150
    assert sum("Iris-setosa" in row for row in rows[:50]) == 50
    assert not any("Iris-setosa" in row for row in rows[100:])
