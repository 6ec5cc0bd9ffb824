"""Inference of targets, tasks, counters, groups and free text, and the cases with no inference."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.data.preparation import drop_unseen_categories, prepare_training_data
from support import FAULTS_DIRECTORY, compute_mean_scores, make_dataset, run_matai, write_text_file

ROW_INDICES = np.arange(120)
NOISE = np.random.default_rng(0).normal(size=120)
CLASSES = np.where(ROW_INDICES < 60, "a", "b")
QUERIES_PATH = FAULTS_DIRECTORY / "libsvm-query-ids/data.libsvm"


def get_learned_features(**columns):
    return prepare_training_data(make_dataset(**columns, x=NOISE, y=CLASSES)).schema.names


def test_hour_of_day_predicts_the_load():
    path = FAULTS_DIRECTORY / "periodic-column-as-counter/data.csv"
    (r2,) = compute_mean_scores(path, ["cart"], evaluators="r2")
    assert r2 == pytest.approx(0.988, abs=0.002)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("column1", ROW_INDICES % 24),
        ("column1", ROW_INDICES % 60),
        ("column1", np.where(ROW_INDICES == 7, np.nan, ROW_INDICES % 24)),
        ("cycle", np.concatenate([np.arange(50), np.arange(30), np.arange(40)])),
        ("Year", 1900 + ROW_INDICES),
        ("dayOfYear", 1 + ROW_INDICES),
        ("dose_mg", ROW_INDICES),
        ("rank", np.random.default_rng(0).permutation(120)),
        ("NO", 3 * np.random.default_rng(0).permutation(120).clip(10)),
        ("extreme", np.where(ROW_INDICES % 2, 1.7e308, -1.7e308)),
        ("category_id", ROW_INDICES * 7 % 20),
        ("household", 1 + ROW_INDICES * 5 % 12),
    ],
)
def test_cyclic_measured_and_category_columns_are_features(name, values, caplog):
    assert get_learned_features(**{name: values}) == [name, "x"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", ROW_INDICES % 40),
        ("index", ROW_INDICES % 40),
        ("index", 3 * np.random.default_rng(0).permutation(120)),
        ("day_id", ROW_INDICES),
        ("page", ROW_INDICES),
    ],
)
def test_counters_are_excluded(name, values):
    assert get_learned_features(**{name: values}) == ["x"]


def test_unspaced_sentences_are_free_text():
    path = FAULTS_DIRECTORY / "unspaced-text/data.csv"
    assert compute_mean_scores(
        path, ["multinomial_nb filters=[words]"], splitter="cv repeats=1"
    ) == [1]


def test_unspaced_text_with_missing_values_is_predicted_after_reloading(tmp_path):
    frame = pd.read_csv(FAULTS_DIRECTORY / "unspaced-text/data.csv")
    frame.loc[:4, "review"] = None
    learner = matai.learner("multinomial_nb", filters=["words"])
    learner.fit(matai.Dataset.from_pandas(frame[:100])).save(tmp_path / "text.matai")
    predictions = matai.load_model(tmp_path / "text.matai").predict(frame[100:])
    assert list(predictions) == list(frame.verdict[100:])


@pytest.mark.parametrize(
    ("prefix", "types", "expected_kind"),
    [
        ("อาหารอร่อยมาก", {}, "string"),
        ("とてもおいしかった", {}, "string"),
        ("とてもおいしかった", {"note": "nominal"}, "nominal"),
        ("山田太郎", {}, "nominal"),
        ("Überweisungsauftrag", {}, "nominal"),
    ],
)
def test_only_long_unspaced_values_are_free_text(prefix, types, expected_kind):
    frame = pd.DataFrame({"note": [f"{prefix}{index}" for index in ROW_INDICES], "y": CLASSES})
    assert matai.Dataset.from_pandas(frame, types=types).features[0].kind == expected_kind


def test_numbered_classes_in_a_column_named_class():
    output = run_matai("data", FAULTS_DIRECTORY / "many-numbered-classes/data.csv")
    assert "Target: class (classification)" in output.stdout
    assert "26 labels" in output.stdout
    assert "task: regression" in " ".join(output.stderr.split())


@pytest.mark.parametrize(
    ("name", "values", "expected_class_count", "expected_hint"),
    [
        ("Label", ROW_INDICES % 26, 26, "task: regression"),
        ("cover_type", 100 + ROW_INDICES % 12, 12, "task: regression"),
        ("class", np.array([10, 20, 35])[ROW_INDICES % 3], 3, None),
        ("class", ROW_INDICES**2 % 997, 0, None),
        ("class", ROW_INDICES % 26 / 2, 0, None),
        ("target", 1 + ROW_INDICES % 26, 0, "task: classification"),
        ("symboling", ROW_INDICES % 6 - 2, 0, "task: classification"),
        ("num", ROW_INDICES % 5, 5, "task: regression"),
        ("num_children", ROW_INDICES % 5, 0, None),
        ("visitCount", ROW_INDICES % 26, 0, None),
        ("pulse", 60 + ROW_INDICES % 26, 0, None),
    ],
)
def test_task_inference(name, values, expected_class_count, expected_hint, caplog):
    data = make_dataset(x=NOISE, **{name: np.where(ROW_INDICES == 3, np.nan, values)})
    assert len(data.classes) == expected_class_count
    if expected_hint is None:
        assert not caplog.text
    else:
        assert expected_hint in caplog.text


def test_declared_numeric_class_stays_regression_with_a_warning(tmp_path, caplog):
    rows = "".join(f"0.5,{index % 26}\n" for index in ROW_INDICES)
    header = "@relation r\n@attribute x numeric\n@attribute class numeric\n@data\n"
    path = write_text_file(tmp_path, "codes.arff", header + rows)
    assert matai.load(path, task="regression").task == "regression"
    assert not caplog.text
    assert matai.load(path).task == "regression"
    assert "task: classification" in caplog.text


def test_class_column_that_is_not_last_is_reported(caplog):
    path = FAULTS_DIRECTORY / "class-column-not-last/data.arff"
    matai.load(path, "sugar")
    matai.load(path, "class")
    matai.load(path, ignore=["class"])
    assert not caplog.text
    assert matai.load(path).target.name == "sugar"
    assert "another column is named 'class'. Set `target`" in caplog.text


@pytest.mark.parametrize(
    ("name", "values", "expected_reason"),
    [
        ("id", 7 * ROW_INDICES, "row identifier"),
        ("updated", pd.date_range("2020", periods=120), "contains dates"),
    ],
)
def test_implausible_last_column_is_reported(name, values, expected_reason, caplog):
    make_dataset(x=NOISE, **{name: values})
    assert f"{expected_reason}. Set `target`" in caplog.text


def test_class_feature_is_not_reported_if_the_last_column_is_named_target(caplog):
    make_dataset(**{"class": CLASSES}, target=NOISE)
    assert not caplog.text


def test_subject_of_words_is_a_feature_with_a_warning(caplog):
    topics = np.array([letter * 4 for letter in "abcdefghijkl"])[ROW_INDICES % 12]
    assert get_learned_features(subject=topics) == ["subject", "x"]
    assert "`group: subject`" in caplog.text
    codes = [f"S{index % 12}" for index in ROW_INDICES]
    assert make_dataset(subject=codes, x=NOISE, y=CLASSES).group.name == "subject"


def test_libsvm_query_id_is_the_group():
    data = matai.load(QUERIES_PATH)
    assert data.schema.names == ["x1", "x2", "x3"]
    assert np.bincount(data.groups).tolist() == [6] * 40
    (accuracy,) = compute_mean_scores(QUERIES_PATH, ["c45"])
    assert accuracy == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("suffix", ["csv", "arff"])
def test_query_id_is_the_group_after_conversion(tmp_path, suffix):
    matai.save(matai.load(QUERIES_PATH), tmp_path / f"queries.{suffix}")
    assert matai.load(tmp_path / f"queries.{suffix}").group.name == "qid"


def test_rows_without_a_query_id_are_separate_groups(tmp_path):
    text = "0 qid:7 1:1\n1 1:2 # qid:7\n0 qid:7 1:3\n1 qid:8 1:4\n1 1:5\n"
    path = write_text_file(tmp_path, "partial.libsvm", text)
    assert matai.load(path).groups.tolist() == [0, 2, 0, 1, 3]
    assert matai.load(path, group="duplicates").schema.names == ["x1"]


def test_query_ids_with_a_test_file_and_at_prediction(tmp_path, caplog):
    path = write_text_file(tmp_path, "test.libsvm", "0 qid:1 1:0.8 2:0.7 3:0.3\n0 qid:99 1:0.8\n")
    assert len(matai.learner("c45").fit(matai.load(QUERIES_PATH)).predict(path)) == 2
    assert not matai.compare({"path": QUERIES_PATH, "test": path}, ["c45"]).failures
    assert "1 of its rows share their 'qid'" in caplog.text


def test_weka_cv_reports_that_grouped_folds_differ_from_weka(caplog):
    path = FAULTS_DIRECTORY / "repeated-people/visits.csv"
    ungrouped = {"path": path, "types": {"patient_id": "nominal"}}
    matai.compare(ungrouped, ["majority"], splitter="weka_cv repeats=2")
    assert "not Weka's" not in caplog.text
    matai.compare(path, ["majority"], splitter="weka_cv repeats=2")
    assert caplog.text.count("not Weka's, because rows with the same 'patient_id'") == 1


@pytest.mark.parametrize("seed", range(5))
def test_seen_categories_do_not_depend_on_the_sort_order_of_ties(seed, monkeypatch):
    generator = np.random.default_rng(seed)
    categories = pd.Series([f"c{code:02}" for code in generator.integers(15, size=120)])
    categories[generator.random(120) < 0.1] = None
    data = make_dataset(category=categories, y=NOISE)
    row_indices = generator.permutation(120)[:25]

    def argsort_with_random_ties(values, **_options):
        return np.lexsort((generator.random(len(values)), values))

    monkeypatch.setattr(np, "argsort", argsort_with_random_ties)
    training_categories = drop_unseen_categories(data.take(row_indices)).features[0].labels
    assert list(training_categories) == sorted(set(categories[row_indices].dropna()))
