"""Extra trees on sparse columns, compared with the same values in dense columns."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import matai


@pytest.mark.parametrize("class_count", [0, 2, 7])
def test_sparse_and_dense_columns_give_the_same_forest(monkeypatch, class_count):
    monkeypatch.setattr("matai.columns.sparse.MAX_DENSE_SIZE", 0)
    generator = np.random.default_rng(0)
    X = generator.choice([-2, -1, 0.5, 1, 3], (900, 70)) * (generator.random((900, 70)) < 0.08)
    X[:5, :3] = np.nan
    X[:, -1] = generator.normal(size=len(X))
    frame = pd.DataFrame(X).add_prefix("x")
    if class_count:
        target = pd.Categorical(generator.integers(class_count, size=len(X)).astype(str))
    else:
        target = generator.normal(size=len(X))
    dense = matai.Dataset.from_pandas(frame.assign(target=target))
    attributes = [matai.Attribute(f"sparse_{name}") for name in frame]
    sparse = dense.ignoring(frame.columns).with_matrix(attributes, csr_array(X))
    assert sparse.is_sparse
    learner = matai.learner("extra_trees trees=3 sample=2")
    training_rows = generator.permutation(len(X))[:600]
    np.testing.assert_allclose(
        learner.fit(sparse.take(training_rows)).scores(sparse),
        learner.fit(dense.take(training_rows)).scores(dense),
        atol=1e-12,
    )
