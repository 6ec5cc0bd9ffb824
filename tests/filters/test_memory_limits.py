"""Peak memory on wide, sparse and many-class tables, and the limits that refuse larger ones."""

import sqlite3
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, random_array

import matai
from matai.base.errors import ModelFileError, UnsupportedDataError
from matai.columns import sparse
from matai.ensembles import bagging, sparse_trees
from matai.helpers.arrays import SparseMatrix
from matai.helpers.components import fit_filters
from matai_filters.feature_scores import compute_relief_weights
from matai_knn import SparseKnnModel
from support import load_example, make_dataset

MEGABYTE = 1 << 20


def measure_peak_megabytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / MEGABYTE
    finally:
        tracemalloc.stop()


def fit_and_predict(spec, data):
    return matai.learner(spec).fit(data).scores(data)


def make_sparse_table(row_count, column_count, kind="numeric"):
    generator = np.random.default_rng(0)
    matrix = random_array((row_count, column_count), density=10 / column_count, rng=generator)
    matrix.data = np.ones(matrix.nnz) if kind == "nominal" else matrix.data
    labels = ("0", "1") if kind == "nominal" else ()
    features = [matai.Attribute(f"f{index}", kind, labels) for index in range(column_count)]
    classes = np.where(np.arange(row_count) % 3 == 0, "rare", "common")
    return make_dataset(x=generator.normal(size=row_count), y=classes).with_matrix(features, matrix)


def make_many_classes(class_count):
    generator = np.random.default_rng(0)
    codes = np.arange(3 * class_count) % class_count
    values = generator.normal(size=(class_count, 4))[codes]
    values += generator.normal(scale=0.1, size=values.shape)
    values[::17, 0] = np.nan
    return make_dataset(
        **dict(zip("abcd", values.T, strict=True)), y=[f"c{code}" for code in codes]
    )


def make_many_categories(row_count, category_count, missing_step=None):
    codes = np.random.default_rng(0).permutation(row_count) % category_count
    categories = np.array([f"k{code}" for code in codes], object)
    if missing_step:
        categories[::missing_step] = None
    frame = pd.DataFrame({"c": categories, "y": np.where(codes % 2, "odd", "even")})
    return matai.Dataset.from_pandas(frame, "y", types={"c": "nominal"})


def make_dense_and_sparse(monkeypatch, task="classification"):
    """Return one table twice, with ties, negative, missing and infinite values, and categories."""
    generator = np.random.default_rng(0)
    values = generator.choice([-1.5, 2, 3.25, np.nan], (400, 30), p=[0.3, 0.3, 0.3, 0.1])
    values[:, ::5] = generator.choice([1, 2, np.nan], (400, 6), p=[0.45, 0.45, 0.1])
    values *= generator.random(values.shape) < 0.06
    values[np.isnan(values) & (generator.random(values.shape) < 0.95)] = 0
    # Column 1 is zero only in rows 300 and up, which also exceed the range of column 2.
    values[:, 1] = np.where(np.arange(400) % 350 < 300, 1e9 + np.arange(400) % 2, 0)
    values[300::7, 2] = 50
    values[[5, 305], 3] = np.inf
    features = [
        matai.Attribute(f"f{index}")
        if index % 5
        else matai.Attribute(f"f{index}", "nominal", ("a", "b", "c"))
        for index in range(30)
    ]
    targets = generator.normal(size=400)
    if task == "classification":
        targets = np.where(targets > 0.6, "p", "q")
    base = make_dataset(x=np.arange(400) % 2, y=targets).with_weights(generator.uniform(1, 2, 400))
    dense_data = base.with_matrix(features, values)
    monkeypatch.setattr(sparse, "MAX_DENSE_SIZE", 0)
    sparse_data = base.with_matrix(features, csr_array(values))
    assert sparse_data.is_sparse
    return dense_data, sparse_data


