"""Inner folds never validate on rows that a filter generated or was fitted on."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.helpers.resampling import InnerValidation
from support import FAULTS_DIRECTORY, compute_mean_scores, load_example, make_dataset

SHORT_CV = {"splitter": "cv folds=4 repeats=1"}


def make_noise(row_count=240, feature_count=6, positive_count=40, seed=0):
    values = np.random.default_rng(seed).normal(size=(row_count, feature_count))
    frame = pd.DataFrame(values).assign(y=np.arange(row_count) < positive_count)
    return matai.Dataset.from_pandas(frame, name=f"noise{seed}")


def capture_training_rows(data, filters, transform=lambda rows: rows):
    """Return the rows that a learner with `filters` receives."""
    captured = []

    class CapturingLearner(matai.Learner):
        name = "capture"
        capabilities = matai.ANY_DATA

        def train(self, data, seed):
            captured.append(transform(data))
            return matai.learner("majority").fit(data)

    matai.learner(CapturingLearner, filters=filters).fit(data)
    return captured[0]


def test_threshold_reaches_its_recall_after_smote(tmp_path):
    results = matai.run(
        FAULTS_DIRECTORY / "threshold-outer-smote" / "experiment.yaml", out=tmp_path
    )
    assert results.summary(metric="recall")["mean"].min() == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(
    "wrapper",
    [
        "calibrate base={use: knn, k: 1}",
        "stacking members=[{use: knn, k: 1}]",
        "auto",
    ],
)
def test_probabilities_stay_near_the_prior_on_noise(wrapper):
    # The prior's log loss is 0.451. Validating on generated rows gives over 0.6.
    learner = f"{wrapper} filters=[smote]"
    (loss,) = compute_mean_scores(make_noise(), [learner], evaluators=["log_loss"], **SHORT_CV)
    assert loss < 0.53


@pytest.mark.parametrize(
    ("learner", "max_size"),
    [
        ("cart", 9),
        ("adtree iterations=auto", 40),
        ("gradient_boosting iterations=auto min_leaf=5", 2000),
        ("gradient_boosting early_stopping=5 min_leaf=5 validation=0.3", 500),
    ],
)
def test_selected_noise_features_do_not_grow_the_model(learner, max_size):
    filters = "filters=[{use: select, by: correlation, keep: 12}]"
    datasets = [make_noise(120, 1500, 60, seed) for seed in range(5)]
    sizes = [matai.learner(f"{learner} {filters}").fit(data).size() for data in datasets]
    assert np.median(sizes) <= max_size


def test_additive_stops_early_on_selected_noise_features():
    learner = matai.learner("additive filters=[{use: select, by: correlation, keep: 12}]")
    model = learner.fit(make_noise(120, 1500, 60))
    probabilities = model.predict_proba(make_noise(120, 1500, 60, seed=1))
    assert probabilities[:, 1].std() < 0.1


def test_standardize_does_not_change_additive_log_loss():
    learners = ["additive", "additive filters=[standardize]"]
    losses = compute_mean_scores(
        load_example("ionosphere"), learners, evaluators=["log_loss"], **SHORT_CV
    )
    assert losses[1] == pytest.approx(losses[0], rel=0.15)


def test_validation_rows_are_the_original_rows_once_each():
    data = make_dataset(x=np.arange(30.0) ** 2, y=["rare"] * 6 + ["common"] * 24)
    folds = list(matai.iter_inner_folds(capture_training_rows(data, ["smote"]), 3, 1))
    validated = np.concatenate([held_out.column("x") for _, held_out in folds])
    np.testing.assert_array_equal(np.sort(validated), data.column("x"))
    assert [training.class_weights().tolist() for training, _ in folds] == [[16, 16]] * 3


def test_filters_are_fitted_on_the_inner_training_rows_alone():
    data = make_dataset(x=np.arange(30.0) ** 2, y=["a", "b"] * 15)
    for training, held_out in matai.iter_inner_folds(
        capture_training_rows(data, ["standardize"]), 3, 1
    ):
        assert training.X.mean() == pytest.approx(0, abs=1e-12)
        assert held_out.X.mean() != pytest.approx(0, abs=1e-6)


def test_a_wrappers_weights_are_applied_after_the_refitted_filter():
    def triple_rare_rows(rows):
        return rows.with_weights(np.where(rows.y == 1, 3, 1), relative=False)

    data = make_dataset(x=np.arange(30.0) ** 2, y=["rare"] * 6 + ["common"] * 24)
    rows = capture_training_rows(data, ["smote"], triple_rare_rows)
    training, held_out = next(matai.iter_inner_folds(rows, 3, 1))
    assert training.class_weights().tolist() == [16, 48]
    assert held_out.class_weights().tolist() == [8, 6]


def test_generated_rows_are_left_out_after_a_wrapper_computes_columns():
    def add_square_root(rows):
        return rows.with_columns({"root": rows.column("x") ** 0.5})

    data = make_dataset(x=np.arange(30.0) ** 2, y=["rare"] * 6 + ["common"] * 24)
    rows = capture_training_rows(data, ["smote"], add_square_root)
    training, held_out = next(matai.iter_inner_folds(rows, 3, 1))
    assert sorted([*training.column("root"), *held_out.column("root")]) == list(range(30))


def test_inner_folds_use_the_noisy_labels():
    rows = capture_training_rows(
        load_example("iris"), [{"use": "label_noise", "share": 0.4}, "pca"]
    )
    assert InnerValidation(rows).rows.y.tolist() == rows.y.tolist()
    assert np.count_nonzero(rows.y != load_example("iris").y) == 60


@pytest.mark.parametrize(
    "learner",
    [
        "additive monotone={dose: increasing} filters=[pca]",
        "additive monotone={dose: increasing} filters=[{use: discretize, method: width}]",
        "calibrate base={use: additive, monotone: {dose: increasing}} filters=[pca]",
    ],
)
def test_a_filter_that_would_lose_a_monotone_constraint_is_refused(learner):
    with pytest.raises(matai.SpecError, match="order of the monotone feature 'dose'"):
        matai.compare(FAULTS_DIRECTORY / "monotone-after-pca" / "data.csv", [learner])


def test_monotone_constraint_holds_after_scaling_and_imputation():
    data = matai.load(FAULTS_DIRECTORY / "monotone-after-pca" / "data.csv")
    learner = matai.learner("additive monotone={dose: increasing} filters=[impute,standardize]")
    doses = np.sort(data.column("dose"))
    rows = data.take(np.zeros(len(data), int)).to_pandas().assign(dose=doses)
    scores = learner.fit(data).scores(rows)[:, data.positive or 0]
    assert np.diff(scores).min() >= -1e-12


def test_inner_folds_are_imputed_when_a_filter_drops_every_incomplete_row():
    inner_sets = []

    class DropLastRow(matai.Filter):
        name = "drop_last_row"
        capabilities = matai.ANY_DATA

        def resample(self, data, seed):
            return data.take(np.arange(len(data) - 1))

    class Recorder(matai.Learner):
        name = "recorder"

        def train(self, data, seed):
            for pair in matai.iter_inner_folds(data, 3, seed):
                inner_sets.extend(pair)
            return matai.learner("majority").fit(data, seed)

    data = make_dataset(x=[*range(29), np.nan], y=["a", "b"] * 15)
    matai.learner(Recorder, filters=[DropLastRow]).fit(data)
    assert len(inner_sets) == 6
    assert all(np.isfinite(rows.X).all() for rows in inner_sets)


@pytest.mark.parametrize("later_filters", [[], ["pca"]])
def test_inner_folds_are_adapted_when_a_filter_selects_other_columns(later_filters):
    inner_sets = []

    class Selection(matai.Transform):
        indices: tuple[int, ...]

        def apply(self, data):
            return data.with_features(self.indices)

    class SelectByRowCount(matai.Filter):
        name = "select_by_row_count"
        capabilities = matai.ANY_DATA

        def train(self, data, seed):
            return Selection(indices=(0,) if len(data) == 30 else (1, 2))

    class Recorder(matai.Learner):
        name = "recorder"

        def train(self, data, seed):
            for pair in matai.iter_inner_folds(data, 3, seed):
                inner_sets.extend(pair)
            return matai.learner("majority").fit(data, seed)

    data = make_dataset(
        complete=np.sin(np.arange(30)),
        partial=[1.5, np.nan, 0.5] * 10,
        category=list("pqrst") * 6,
        y=["a", "b"] * 15,
    )
    matai.learner(Recorder, filters=[SelectByRowCount, *later_filters]).fit(data)
    assert len(inner_sets) == 6
    for rows in inner_sets:
        assert np.isfinite(rows.X).all()
        assert not rows.schema.nominal_mask.any()
