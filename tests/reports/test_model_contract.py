"""Copying and saving a model never train, and its fields cannot hide its methods."""

import copy
import pickle
from typing import ClassVar

import numpy as np
import pytest

import matai
from matai_adtree import AdTree
from support import DATA_DIRECTORY, load_example


class CountingTree(AdTree):
    name = "counting_tree"
    training_sizes: ClassVar = []

    def train(self, data, seed):
        self.training_sizes.append(len(data))
        return super().train(data, seed)


@pytest.fixture
def model():
    CountingTree.training_sizes.clear()
    return matai.learner(CountingTree, filters=["impute"]).fit(load_example("labor"))


def test_copying_pickling_and_saving_do_not_train(model, tmp_path):
    model.save(tmp_path / "model.matai")
    copies = [
        copy.copy(model),
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        matai.load_model(tmp_path / "model.matai"),
    ]
    assert CountingTree.training_sizes == [57]
    data = load_example("labor")
    baseline = model.explain(data)[0].steps[0]
    for duplicate in copies:
        np.testing.assert_array_equal(duplicate.scores(data), model.scores(data))
        assert duplicate.explain(data)[0].steps[0] == baseline


def test_importances_refit_three_times_once_and_are_then_saved(model, tmp_path):
    importances = model.importances()
    assert CountingTree.training_sizes == [57, 38, 38, 38]
    assert importances != model.training_importances()
    model.save(tmp_path / "model.matai")
    assert matai.load_model(tmp_path / "model.matai").importances() == importances
    assert model.importances() == importances
    assert len(CountingTree.training_sizes) == 4


def test_train_saves_the_importances_charts_and_risks(tmp_path):
    path = tmp_path / "model.matai"
    matai.train(DATA_DIRECTORY / "labor.arff", learner="adtree", splitter=None, out=path)
    loaded = matai.load_model(path)
    assert "held-out rows" in loaded.draw(format="html")
    assert "calibrated out of fold" in loaded.draw(format="points")


@pytest.mark.parametrize(
    ("base", "name"),
    [(matai.Model, "size"), (matai.Model, "classes"), (matai.Transform, "apply")],
)
def test_a_reserved_field_name_is_refused_when_the_class_is_defined(base, name):
    with pytest.raises(matai.MataiError, match=f"field named '{name}', which is reserved"):
        type("Faulty", (base,), {"__annotations__": {name: np.ndarray}})


def test_a_new_default_without_an_annotation_is_refused():
    with pytest.raises(matai.MataiError, match="assigns 'iterations' without a type annotation"):
        type("Longer", (AdTree,), {"name": "longer", "iterations": 50})
