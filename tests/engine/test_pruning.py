"""Cost-complexity pruning."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

import matai
from support import make_dataset


@pytest.mark.parametrize("penalty", [0.001, 0.01, 0.05, 0.3])
def test_regression_pruning_matches_scikit_learn(penalty):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 2)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + 0.3 * generator.normal(size=300)
    data = make_dataset(a=X[:, 0], b=X[:, 1], y=y)
    model = matai.learner("cart", prune=penalty, min_leaf=1).fit(data)
    reference = DecisionTreeRegressor(ccp_alpha=penalty).fit(X, y)
    assert model.size() == reference.tree_.node_count
    np.testing.assert_allclose(model.predict(data), reference.predict(X))


def test_cross_validated_pruning_keeps_signal_and_drops_noise():
    generator = np.random.default_rng(0)
    signal = generator.random(1000)
    is_flipped = generator.random(1000) < 0.15
    data = make_dataset(noise=generator.random(1000), signal=signal, y=(signal > 0.5) ^ is_flipped)
    assert matai.learner("cart").fit(data).size() == 3
    assert matai.learner("cart", prune="none").fit(data).size() > 50
