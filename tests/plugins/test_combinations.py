"""Learner x filters x wrapper x splitter x table, sampled from the registry.

MATAI_TEST_COMBINATIONS sets how many are sampled.
"""

import os

import pytest

import matai
from matai.base.user_warnings import suppress_warnings
from matai.data.lineage import with_row_ids
from matai.testing.combinations import sample_combination
from matai.testing.probes import ProbeFilter, ProbeLearner
from matai.testing.properties import PROPERTIES, Trial, run_property
from support import load_example

COMBINATION_COUNT = int(os.environ.get("MATAI_TEST_COMBINATIONS", "300"))
STRICT_PROBE = {"use": ProbeLearner, "allows_resubstitution": False}


# scikit-learn's scalers warn about a column whose values are all missing.
@pytest.mark.filterwarnings("ignore:All-NaN slice")
@pytest.mark.parametrize("seed", range(COMBINATION_COUNT))
def test_combination_is_rejected_or_has_every_property(seed):
    trial = Trial(sample_combination(seed))
    with suppress_warnings():
        for name in PROPERTIES:
            run_property(trial, name)


def test_samples_cover_every_bundled_component_and_are_rarely_rejected():
    combinations = [sample_combination(seed) for seed in range(300)]
    descriptions = " ".join(combination.describe() for combination in combinations)
    installed = matai.installed()
    names = [*installed["learner"], *installed["filter"], *installed["splitter"]]
    assert [name for name in names if name not in descriptions] == []
    with suppress_warnings():
        is_rejected = [Trial(combination).experiment is None for combination in combinations[:60]]
    assert sum(is_rejected) < 15


@pytest.mark.parametrize(
    "learner",
    [
        {"use": "threshold", "base": STRICT_PROBE},
        {"use": "calibrate", "base": STRICT_PROBE},
        {"use": "tune", "base": STRICT_PROBE, "grid": {}},
        {"use": "stacking", "members": [STRICT_PROBE]},
        {"use": "majority", "filters": [{"use": "forward_select", "base": STRICT_PROBE}]},
    ],
    ids=lambda spec: spec["use"],
)
def test_inner_validation_uses_held_out_rows(learner):
    filters = [ProbeFilter, "smote", *learner.get("filters", [])]
    data = with_row_ids(load_example("labor"))
    model = matai.learner(learner | {"filters": filters}).fit(data)
    assert model.classes == data.classes
