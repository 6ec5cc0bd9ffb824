"""Ensembles that a plugin builds with `Ensemble.from_members` and `draw_bootstrap_sample`."""

import numpy as np
import pytest

import matai
from matai.ensembles import Ensemble
from support import load_example, run_matai, write_text_file

PROJECTION_FOREST_SOURCE = '''\
import numpy as np

import matai
from matai.ensembles import Ensemble, draw_bootstrap_sample


def project(data, matrix):
    """Return `data` with its features replaced by their projections."""
    names = [f"projection_{index}" for index in range(matrix.shape[1])]
    return data.with_features([]).with_matrix(names, data.X @ matrix)


class ProjectedModel(matai.Wrapper):
    matrix: matai.Floats

    def transform(self, data):
        return project(data, self.matrix)


class ProjectionForest(matai.Learner):
    """Trees, each on a random projection of a bootstrap sample."""

    name = "projection_forest"
    # Categorical features and missing values are encoded and imputed before `train`.
    capabilities = matai.Capabilities(regression=True, weights=True)

    base: matai.Learner = matai.param({"use": "cart", "prune": "none"}, "The tree learner.")
    trees: int = matai.param(10, "The number of trees.", ge=1)
    dimensions: int = matai.param(5, "The number of projections per tree.", ge=1)

    def train(self, data, seed):
        std = data.X.std(axis=0)
        scale = np.where(std > 0, std, 1)[:, None]
        members = []
        for index in range(self.trees):
            member_seed = matai.derive_seed(seed, index)
            generator = np.random.default_rng(member_seed)
            matrix = generator.normal(size=(len(data.features), self.dimensions)) / scale
            sample = draw_bootstrap_sample(project(data, matrix), member_seed)
            members.append(ProjectedModel(base=self.base.fit(sample, member_seed), matrix=matrix))
        return Ensemble.from_members(members)
'''

PCA_FOREST_SOURCE = '''\
import matai
from matai.ensembles import Ensemble, draw_bootstrap_sample


class PcaForest(matai.MetaLearner):
    """Trees, each on the principal components of a bootstrap sample."""

    name = "pca_forest"
    base: matai.Learner = matai.param({"use": "cart", "prune": "none", "filters": ["pca"]}, "Tree.")

    def train(self, data, seed):
        seeds = [matai.derive_seed(seed, index) for index in range(3)]
        return Ensemble.from_members(
            self.base.fit(draw_bootstrap_sample(data, member_seed), member_seed)
            for member_seed in seeds
        )
'''
SOURCES = {"projection_forest": PROJECTION_FOREST_SOURCE, "pca_forest": PCA_FOREST_SOURCE}


def write_plugin(directory, name):
    write_text_file(directory, f"{name}.py", SOURCES[name])
    return directory / f"{name}.py"


@pytest.mark.parametrize("name", SOURCES)
def test_example_passes_conformance_checks_in_60_lines(tmp_path, name):
    assert len(SOURCES[name].splitlines()) <= 60
    result = run_matai("check", name, "--plugin", write_plugin(tmp_path, name))
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("name", SOURCES)
def test_saved_ensemble_predicts_mean_of_members(tmp_path, name):
    matai.register(write_plugin(tmp_path, name))
    data = load_example("iris")
    model = matai.learner(name).fit(data)
    expected = np.mean([member.scores(data) for member in model.members()], axis=0)
    model.save(tmp_path / "model.matai")
    loaded = matai.load_model(tmp_path / "model.matai")
    np.testing.assert_allclose(loaded.scores(data), expected)


def test_member_weights_are_normalized():
    data = load_example("cpu")
    first, second = (matai.learner(name).fit(data) for name in ("stump", "majority"))
    model = Ensemble.from_members([first, second], [3, 1]).bind(data.schema, {"use": "mean"})
    assert model.member_weights.tolist() == [0.75, 0.25]
    np.testing.assert_allclose(
        model.predict(data), 0.75 * first.predict(data) + 0.25 * second.predict(data)
    )


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan]])
def test_invalid_weights_are_rejected(weights):
    model = matai.learner("majority").fit(load_example("iris"))
    with pytest.raises(matai.MataiError, match="`weights` must"):
        Ensemble.from_members([model, model], weights)


def test_invalid_members_are_rejected():
    with pytest.raises(matai.MataiError, match="`models` is empty"):
        Ensemble.from_members([])
    with pytest.raises(matai.MataiError, match=r"`models\[0\]` must be a matai.Model, not Cart"):
        Ensemble.from_members([matai.learner("cart")])


@pytest.mark.parametrize("column", ["ratio", "petallength"])
def test_member_with_computed_column_requires_wrapper(column):
    class Unwrapped(matai.Learner):
        name = "unwrapped"

        def train(self, data, seed):
            transformed = data.with_columns({column: data.X[:, 0] / data.X[:, 1]})
            return Ensemble.from_members([matai.learner("stump").fit(transformed)])

    with pytest.raises(matai.MataiError, match=rf"{column}.*matai\.Wrapper"):
        Unwrapped().fit(load_example("iris"))
