"""Batches of folds for the rule learners, and the shortcuts that their kernels take."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import matai
from matai.trees import RuleList
from matai_c45 import Part, covering
from matai_c45.base import GainRatioChooser
from matai_ripper import training as ripper_training
from support import assert_batch_matches_single_fits, make_dataset


def make_mixed_dataset(row_count=240, category_count=6, missing_fraction=0.1, class_count=3):
    generator = np.random.default_rng(0)
    x = generator.normal(size=row_count)
    codes = generator.integers(category_count, size=row_count)
    level = generator.integers(5, size=row_count)
    flag = generator.integers(2, size=row_count)
    noise = generator.normal(size=row_count) / 2
    raw_scores = x + 2 * generator.normal(size=category_count)[codes] + flag + level / 2 + noise
    y = (raw_scores.argsort().argsort() * class_count // row_count).astype(str)

    def add_missing(values):
        return np.where(generator.random(row_count) < missing_fraction, np.nan, values)

    return make_dataset(
        c=pd.Categorical(add_missing(codes)),
        x=add_missing(x),
        level=add_missing(level),
        flag=pd.Categorical(add_missing(flag)),
        y=y,
    )


@pytest.mark.parametrize("spec", ["part", "ripper"])
def test_batch_matches_single_fits(spec):
    data = make_mixed_dataset()
    assert_batch_matches_single_fits(spec, data)
    assert_batch_matches_single_fits(spec, data.take(np.random.default_rng(1).permutation(200)))
    # The first class has one row, so one fold lacks it.
    rows = np.append(np.flatnonzero(data.y == 0)[0], np.flatnonzero(data.y))
    assert_batch_matches_single_fits(spec, data.take(np.sort(rows)))
    assert_batch_matches_single_fits(
        spec, make_mixed_dataset(category_count=60, missing_fraction=0)
    )


def test_ripper_batch_accepts_repeated_rows():
    rows = np.random.default_rng(1).integers(240, size=240)
    assert_batch_matches_single_fits("ripper", make_mixed_dataset().take(rows))


def test_part_batch_enlarges_its_rule_buffers(monkeypatch):
    monkeypatch.setattr(covering, "SPARE_RULE_CAPACITY", -238)
    assert_batch_matches_single_fits("part", make_mixed_dataset())


def test_ripper_batch_enlarges_its_rule_buffers(monkeypatch):
    monkeypatch.setattr(ripper_training, "INITIAL_RULE_CAPACITY", 1)
    assert_batch_matches_single_fits("ripper", make_mixed_dataset())


class UncachedPart(Part):
    """PART with a chooser of another type, which disables the caches at the root."""

    name = "uncached_part"

    def recipe(self, data):
        return replace(super().recipe(data), chooser=GainRatioChooser(self.min_leaf).__call__)


@pytest.mark.parametrize(
    ("category_count", "missing_fraction", "class_count"), [(60, 0, 2), (60, 0.1, 2), (6, 0.1, 5)]
)
def test_part_root_caches_do_not_change_the_rules(category_count, missing_fraction, class_count):
    data = make_mixed_dataset(600, category_count, missing_fraction, class_count)
    model = Part().fit(data)
    expected = UncachedPart().fit(data)
    np.testing.assert_allclose(model.conditions, expected.conditions)
    np.testing.assert_allclose(model.class_weights, expected.class_weights)


def test_ripper_bitsets_do_not_change_the_rules(monkeypatch):
    model = matai.learner("ripper").fit(make_mixed_dataset())
    monkeypatch.setattr("matai_ripper.bitsets.MAX_CODE_COUNT", 0)
    expected = matai.learner("ripper").fit(make_mixed_dataset())
    np.testing.assert_array_equal(model.conditions, expected.conditions)


def test_ripper_class_weights_count_the_rows_that_each_rule_takes():
    data = make_mixed_dataset()
    model = matai.learner("ripper").fit(data)
    expected = RuleList.from_conditions(data, model.split_conditions())
    np.testing.assert_array_equal(model.class_weights, expected.class_weights)


@pytest.mark.parametrize("to_matrix", [np.asarray, csr_array])
def test_one_r_selects_buckets_from_the_training_rows(to_matrix, monkeypatch):
    monkeypatch.setattr("matai.columns.sparse.MAX_DENSE_SIZE", 0)
    x = np.append(np.zeros(180), np.arange(1, 21))
    data = make_dataset(noise=np.arange(200) % 2, y=np.where(x > 0, "b", "a"))
    data = data.with_matrix(["x"], to_matrix(x[:, None]))
    assert data.is_sparse == (to_matrix is csr_array)
    model = matai.learner("one_r").fit(data.take(np.arange(190)))
    assert model.feature_index == 1
    np.testing.assert_array_equal(model.thresholds, [0.5])
    np.testing.assert_array_equal(model.counts, [[180, 0], [0, 10], [0, 0]])
