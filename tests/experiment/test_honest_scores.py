"""Weights, groups and small folds must not bias a learner's score in either direction."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matai
from support import (
    CLASSIFIERS,
    DATA_DIRECTORY,
    FAULTS_DIRECTORY,
    compute_mean_scores,
    load_example,
    make_dataset,
    make_small_learner,
    run_matai,
    write_text_file,
)

SINGLE_REPEAT = "cv folds=4 repeats=1"
# mlp would start worker processes for each comparison.
parametrize_classifiers = pytest.mark.parametrize(
    "name", [name for name in CLASSIFIERS if name != "mlp"]
)


@pytest.mark.parametrize(
    ("file", "dataset_settings", "learner", "experiment_settings", "low", "high"),
    [
        ("row-counter-leak/shards.data", {}, "c45", {}, 0.2, 0.5),
        (
            "repeated-people/visits.csv",
            {},
            "random_forest",
            {"splitter": "cv repeats=2"},
            0.35,
            0.65,
        ),
        ("weights-sum-to-one/survey.csv", {"weight": "share"}, "cart", {}, 0.9, 1),
        ("count-table-weights/counts.csv", {"weight": "n"}, "c45", {}, 0.9, 0.9),
        ("count-table-weights/counts.csv", {"count": "n"}, "c45", {}, 0.9, 0.9),
        ("weighted-fold-mean/claims.csv", {"weight": "w"}, "majority", {}, 234 / 249, 234 / 249),
        ("tiny-values/traces.csv", {}, "c45", {}, 0.95, 1),
        ("tiny-values/traces.csv", {}, "adtree", {}, 0.95, 1),
        ("kappa-rare-class/faults.csv", {}, "majority", {"evaluators": "kappa"}, 0, 0),
        ("mcc-undefined-folds/seals.csv", {}, "naive_bayes", {"evaluators": "mcc"}, 0.47, 0.51),
        (
            "correlation-two-row-folds/pipes.csv",
            {},
            "cart prune=none",
            {"evaluators": "r2"},
            0.5,
            0.7,
        ),
    ],
)
def test_mean_score_is_in_expected_range_on_edge_case_data(
    file, dataset_settings, learner, experiment_settings, low, high
):
    (mean,) = compute_mean_scores(
        {"path": FAULTS_DIRECTORY / file, **dataset_settings}, [learner], **experiment_settings
    )
    assert mean >= low - 1e-9
    assert mean <= high + 1e-9


def test_pooled_score_is_annotated_and_tested_only_if_it_is_a_row_mean():
    seals = matai.compare(
        FAULTS_DIRECTORY / "mcc-undefined-folds/seals.csv",
        ["stump", "naive_bayes"],
        evaluators="mcc",
    )
    assert "pooled predictions, which allows no test" in " ".join(seals.table().split())
    assert seals.summary().p_value.isna().all()
    claims = {"path": FAULTS_DIRECTORY / "weighted-fold-mean/claims.csv", "weight": "w"}
    results = matai.compare(claims, ["majority", "stump"])
    summary = results.summary()
    assert summary.difference[1] == pytest.approx(summary["mean"][1] - summary["mean"][0])
    assert "weighted on claims" in " ".join(results.table().split())


def test_auc_is_never_pooled():
    path = FAULTS_DIRECTORY / "leave-one-out-auc/coins.csv"
    results = matai.compare(path, ["majority"], splitter="leave_one_out", evaluators="auc")
    assert np.isnan(results.summary()["mean"][0])
    assert "no fold has rows of both kinds" in " ".join(results.table().split())


SPLITTERS = [
    "cv repeats=2",
    "cv repeats=1 stratify=false",
    "weka_cv repeats=1",
    "holdout repeats=3 test=0.1",
    "leave_one_out",
    "group_cv group=site",
    "fold_column column=site",
    "time_series",
]


def has_mixed_test_fold(data, splitter):
    """Return whether any test fold has two classes, which AUC requires."""
    spec = {"datasets": data, "learners": "majority", "splitter": splitter}
    experiment = matai.api.prepare_experiment(spec)
    (source,) = experiment.sources
    folds = source.splitter.make_folds(source.data, experiment.seed)
    return any(len(np.unique(source.data.y[fold.test])) > 1 for fold in folds)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from(SPLITTERS), st.sampled_from([0, 2, 2, 3]))
def test_constant_predictor_scores_at_chance_level(seed, splitter, class_count):
    generator = np.random.default_rng(seed)
    row_count = int(generator.choice([24, 90]))
    site = generator.integers(6, size=row_count)
    truth = generator.normal(size=row_count)
    truth += site / 3
    if class_count:
        edges = np.quantile(truth, np.sort(generator.uniform(0.1, 0.9, class_count - 1)))
        truth = pd.Categorical(edges.searchsorted(truth))
    data = make_dataset(site=site, x=generator.normal(size=row_count), y=truth)
    results = matai.compare(data, ["majority"], splitter=splitter)
    # A correlation with a constant is 0 / 0, so NaN is the one right value.
    expected_means = {"correlation": np.nan, "rrse": 1, "rae": 1}
    if class_count:
        expected_auc = 0.5 if has_mixed_test_fold(data, splitter) else np.nan
        expected_means = {"mcc": np.nan, "kappa": 0, "auc": expected_auc}
    for metric, expected in expected_means.items():
        (mean,) = results.summary(metric=metric)["mean"]
        assert mean == pytest.approx(expected, abs=1e-9, nan_ok=True), metric
    if not class_count:
        assert results.summary(metric="r2")["mean"][0] <= 1e-9
    elif not splitter.startswith(("holdout", "time")):
        balanced, precision = results.summary(metric=["balanced_accuracy", "average_precision"])[
            "mean"
        ]
        fractions = data.prior()[data.prior() > 0]
        assert balanced == pytest.approx(1 / len(fractions))
        chance_precision = (
            (fractions**2).sum() if data.positive is None else data.prior()[data.positive]
        )
        # Chance precision is a fold's own prevalence, which differs from the prior between sites.
        if "site" not in splitter:
            assert precision == pytest.approx(chance_precision, abs=0.06)


def make_mixed_frame(seed, row_count=120, is_regression=False):
    generator = np.random.default_rng(seed)
    a, b = generator.normal(size=(2, row_count))
    category = generator.choice(list("pqr"), row_count)
    signal = a + b * (category == "p") + generator.normal(size=row_count) / 2
    b[generator.random(row_count) < 0.1] = np.nan
    truth = signal if is_regression else np.where(signal > 0.3, "yes", "no")
    return pd.DataFrame({"a": a, "b": b, "label": category, "y": truth}), generator


def compute_fold_scores(frame, name, **roles):
    data = matai.Dataset.from_pandas(frame, "y", **roles)
    metrics = ["accuracy", "brier", "rae"]
    scores = matai.compare(
        data, [make_small_learner(name)], splitter=SINGLE_REPEAT, evaluators=metrics
    ).scores[metrics]
    assert scores.shape == (4, 3)
    assert np.isfinite(scores.to_numpy(float)).all()
    return scores


@parametrize_classifiers
@pytest.mark.parametrize("seed", range(3))
def test_scores_are_invariant_to_weight_and_feature_scale(name, seed):
    frame, generator = make_mixed_frame(seed)
    weights = [np.ones(120), generator.integers(1, 4, 120), generator.exponential(size=120)][seed]
    expected = compute_fold_scores(frame, name, weights=weights)
    for scale in (1 / weights.sum(), 3000):
        np.testing.assert_allclose(
            compute_fold_scores(frame, name, weights=scale * weights), expected, 1e-7
        )
    if name == "multinomial_nb":
        # Its features are counts, which have no unit.
        return
    for unit in (1e-9, 3.7, 1e12):
        scaled = frame.assign(a=frame.a * unit, b=frame.b / unit)
        np.testing.assert_allclose(
            compute_fold_scores(scaled, name, weights=weights), expected, 1e-6
        )


@parametrize_classifiers
def test_counts_are_equivalent_to_repeated_rows(name):
    frame, generator = make_mixed_frame(0, 40)
    counts = generator.integers(0, 6, 40)
    rows = frame.loc[frame.index.repeat(counts)]
    pd.testing.assert_frame_equal(
        compute_fold_scores(frame.assign(n=counts), name, count="n"),
        compute_fold_scores(rows, name),
    )
    data = matai.Dataset.from_pandas(frame).with_counts(counts)
    assert str(make_small_learner(name).fit(data)) == str(
        make_small_learner(name).fit(matai.Dataset.from_pandas(rows))
    )


GROUPED_FITS = [
    "cart",
    "adtree iterations=auto max_iterations=3",
    "gradient_boosting iterations=3 early_stopping=1",
    "tune base=id3",
    "calibrate",
]


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([spec for spec in SPLITTERS if "group_cv" not in spec]),
    st.sampled_from(GROUPED_FITS),
)
def test_inner_and_outer_folds_do_not_split_groups(seed, splitter, learner):
    frame, generator = make_mixed_frame(seed, 60)
    frame = frame.assign(g=np.sort(generator.integers(20, size=60)), site=np.arange(60) // 13)
    data = matai.Dataset.from_pandas(frame, "y", group="g")
    sizes = frame.g.value_counts()
    take = matai.Dataset.take
    views = []

    def record_take(self, rows, weights=None):
        view = take(self, rows, weights)
        views.append(view)
        return view

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matai.Dataset, "take", record_take)
        patch.setattr("matai.experiment.spec.audit_dataset", lambda _: [])
        results = matai.compare(data, [learner], splitter=splitter, learning_curve=0.7, jobs=1)
    assert not results.failures
    assert len(views) > 10
    if splitter.startswith(("fold_column", "time")):
        # These test on a part of a group, so the rest of it must not be trained on.
        (source,) = matai.api.prepare_experiment(
            {"datasets": data, "learners": "id3", "splitter": splitter}
        ).sources
        for fold in source.splitter.make_folds(source.data, 1):
            assert not set(frame.g[fold.test]) & set(
                fold.get_training_data(source.data).column("g")
            )
        return
    for view in views:
        # Test rows have only the features.
        groups = view.column("g") if view.group else frame.g[view._row_indices]
        group_sizes = pd.Series(groups.astype(int)).value_counts()
        assert (group_sizes == sizes[group_sizes.index]).all()


@pytest.mark.parametrize("group_count", [40, 3000])
def test_folds_of_groups_are_stratified(group_count):
    generator = np.random.default_rng(0)
    group = np.repeat(np.arange(group_count), generator.integers(2, 7, group_count))
    frame = pd.DataFrame({"g": group, "x": 0.5, "y": (np.arange(group_count) % 4 == 0)[group]})
    spec = {"datasets": matai.Dataset.from_pandas(frame, group="g"), "learners": "id3"}
    (source,) = matai.api.prepare_experiment(spec | {"splitter": "cv folds=5"}).sources
    folds = list(source.splitter.make_folds(source.data, 1))
    counts = np.array([np.bincount(source.data.y[fold.test], minlength=2) for fold in folds])
    assert (np.ptp(counts, axis=0) <= 12).all()
    assert len({fold.test.tobytes() for fold in folds}) > 40


@pytest.mark.parametrize("name", ["random_forest", "bagging base=c45 members=30"])
def test_out_of_bag_error_excludes_entire_groups(name):
    path = FAULTS_DIRECTORY / "repeated-people/visits.csv"
    assert matai.learner(name).fit(matai.load(path)).out_of_bag_error > 0.35
    ungrouped_data = matai.load(path, types={"patient_id": "nominal"})
    assert ungrouped_data.group is None
    assert ungrouped_data.features[0].name == "patient_id"
    assert matai.learner(name).fit(ungrouped_data).out_of_bag_error < 0.2


def test_identifier_columns_warn_once_and_explicit_type_overrides(caplog):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "serial": np.arange(60) + 1000,
            "subject": np.arange(60) % 12,
            "ward_id": np.arange(60) % 3,
            "age": generator.integers(20, 80, 60),
            "y": ["a", "b"] * 30,
        }
    )
    data = matai.Dataset.from_pandas(frame)
    matai.compare(data, ["id3", "c45"], splitter=SINGLE_REPEAT)
    assert data.schema.names == ["ward_id", "age"]
    assert data.group.name == "subject"
    assert [caplog.text.count(f"data: '{name}'") for name in ("serial", "subject")] == [1, 1]
    typed = matai.Dataset.from_pandas(frame, types={"serial": "numeric", "subject": "nominal"})
    assert len(matai.learner("id3").fit(typed).schema.features) == 4


def test_row_counter_is_detected_in_shuffled_rows():
    frame = load_example("glass").to_pandas()
    frame.insert(0, "n", np.arange(214))
    assert "n" not in matai.Dataset.from_pandas(frame.sample(frac=1, random_state=0)).schema.names


@pytest.mark.parametrize("name", ["c45", "adtree"])
def test_feature_with_tiny_relative_variance_is_used(name):
    data = make_dataset(index_of_air=1 + np.arange(400) * 1e-7, y=np.arange(400) > 170)
    assert (matai.learner(name).fit(data).predict_codes(data) == data.y).all()


def test_grouping_duplicates_prevents_leakage():
    frame, generator = make_mixed_frame(0, 60)
    frame = pd.concat([frame.assign(y=generator.choice(["p", "q"], 60))] * 3)
    ungrouped_accuracy, grouped_accuracy = (
        compute_mean_scores(
            matai.Dataset.from_pandas(frame, group=group), ["id3"], splitter="cv repeats=2"
        )[0]
        for group in (None, "duplicates")
    )
    assert ungrouped_accuracy > 0.9
    assert grouped_accuracy < 0.65


@parametrize_classifiers
@pytest.mark.parametrize("column", ["label", "y"])
def test_category_only_in_held_out_rows_does_not_change_model(tmp_path, name, column):
    frame, _ = make_mixed_frame(0)
    models = []
    for label in (frame[column][0], "a new one"):
        frame.loc[100:, column] = label
        frame.to_csv(tmp_path / "rows.csv", index=False)
        models.append(
            make_small_learner(name).fit(matai.load(tmp_path / "rows.csv").take(range(100)))
        )
    assert str(models[0]) == str(models[1])
    first, second = (model.predict_proba(frame) for model in models)
    np.testing.assert_allclose(first.sum(axis=1), 1)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    "name", ["random_forest", "gradient_boosting", "cart prune=none", "adtree", "c45"]
)
def test_high_cardinality_noise_feature_has_low_importance(name):
    importances = (
        matai.learner(name)
        .fit(matai.load(FAULTS_DIRECTORY / "noise-importance/orders.csv"))
        .importances()
    )
    assert importances["district"] < 0.1
    assert importances["signal"] > 0.8


def test_audit_warnings_appear_in_cli_table_and_report(tmp_path):
    frame, _ = make_mixed_frame(0)
    frame = frame.assign(refund=(frame.y == "yes") * 9.5, day=pd.date_range("2020", periods=120))
    path = tmp_path / "shop.csv"
    pd.concat([frame, frame[-3:]]).to_csv(path, index=False)
    results = matai.compare(
        {"path": path, "target": "y"}, ["stump"], splitter=SINGLE_REPEAT, out=tmp_path, report=True
    )
    page = (tmp_path / "report.html").read_text("utf-8").replace("&#39;", "'")
    for text in (run_matai("data", path, "-t", "y").stdout, results.table(tests=True), page):
        for phrase in (
            "'refund' alone",
            "3 rows of 123 repeat",
            "as they stand ('day')",
            "in order of 'day'",
        ):
            assert phrase in " ".join(text.split())
    assert "Check" not in run_matai("data", DATA_DIRECTORY / "credit-g.arff").stdout


def test_train_summary_describes_its_evaluation(tmp_path):
    def get_summary(source=DATA_DIRECTORY / "vote.arff", **experiment_settings):
        return " ".join(matai.train(source, "c45", **experiment_settings).summary.split())

    # Wilson's interval for 419 of 435, by SciPy's binomtest.
    assert "96.3218% 419 94.1% to 97.7%" in get_summary()
    assert get_summary(seed=2).split("Summary")[1] != get_summary().split("Summary")[1]
    repeated_cv_mean = compute_mean_scores(load_example("vote"), ["c45"], splitter="cv")[0]
    assert "means over 10 repeats. The positive class is 'republican'." in get_summary(
        splitter="cv"
    )
    assert f"classified {repeated_cv_mean:.2%}"[:-2] in get_summary(splitter="cv")
    for text in (
        get_summary(splitter="training"),
        get_summary({"path": DATA_DIRECTORY / "vote.arff", "test": DATA_DIRECTORY / "vote.arff"}),
    ):
        assert text.startswith("On the training rows")
        assert "97.2414% 423" in text
    assert "positive class is 'democrat'" in get_summary(positive="democrat")
    weighted_summary = get_summary(
        {"path": FAULTS_DIRECTORY / "weighted-fold-mean/claims.csv", "weight": "w"}
    )
    assert "weighted" in weighted_summary
    assert "Rows" not in weighted_summary


def test_confidence_interval_widens_with_correlated_group_errors():
    def compute_interval_width(**dataset_settings):
        source = {"path": FAULTS_DIRECTORY / "repeated-people/visits.csv", **dataset_settings}
        line = matai.train(source, "majority").summary.split("Correctly classified")[1].split()
        return float(line[4].rstrip("%")) - float(line[2].rstrip("%"))

    assert compute_interval_width() > 1.5 * compute_interval_width(types={"patient_id": "nominal"})


def test_table_names_target_and_positive_class(tmp_path):
    path = write_text_file(tmp_path, "a.csv", "x,sick\n" + "1.5,yes\n2.5,yes\n3.5,no\n" * 20)
    for positive, label in ((None, "yes"), ("rarer", "no")):
        table = matai.compare(
            path, ["stump"], splitter=SINGLE_REPEAT, evaluators="f1", positive=positive
        ).table()
        assert f"The positive class is '{label}'" in table
        assert "The target is 'sick'" in table
