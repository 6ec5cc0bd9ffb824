"""What users stored with a released version opens whole."""

import dataclasses
import json
import shutil
import zipfile
from dataclasses import MISSING

import numpy as np
import pandas as pd
import pytest

import matai
from matai.base.stored_names import get_stored_names
from matai.columns.schema import Attribute, Notation
from matai.components.record import find_record_classes
from support import REFERENCE_DIRECTORY

RELEASED = REFERENCE_DIRECTORY / "released" / "0.1.0"
MODELS = sorted((RELEASED / "models").glob("*.matai"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_released_model_predicts_as_it_did_and_can_be_saved_again(path, tmp_path):
    source, learner = path.stem.split("-")
    expected = pd.read_csv(RELEASED / f"{source}-expected.csv")[learner]
    released = matai.load_model(path)
    released.save(tmp_path / "again")
    for model in (released, matai.load_model(tmp_path / "again")):
        scores = model.scores(RELEASED / f"{source}.arff")
        np.testing.assert_allclose(scores[:, 0], expected, rtol=1e-12, atol=1e-15)
        assert model.schema.target.name in str(model)
        assert model.importances() or learner in ("majority", "naive_bayes", "calibrate", "voting")


def assert_released_scores(results):
    for frame, name in ((results.scores, "scores.csv"), (results.curves, "curves.csv")):
        pd.testing.assert_frame_equal(frame, pd.read_csv(RELEASED / "study" / name))


def test_the_released_directory_reports(tmp_path):
    shutil.copy(RELEASED / "study" / "results.sqlite", tmp_path)
    results = matai.load_results(tmp_path)
    assert_released_scores(results)
    assert len(results.picks) == 30
    assert "kappa" in results.table(metric="kappa")
    results.write_report(tmp_path / "report.html")
    assert matai.load_results(tmp_path).table() == results.table()


def test_the_released_directory_takes_a_new_run_and_keeps_the_old(tmp_path, caplog):
    output_directory = shutil.copytree(RELEASED / "study", tmp_path / "study")
    before = matai.load_results(output_directory).table()
    assert not matai.run(RELEASED / "study.yaml", out=output_directory).failures
    assert_released_scores(matai.load_results(output_directory, run=1))
    assert matai.load_results(output_directory, run=1).table() == before
    matai.run(RELEASED / "study.yaml", out=output_directory)
    assert "already stored, 0 to do" in caplog.text


VERSION_2 = REFERENCE_DIRECTORY / "released" / "225e73e"
EXPECTED_OUTPUTS = json.loads((VERSION_2 / "expected.json").read_text("utf-8"))
STORED_FIELDS = json.loads((VERSION_2 / "stored-fields.json").read_text("utf-8"))
PLAIN_CLASSES = {"Attribute": Attribute, "Notation": Notation}


def read_model_json(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def assert_contains(actual, expected, location="model.json"):
    """Every key and value of `expected` is in `actual`, which may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            # Loading resets `computed`, which has a meaning only in the process that fitted.
            if key == "computed":
                continue
            assert key in actual, f"{location} lost {key!r}"
            # Array and schema indices may shift, and a class may move.
            if key not in ("array", "schema", "record"):
                assert_contains(actual[key], value, f"{location}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{location}/{index}")
    else:
        assert actual == expected, location


def test_every_version_2_model_has_expected_outputs():
    assert {path.stem for path in (VERSION_2 / "models").iterdir()} == set(EXPECTED_OUTPUTS)


@pytest.mark.parametrize("name", EXPECTED_OUTPUTS)
def test_version_2_model_predicts_prints_and_is_saved_as_version_3(name, tmp_path):
    expected = EXPECTED_OUTPUTS[name]
    data_path = VERSION_2 / expected["data"]
    model_path = VERSION_2 / "models" / f"{name}.matai"
    row_count = len(expected["scores"])
    released = matai.load_model(model_path)
    released.save(tmp_path / "saved")
    reloaded = matai.load_model(tmp_path / "saved")
    for model in (released, reloaded):
        scores = model.scores(data_path)[:row_count, 0]
        np.testing.assert_allclose(scores, expected["scores"], rtol=1e-9, atol=1e-12)
        predictions = list(model.predict(data_path)[:row_count])
        if model.schema.target.has_labels:
            assert predictions == expected["predictions"]
        else:
            np.testing.assert_allclose(predictions, np.float64(expected["predictions"]), rtol=1e-9)
    assert released.schema.target.name in str(released)
    assert str(reloaded) == str(released)
    original = read_model_json(model_path)
    assert original["version"] == 2
    saved = read_model_json(tmp_path / "saved")
    assert saved["version"] == 3
    assert_contains(saved["model"], original["model"])
    assert_contains(saved["schemas"][0], original["schemas"][0])


@pytest.mark.parametrize("name", STORED_FIELDS)
def test_stored_class_keeps_its_fields_and_new_fields_have_defaults(name):
    """This covers the fields that no frozen file holds, since defaults are not all written."""
    class_name = name.partition(":")[2]
    # Loading a model imports every bundled record class.
    matai.load_model(MODELS[0])
    (stored_class,) = find_record_classes(name) or [PLAIN_CLASSES[class_name]]
    stored_names = get_stored_names(stored_class)
    fields = {stored_names[field.name]: field for field in dataclasses.fields(stored_class)}
    assert set(STORED_FIELDS[name]) <= set(fields)
    for field_name in set(fields) - set(STORED_FIELDS[name]):
        field = fields[field_name]
        has_default = field.default is not MISSING or field.default_factory is not MISSING
        assert has_default, field_name


def test_model_of_a_later_version_asks_for_an_upgrade(tmp_path):
    contents = read_model_json(VERSION_2 / "models" / "two-majority.matai") | {"version": 4}
    with zipfile.ZipFile(tmp_path / "later.matai", "w") as archive:
        archive.writestr("model.json", json.dumps(contents))
    with pytest.raises(matai.MataiError, match=r"format version .?4.*Upgrade matai"):
        matai.load_model(tmp_path / "later.matai")


def assert_version_2_scores(results):
    for frame, name in ((results.scores, "scores.csv"), (results.curves, "curves.csv")):
        pd.testing.assert_frame_equal(frame, pd.read_csv(VERSION_2 / "study" / name))


def test_version_2_results_report(tmp_path):
    shutil.copy(VERSION_2 / "study" / "results.sqlite", tmp_path)
    results = matai.load_results(tmp_path)
    assert_version_2_scores(results)
    assert len(results.picks) == 50
    assert "kappa" in results.table(metric="kappa")
    results.write_report(tmp_path / "report.html")


def test_version_2_results_can_be_run_again_and_keep_the_first_run(tmp_path, caplog):
    output_directory = shutil.copytree(VERSION_2 / "study", tmp_path / "study")
    assert not matai.run(VERSION_2 / "study.yaml", out=output_directory).failures
    assert_version_2_scores(matai.load_results(output_directory, run=1))
    matai.run(VERSION_2 / "study.yaml", out=output_directory)
    assert "already stored, 0 to do" in caplog.text