def test_knn_with_words_stays_sparse():
    fit_and_predict("knn", make_sparse_table(1100, 2000))
    words = np.random.default_rng(0).integers(5000, size=(2000, 20))
    frame = pd.DataFrame({"text": [" ".join(map("w{}".format, row)) for row in words]})
    frame["y"] = np.where(words[:, 0] % 2, "a", "b")
    data = matai.Dataset.from_pandas(frame, "y", types={"text": "string"})
    # One dense copy is 76 MB.
    assert measure_peak_megabytes(lambda: fit_and_predict("knn filters=[words]", data)) < 40


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("spec", ["knn k=1", "knn k=7 weighting=distance", "knn k=1000"])
def test_sparse_knn_matches_dense_knn(monkeypatch, tmp_path, spec, task):
    dense_data, sparse_data = make_dense_and_sparse(monkeypatch, task)
    expected = matai.learner(spec).fit(dense_data.take(range(300))).scores(dense_data)
    model = matai.learner(spec).fit(sparse_data.take(range(300)))
    assert isinstance(model, SparseKnnModel)
    np.testing.assert_allclose(model.scores(sparse_data), expected, atol=1e-9)
    model.save(tmp_path / "model.matai")
    loaded = matai.load_model(tmp_path / "model.matai")
    np.testing.assert_allclose(loaded.scores(dense_data), expected, atol=1e-9)
    np.testing.assert_allclose(loaded.scores(dense_data.take([307])), expected[[307]], atol=1e-9)


@pytest.mark.parametrize(
    "changes",
    [
        {"column_indices": np.array([0, 3, 1], np.int32)},
        {"column_indices": np.array([2, 0, 1], np.int32)},
        {"row_offsets": np.array([0, 4, 3])},
        {"row_offsets": np.array([0, 2, 2])},
    ],
)
def test_malformed_sparse_matrix_is_refused(changes):
    matrix = SparseMatrix.from_scipy(csr_array([[1.0, 0, 2], [0, 3, 0]]))
    matrix.check(None)
    with pytest.raises(ModelFileError):
        replace(matrix, **changes).check(None)


@pytest.mark.parametrize("training_missing_step", [3, None])
def test_one_hot_memory_is_proportional_to_rows(training_missing_step):
    training = make_many_categories(6000, 2000, training_missing_step)
    test = make_many_categories(6000, 2000, 3)
    learner = matai.learner("multinomial_nb filters=[one_hot]")
    learner.fit(training.take(range(50)))
    # NaN in every indicator is 4 million stored values.
    assert measure_peak_megabytes(lambda: learner.fit(training).scores(test)) < 30


@pytest.mark.parametrize("dense_limit", [0, 10**9])
def test_one_hot_gives_missing_values_one_indicator(monkeypatch, dense_limit):
    monkeypatch.setattr("matai_filters.encoding.MAX_DENSE_VALUES", dense_limit)
    data = make_many_categories(900, 150, 3)
    encoded = matai.filtered(data, ["one_hot"])
    np.testing.assert_array_equal(encoded.X.sum(axis=1), 1)
    np.testing.assert_array_equal(encoded.column("c=?"), np.arange(900) % 3 == 0)
    few_categories = matai.filtered(make_many_categories(900, 100, 3), ["one_hot"])
    assert np.isnan(few_categories.X[::3]).all()


def test_one_hot_sql_encodes_missing_values_as_the_filter_does():
    data = make_many_categories(900, 150, 3)
    chain, encoded = fit_filters(matai.learner("knn filters=[one_hot]")._filters, data, 1)

    class InlineQuery(matai.Query):
        def define(self, expression):
            return expression

    expressions = ", ".join(chain.apply_sql(InlineQuery(), {"c": ":code"}).values())
    connection = sqlite3.connect(":memory:")
    for row_index, code in ((0, None), (1, data.X[1, 0])):
        actual = connection.execute(f"SELECT {expressions}", {"code": code}).fetchone()
        np.testing.assert_array_equal(actual, encoded.X[row_index])
    connection.close()


@pytest.mark.parametrize("name", ["extra_trees", "random_forest"])
def test_forest_memory_with_many_classes(name):
    fit_and_predict(f"{name} trees=1", load_example("iris"))
    data = make_many_classes(400)
    # The trees' dense class probabilities are over 500 MB.
    assert measure_peak_megabytes(lambda: fit_and_predict(f"{name} trees=160", data)) < 400


def test_sparse_forest_matches_dense_forest(monkeypatch, tmp_path):
    data = make_many_classes(40)
    data = data.with_weights(np.linspace(1, 2, len(data)))
    learner = matai.learner("random_forest trees=12")
    expected = learner.fit(data)
    monkeypatch.setattr(bagging, "MAX_DENSE_VALUES", 0)
    monkeypatch.setattr(bagging, "BATCH_BYTES", 100_000)
    monkeypatch.setattr(sparse_trees, "BATCH_VALUES", 10_000)
    model = learner.fit(data)
    assert isinstance(model.compact_trees, sparse_trees.SparseTrees)
    model.save(tmp_path / "model.matai")
    loaded = matai.load_model(tmp_path / "model.matai")
    for rows in (data, data.take([3])):
        np.testing.assert_allclose(loaded.scores(rows), expected.scores(rows), atol=1e-12)
    np.testing.assert_allclose(loaded.errors_by_round(), expected.errors_by_round())
    assert loaded.training_importances() == pytest.approx(expected.training_importances())
    assert loaded.members()[7].describe() == expected.members()[7].describe()


