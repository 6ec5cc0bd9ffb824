"""A large forest is stored as a `CompactForest`, which must behave like an `Ensemble`."""

import pickle

import numpy as np
import pandas as pd
import pytest

import matai
from matai.ensembles import bagging
from matai.ensembles.compact import CompactForest
from matai.trees import compact
from matai.trees.structure import NODE_FIELDS
from support import load_example


@pytest.fixture
def fit_both_forests(monkeypatch):
    """Return a function that fits a forest in the full layout, and then in the compact one."""

    def fit_forests(spec, data):
        full_forest = matai.learner(spec).fit(data)
        for name in ("MAX_WARM_START_ROWS", "MAX_UNPACKED_NODES", "BATCH_BYTES"):
            monkeypatch.setattr(bagging, name, 0)
        monkeypatch.setattr(compact, "NODES_PER_BATCH", full_forest.size() // 4)
        return full_forest, matai.learner(spec).fit(data)

    return fit_forests


@pytest.mark.parametrize(
    ("spec", "source"),
    [
        ("random_forest trees=12", "credit-g"),
        ("random_forest trees=12", "soybean"),
        ("extra_trees trees=12", "segment"),
        ("random_forest trees=12", "cpu"),
        ("bagging members=12 base=id3", "labor"),
    ],
)
def test_compact_forest_predictions_match_full_forest(fit_both_forests, tmp_path, spec, source):
    data = load_example(source)
    full_forest, compact_forest = fit_both_forests(spec, data)
    assert isinstance(compact_forest, CompactForest)
    compact_forest.save(tmp_path / "m.matai")
    for model in (
        compact_forest,
        matai.load_model(tmp_path / "m.matai"),
        pickle.loads(pickle.dumps(compact_forest)),
    ):
        for rows in (data, data.take([3]), data.take([5, 40, 41]), data.take([])):
            np.testing.assert_array_equal(model.scores(rows), full_forest.scores(rows))
    assert str(compact_forest) == str(full_forest)
    assert str(compact_forest.members()[7]) == str(full_forest.members()[7])
    assert compact_forest.training_importances() == pytest.approx(
        full_forest.training_importances()
    )
    rows = data.take([1, 2])
    assert list(map(str, compact_forest.explain(rows))) == list(map(str, full_forest.explain(rows)))


def test_compact_forest_halves_memory_and_unpacks_only_reachable_nodes(fit_both_forests):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(5000, 4))).add_prefix("x")
    frame = frame.mask(frame > 2).assign(label=generator.choice(list("pqr"), 5000))
    data = matai.Dataset.from_pandas(frame.assign(y=generator.choice(["a", "b"], 5000)))
    full_forest, compact_forest = fit_both_forests("random_forest trees=6", data)
    full_bytes = sum(getattr(full_forest.trees, field).nbytes for field in NODE_FIELDS)
    assert (
        sum(array.nbytes for array in compact_forest.compact_trees.nodes.values()) < full_bytes / 2
    )
    assert (
        len(compact_forest.compact_trees.unpack_reachable(data.X[:1], data.schema))
        < full_forest.size() / 10
    )
    for row in map(data.take, np.arange(60)[:, None]):
        np.testing.assert_array_equal(compact_forest.scores(row), full_forest.scores(row))


def test_batches_with_integer_and_fractional_weights_round_trip():
    data = load_example("labor")
    integer_tree, fractional_tree = (
        matai.learner(name).fit(data).tree for name in ("stump", "c45")
    )
    compact_trees = compact.CompactTrees.from_batches([integer_tree, fractional_tree, integer_tree])
    for index, tree in enumerate([integer_tree, fractional_tree, integer_tree]):
        unpacked = compact_trees.unpack(range(index, index + 1), None)
        np.testing.assert_array_equal(unpacked.value, tree.value)
        np.testing.assert_array_equal(unpacked.weight, tree.weight)


def test_loading_rejects_out_of_range_child_index(fit_both_forests, tmp_path):
    compact_forest = fit_both_forests("random_forest trees=4", load_example("iris"))[1]
    # The first save caches the metadata whose computation would loop on the cyclic tree.
    compact_forest.save(tmp_path / "valid.matai")
    compact_forest.compact_trees.nodes["child"][0] = 0
    compact_forest.save(tmp_path / "m.matai")
    with pytest.raises(matai.MataiError, match="out of range"):
        matai.load_model(tmp_path / "m.matai")
