import numpy as np
import pandas as pd
import pytest

import matai
from matai.registry import get_default_registry
from support import DATA_DIRECTORY, load_example, make_dataset


def make_folds(data, use, seed=1, **settings):
    splitter = get_default_registry().build(matai.Splitter, {"use": use, **settings})
    return list(splitter.make_folds(splitter.prepare(data), seed))


@pytest.mark.parametrize("use", ["cv", "weka_cv"])
def test_cross_validation_tests_each_row_once_and_stratifies_rare_classes(use):
    data = load_example("glass")
    folds = make_folds(data, use, repeats=2)
    for repeat in (folds[:10], folds[10:]):
        assert sorted(np.concatenate([fold.test for fold in repeat])) == list(range(214))
        counts = np.array([np.bincount(data.y[fold.test], minlength=7) for fold in repeat])
        assert np.ptp(counts, axis=0).max() == 1
    assert folds[0].test.tolist() != folds[10].test.tolist()


def test_holdout_is_stratified():
    (fold,) = make_folds(load_example("iris"), "holdout", test=0.2, repeats=1)
    assert np.bincount(load_example("iris").y[fold.test]).tolist() == [10, 10, 10]


def test_group_cv_keeps_groups_together_and_excludes_group_column():
    groups = np.random.default_rng(0).integers(12, size=200)
    data = make_dataset(site=groups, same=1.0, y=groups % 2)
    for fold in make_folds(data, "group_cv", group="site", folds=4):
        assert not set(groups[fold.test]) & set(fold.get_training_data(data).column("site"))
    results = matai.compare(data, ["majority", "id3"], splitter="group_cv group=site folds=4")
    assert results.summary().difference[1] == 0


def test_time_series_trains_only_on_the_past():
    days = np.random.default_rng(0).permutation(np.repeat(np.arange(12), 3))
    data = make_dataset(day=days, y=days % 2)
    folds = make_folds(data, "time_series", time="day", folds=3, gap=1)
    spans = [
        (fold.get_training_data(data).column("day").max(), *np.unique(days[fold.test]))
        for fold in folds
    ]
    assert spans == [(1, 3, 4, 5), (4, 6, 7, 8), (7, 9, 10, 11)]


def test_leave_one_out_pools_predictions_and_skips_significance_test():
    """Leaving out 0, 3 or 9 predicts 6, 4.5 or 1.5."""
    data = make_dataset(x=[1, 2, 3], y=[0, 3, 9], task="regression")
    results = matai.compare(data, ["majority", "stump"], splitter="leave_one_out")
    assert results.summary()["mean"][0] == pytest.approx(np.sqrt((36 + 2.25 + 56.25) / 3))
    assert results.summary().p_value.isna().all()
    assert "No marks" in results.table()


def test_test_file_columns_are_matched_by_name(tmp_path):
    frame = load_example("iris").to_pandas().iloc[[0, 60, 120, 130], ::-1].astype({"class": str})
    frame.iloc[3, 0] = "Iris-nova"
    frame.to_csv(tmp_path / "test.csv", index=False)
    source = {"path": DATA_DIRECTORY / "iris.arff", "test": tmp_path / "test.csv"}
    assert matai.compare(source, ["id3"]).scores.accuracy.tolist() == [0.75]
    assert matai.train(source, "id3").model.tree.weight[0] == 150
    pd.read_csv(tmp_path / "test.csv").drop(columns="petalwidth").to_csv(
        tmp_path / "test.csv", index=False
    )
    with pytest.raises(matai.MataiError, match="petalwidth"):
        matai.compare(source, ["id3"])


def test_splitter_with_overlapping_train_and_test_rows_is_rejected():
    class Leaky(matai.Splitter):
        name = "leaky"

        def split(self, data, seed):
            yield range(100), range(99, 150)

    with pytest.raises(matai.MataiError, match="one that it trains on"):
        matai.compare(load_example("iris"), ["cart"], splitter=Leaky)


def test_learning_curve_fits_fractions_of_training_rows():
    class Counting(type(matai.learner("majority"))):
        def train(self, data, seed):
            assert len(data) in (30, 60, 120)
            return super().train(data, seed)

    results = matai.compare(
        load_example("iris"),
        [Counting],
        splitter="cv folds=5 repeats=1",
        learning_curve=[0.25, 0.5],
    )
    assert not results.failures
    assert results.curves.groupby("fraction").size().to_dict() == {0.25: 5, 0.5: 5, 1: 5}
    assert len(results.scores) == 5


def test_tuning_reports_selected_parameters():
    a, b = np.random.default_rng(0).random((2, 300))
    data = make_dataset(a=a, b=b, y=(a > 0.5) & (b > 0.5))
    tune = {"use": "tune", "grid": {"max_depth": [1, 2]}, "metric": "error"}
    results = matai.compare(data, [tune], splitter="cv folds=3 repeats=1")
    assert results.picks.max_depth.tolist() == [2, 2, 2]
    assert "max_depth=2" in results.table()


def test_duplicate_repeats_do_not_change_p_value():
    frame = load_example("ionosphere").to_pandas().assign(half=np.arange(351) % 2)
    data = matai.Dataset.from_pandas(frame, "class")
    single_repeat, ten_repeats = (
        matai.compare(
            data, ["stump", "naive_bayes"], splitter=f"group_cv group=half repeats={repeat_count}"
        )
        for repeat_count in (1, 10)
    )
    assert single_repeat.summary().p_value[1] == ten_repeats.summary().p_value[1]


def test_class_only_in_test_file_does_not_change_model(tmp_path):
    load_example("vote").to_pandas()[:3].assign(Class=["other", "republican", "democrat"]).to_csv(
        tmp_path / "test.csv", index=False
    )
    training = matai.train(
        {"path": DATA_DIRECTORY / "vote.arff", "test": tmp_path / "test.csv"}, "adtree"
    )
    assert str(training.model) == str(matai.learner("adtree").fit(load_example("vote")))
    assert "c = other" in training.summary


@pytest.mark.parametrize(("positive", "expected_min_leaf"), [("good", 400), ("bad", 1)])
def test_tuning_uses_positive_class(positive, expected_min_leaf):
    tune = {"use": "tune", "base": "id3", "grid": {"min_leaf": [1, 400]}, "metric": "recall"}
    results = matai.compare(
        load_example("credit-g"), [tune], splitter="cv folds=2 repeats=1", positive=positive
    )
    assert set(results.picks.min_leaf) == {expected_min_leaf}


def test_tuning_pools_leave_one_out():
    tune = matai.learner(
        "tune", base="id3", grid={"min_leaf": [100, 2]}, metric="auc", splitter="leave_one_out"
    )
    assert tune.fit(load_example("labor")).best_params == {"min_leaf": 2}
