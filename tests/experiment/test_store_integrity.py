"""Damage to a result store is detected, and older stores are migrated and merged."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import matai
from matai.experiment.batches import FitResult
from matai.experiment.manifest import Cell, Manifest
from matai.experiment.migration import is_same_code
from matai.experiment.records import TABLES
from matai.experiment.store import Store
from support import REFERENCE_DIRECTORY, load_example

RELEASED = REFERENCE_DIRECTORY / "released"
LEARNERS = ["majority", "naive_bayes"]
SETTINGS = {"splitter": "cv folds=4 repeats=2", "evaluators": ["accuracy", "log_loss"], "jobs": 1}


def run_study(directory, learners=LEARNERS):
    return matai.compare(load_example("labor"), learners, out=directory, **SETTINGS)


def read_outputs(results):
    """Return the cached scores, a metric that is not cached, and the predictions."""
    return results.scores.to_csv(), results.table(metric="rae"), results.predictions.to_csv()


def execute_sql(directory, statement):
    with closing(sqlite3.connect(directory / "results.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A store's bytes and outputs. Its first run differs, so a fallback to it would show."""
    directory = tmp_path_factory.mktemp("study")
    run_study(directory, LEARNERS[:1])
    results = run_study(directory)
    return (directory / "results.sqlite").read_bytes(), read_outputs(results)


def assert_report_is_unchanged_or_warns(directory, expected, caplog):
    caplog.clear()
    try:
        results = matai.load_results(directory)
        outputs = read_outputs(results)
    except matai.MataiError as error:
        message = str(error)
    else:
        if outputs == expected:
            return
        assert "unfinished" in results.table()
        assert list(results.scores.learner.unique()) == LEARNERS
        message = caplog.text
    assert "damaged" in message


@pytest.mark.parametrize("seed", range(40))
def test_64_overwritten_bytes_are_detected_and_refitted(study, seed, tmp_path, caplog):
    original, expected = study
    generator = random.Random(seed)
    contents = bytearray(original)
    # The first page is SQLite's header and schema. Odd seeds hit a page's header.
    offset = generator.randrange(4096, len(contents) - 64)
    if seed % 2:
        offset -= offset % 4096 - generator.randrange(12)
    contents[offset : offset + 64] = generator.randbytes(64) if seed % 5 else bytes(64)
    (tmp_path / "results.sqlite").write_bytes(contents)
    assert_report_is_unchanged_or_warns(tmp_path, expected, caplog)
    assert read_outputs(run_study(tmp_path)) == expected
    caplog.clear()
    assert read_outputs(matai.load_results(tmp_path)) == expected
    assert "damaged" not in caplog.text


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("column", ["key", "metadata", "payload"])
def test_checksum_covers_every_column_of_every_table(study, table, column, tmp_path, caplog):
    original, expected = study
    (tmp_path / "results.sqlite").write_bytes(original)
    last_id = f"(SELECT max(id) FROM {table})"
    execute_sql(tmp_path, f"UPDATE {table} SET {column} = {column} || ' ' WHERE id = {last_id}")
    damaged = (tmp_path / "results.sqlite").read_bytes()
    assert_report_is_unchanged_or_warns(tmp_path, expected, caplog)
    assert "is damaged" in caplog.text
    assert (tmp_path / "results.sqlite").read_bytes() == damaged
    assert read_outputs(run_study(tmp_path)) == expected
    assert (tmp_path / "results.damaged.sqlite").read_bytes() == damaged
    assert "already stored" in caplog.text


@pytest.mark.parametrize("offset", [0, 40, 100, 3500, 3800, 4000])
def test_damaged_first_page_is_refused_and_not_overwritten(study, offset, tmp_path):
    contents = bytearray(study[0])
    contents[offset : offset + 64] = random.Random(offset).randbytes(64)
    (tmp_path / "results.sqlite").write_bytes(contents)
    with pytest.raises(matai.MataiError, match="not matai's"):
        run_study(tmp_path)
    assert (tmp_path / "results.sqlite").read_bytes() == contents


def test_batch_of_folds_is_one_record_and_keeps_metadata(tmp_path):
    store = Store(tmp_path, create=True)
    store.add_folds((fold_id, np.arange(2), np.ones(1)) for fold_id in (7, 8))
    scores = np.array([1.5, 2.5]).tobytes()
    failure = FitResult("cell", 8, "ValueError", metadata={"traceback": "line 3"})
    store.add_fits([FitResult("cell", 7, None, 0.5, 0.25, 3.0, None, scores, scores), failure])
    assert execute_sql(tmp_path, "SELECT count(*) FROM fits") == [(1,)]
    reopened = Store(tmp_path)
    assert reopened.read_errors("cell") == {7: None, 8: "ValueError"}
    assert reopened.read_metadata("cell") == {7: {}, 8: {"traceback": "line 3"}}
    fit, failed_fit = reopened.iter_fits("cell", [7, 8])
    assert fit.scores.tolist() == [[1.5], [2.5]]
    assert failed_fit is None


