"""A table gives the same results in dense and in sparse storage."""

import tracemalloc

import numpy as np
import pytest

import matai
from matai.columns import sparse
from support import CLASSIFIERS, make_small_learner, write_text_file


def make_sparse_arff(row_count, column_count, values_per_row, seed=0):
    """Return signed, categorical and missing values. The first columns determine the class."""
    generator = np.random.default_rng(seed)
    lines = ["@relation r"]
    for column in range(column_count):
        lines.append(f"@attribute a{column} {'numeric' if column % 5 else '{0,1,2}'}")
    lines += ["@attribute y {p,q}", "@data"]
    for _ in range(row_count):
        columns = np.unique(generator.integers(column_count, size=values_per_row))
        entries = [
            f"{column} {generator.choice([-1.5, 2, 3.25] if column % 5 else [1, 2])}"
            for column in columns
        ]
        if generator.random() < 0.1:
            entries[-1] = f"{columns[-1]} ?"
        is_flipped = generator.random() < 0.05
        if (columns[0] < column_count / 8) != is_flipped:
            entries.append(f"{column_count} q")
        lines.append("{" + ",".join(entries) + "}")
    return "\n".join(lines)


@pytest.fixture
def dense_and_sparse(tmp_path, monkeypatch):
    path = write_text_file(tmp_path, "a.arff", make_sparse_arff(1200, 40, 3))
    dense_data = matai.load(path)
    monkeypatch.setattr(sparse, "MAX_DENSE_SIZE", 0)
    sparse_data = matai.load(path)
    assert not dense_data.is_sparse
    assert sparse_data.is_sparse
    return dense_data, sparse_data


FILTERED_SPECS = [
    "c45 filters=[impute,one_hot,normalize,select]",
    "cart filters=[standardize,discretize,cfs]",
    "id3 filters=[smote,{use: select, by: correlation}]",
    "sklearn estimator=sklearn.linear_model.RidgeClassifier params={solver: lsqr, tol: 1.0e-12}",
]


@pytest.mark.parametrize("spec", [*CLASSIFIERS, "cart prune=none min_leaf=1", *FILTERED_SPECS])
def test_sparse_predictions_match_dense_predictions(dense_and_sparse, spec):
    is_training = np.arange(1200) % 4 > 0
    expected, actual = (
        make_small_learner(spec).fit(data.take(is_training)).scores(data.take(~is_training))
        for data in dense_and_sparse
    )
    np.testing.assert_allclose(actual, expected, atol=1e-7)


def test_sparse_rows_are_written_joined_and_predicted(dense_and_sparse, tmp_path):
    dense_data, sparse_data = dense_and_sparse
    matai.save(sparse_data.with_weights(np.arange(1200) + 0.5), tmp_path / "b.arff")
    reloaded = matai.load(tmp_path / "b.arff")
    np.testing.assert_array_equal(reloaded.X, dense_data.X)
    assert reloaded.weights[7] == 7.5
    model = matai.learner("cart").fit(sparse_data)
    model.save(tmp_path / "a.matai")
    test = write_text_file(tmp_path, "c.arff", make_sparse_arff(300, 40, 3, seed=1))
    is_correct = matai.load_model(tmp_path / "a.matai").predict_codes(test) == matai.load(test).y
    results = matai.compare({"path": tmp_path / "a.arff", "test": test}, ["cart"])
    assert results.scores.accuracy.tolist() == [pytest.approx(is_correct.mean())]
    assert (
        model.explain(sparse_data.take([0]))[0].prediction == model.predict(dense_data.take([0]))[0]
    )


@pytest.mark.parametrize("name", ["a.arff", "a.libsvm"])
def test_wide_sparse_file_is_never_densified(tmp_path, name):
    if name == "a.libsvm":
        lines = (f"{row % 2} {1 + row % 2999}:1 3000:{row % 7 // 6}" for row in range(20_000))
        text = "\n".join(lines)
    else:
        text = make_sparse_arff(20_000, 3000, 2)
    path = write_text_file(tmp_path, name, text)
    learners = ["multinomial_nb", "random_forest trees=1 max_depth=5"]
    matai.compare(matai.load(path).take(range(100)), learners, splitter="holdout repeats=1")
    tracemalloc.start()
    results = matai.compare(path, learners, splitter="holdout repeats=1", jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not results.failures
    assert peak < 20_000 * 3000 * 8 / 4


def test_sparse_indicators_equal_dense_ones(dense_and_sparse, monkeypatch):
    expected = matai.filtered(dense_and_sparse[0], ["one_hot"]).X
    monkeypatch.setattr("matai_filters.encoding.MAX_DENSE_VALUES", 0)
    for data in dense_and_sparse:
        np.testing.assert_array_equal(matai.filtered(data, ["one_hot"]).X, expected)


def test_added_rows_leave_unused_sparse_columns_sparse(dense_and_sparse):
    selected = dense_and_sparse[1].with_features([1, 2])
    added = selected.with_rows([[5, 6]], [0], like=[7])
    assert added._table.sparse_indices
    np.testing.assert_array_equal(
        added.column("a9"), dense_and_sparse[0].column("a9")[[*range(1200), 7]]
    )