def test_auto_stores_its_forest_sparsely_with_many_classes(monkeypatch):
    monkeypatch.setattr(bagging, "MAX_DENSE_VALUES", 0)
    data = make_many_classes(33)
    model = matai.learner("auto").fit(data)
    (forest,) = (member for member in model.members() if member.spec["use"] == "extra_trees")
    assert isinstance(forest.compact_trees, sparse_trees.SparseTrees)
    assert (model.predict_codes(data) == data.y).mean() > 0.9


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_svm_holds_margins_one_batch_at_a_time(monkeypatch, kernel):
    data = make_many_classes(80).with_weights(np.linspace(1, 3, 240))
    expected = fit_and_predict(f"svm kernel={kernel}", data)
    monkeypatch.setattr("matai_svm.models.BATCH_MARGINS", 30_000)
    scores = []
    peak = measure_peak_megabytes(
        lambda: scores.append(fit_and_predict(f"svm kernel={kernel}", data))
    )
    # All rows' margins are 6 MB.
    assert peak < 5
    np.testing.assert_allclose(scores[0], expected, atol=1e-9)


def test_svm_refuses_too_many_classes_or_coefficients():
    with pytest.raises(UnsupportedDataError, match="at most 2,000 classes"):
        matai.learner("svm").fit(make_many_classes(2001))
    data = make_many_classes(1000)
    values = np.random.default_rng(0).normal(size=(len(data), 400))
    with pytest.raises(matai.DataError, match="limit of 200,000,000"):
        matai.learner("svm").fit(data.with_matrix([f"f{index}" for index in range(400)], values))


@pytest.mark.parametrize("kind", ["numeric", "nominal"])
def test_smote_stays_sparse(kind):
    matai.filtered(make_sparse_table(1100, 2000), ["smote"])
    data = make_sparse_table(3000, 5000, kind)
    # The minority class alone is 38 MB when dense.
    assert measure_peak_megabytes(lambda: matai.filtered(data, ["smote"])) < 35


def test_sparse_smote_and_relieff_match_dense(monkeypatch):
    dense_data, sparse_data = make_dense_and_sparse(monkeypatch)
    expected = matai.filtered(dense_data, ["smote"])
    monkeypatch.setattr("matai_filters.smote.BATCH_VALUES", 500)
    for data in (dense_data, sparse_data):
        np.testing.assert_array_equal(matai.filtered(data, ["smote"]).X, expected.X)
    np.testing.assert_allclose(
        compute_relief_weights(sparse_data, 1), compute_relief_weights(dense_data, 1), atol=1e-12
    )


def test_rows_added_after_selection_keep_unused_columns_sparse():
    data = make_sparse_table(3000, 3000)
    selected = data.with_features([0, 1])
    results = []

    def add_rows():
        # An imbalanced-learn sampler adds rows like this, without `like`.
        results.append(selected.with_rows(np.ones((1000, 2)), np.zeros(1000)))

    # The unused columns are 92 MB when dense.
    assert measure_peak_megabytes(add_rows) < 30
    np.testing.assert_array_equal(results[0].column("f9")[:3000], data.column("f9"))


@pytest.mark.parametrize("minority_weight", [1e-6, 1e-300])
def test_smote_refuses_tiny_minority_weights(minority_weight):
    is_minority = np.arange(500) % 5 == 0
    data = make_dataset(x=np.sin(np.arange(500)), y=np.where(is_minority, "a", "b"))
    data = data.with_weights(np.where(is_minority, minority_weight, 1))
    with pytest.raises(matai.DataError, match=r"limit of 10,000,000.*balance filter"):
        matai.filtered(data, ["smote"])


@pytest.mark.parametrize(
    ("category_count", "limit"), [(10_000, "5,000"), (3000, "60,000,000 values")]
)
def test_pca_refuses_a_column_of_many_categories(category_count, limit):
    with pytest.raises(matai.DataError, match=f"exceeds its limit of {limit}"):
        matai.filtered(make_many_categories(30_000, category_count), ["pca"])


@pytest.mark.parametrize("name", ["random_forest", "extra_trees"])
def test_forest_counts_one_fit_for_each_tree(name):
    assert matai.learner(name, trees=37).count_fits() == 37