def test_manifest_ignores_keys_of_a_later_release():
    manifest = run_study(None).score_table.manifest
    values = json.loads(manifest.to_json()) | {"shard": 2}
    values["problems"][0]["openml_id"] = 61
    assert Manifest.from_json(json.dumps(values)).to_json() == manifest.to_json()


@pytest.mark.parametrize("release", ["0.1.0", "225e73e"])
def test_old_store_is_migrated_by_a_run_but_not_by_a_report(release, tmp_path):
    source = RELEASED / release / "study"
    shutil.copyfile(source / "results.sqlite", tmp_path / "results.sqlite")
    matai.load_results(tmp_path).table()
    assert (tmp_path / "results.sqlite").read_bytes() == (source / "results.sqlite").read_bytes()
    run_study(tmp_path)
    assert execute_sql(tmp_path, "PRAGMA user_version") == [(3,)]
    scores = matai.load_results(tmp_path, run=1).scores
    pd.testing.assert_frame_equal(scores, pd.read_csv(source / "scores.csv"))


def test_migration_keeps_scores_whose_evaluator_is_not_loaded(tmp_path):
    source = RELEASED / "225e73e" / "study"
    shutil.copyfile(source / "results.sqlite", tmp_path / "results.sqlite")
    execute_sql(tmp_path, """UPDATE runs SET manifest = replace(manifest, '"auc"', '"mine"')""")
    expected = pd.read_csv(source / "scores.csv").auc
    np.testing.assert_allclose(matai.load_results(tmp_path).scores.mine, expected)


def test_malformed_fit_of_a_version_2_store_is_dropped(tmp_path, caplog):
    shutil.copyfile(RELEASED / "225e73e/study/results.sqlite", tmp_path / "results.sqlite")
    execute_sql(tmp_path, "UPDATE fits SET scores = substr(scores, 9) WHERE fold = 1")
    assert "1 of 10 folds still to run" in matai.load_results(tmp_path).table(width=300)
    assert "is damaged" in caplog.text


@pytest.mark.parametrize("is_merged", [False, True])
def test_migration_numbers_rows_of_0_1_0_with_a_warning(is_merged, caplog):
    source = RELEASED / "0.1.0" / "study"
    score_table = matai.load_results([source, source] if is_merged else source).score_table
    task = score_table.tasks["two"]
    row_numbers, kept_columns = score_table.store.read_row_metadata(task)
    assert row_numbers.tolist() == list(range(1, task.row_count + 1))
    assert kept_columns == {}
    assert "did not store row numbers" in caplog.text


def test_learners_without_code_hashes_are_compared_by_cell_key():
    cell = Cell("two", "cart", 1.0, "key", None)
    assert is_same_code("", "", [(cell, cell)])
    assert not is_same_code("", "", [(cell, replace(cell, key="other"))])
    assert not is_same_code("", "hash", [(cell, cell)])
    assert is_same_code("hash", "hash", [(cell, replace(cell, key="other"))])


def run_on_released_data(release, directory, data=None):
    data = RELEASED / release / "two.arff" if data is None else data
    matai.compare(data, ["naive_bayes"], out=directory, splitter="cv folds=5 repeats=2")


@pytest.mark.parametrize("release", ["0.1.0", "225e73e"])
@pytest.mark.parametrize("order", [1, -1])
def test_released_run_merges_with_a_new_run_and_is_paired(release, order, tmp_path):
    run_on_released_data(release, tmp_path)
    sources = [RELEASED / release / "study", tmp_path][::order]
    merged = matai.load_results(sources, datasets=["two"])
    summary = merged.summary(metric="accuracy", baseline="cart").set_index("learner")
    old_scores = pd.read_csv(RELEASED / release / "study" / "scores.csv")
    cart = old_scores.query("dataset == 'two' and learner == 'cart'").accuracy.mean()
    naive_bayes = pd.read_csv(tmp_path / "scores.csv").accuracy.mean()
    assert summary["mean"]["cart"] == pytest.approx(cart)
    assert summary.difference["naive_bayes"] == pytest.approx(naive_bayes - cart)


def test_run_of_0_1_0_is_not_merged_with_other_targets(tmp_path):
    data = matai.load(RELEASED / "0.1.0" / "two.arff")
    run_on_released_data("0.1.0", tmp_path, data.take(np.arange(len(data))[::-1]))
    with pytest.raises(matai.MataiError, match="has other rows"):
        matai.load_results([RELEASED / "0.1.0" / "study", tmp_path])
