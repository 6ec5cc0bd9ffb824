from typing import ClassVar

import numpy as np
import pytest

import matai
from support import CLASSIFIERS, SMALL_LEARNER_PARAMETERS, load_example, make_small_learner


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("source", ["labor", "glass"])
def test_model_is_independent_of_held_out_rows(name, source):
    learner = make_small_learner(name)
    if learner.find_unsupported_reason(load_example(source)):
        source = "ionosphere"
    frame = load_example(source).to_pandas()
    is_held_out = np.arange(len(frame)) % 3 == 0
    generator = np.random.default_rng(0)
    perturbed_frame = frame.copy()
    for column, values in frame.items():
        if values.dtype == float:
            replacement = generator.normal(values.mean(), 9, is_held_out.sum())
        else:
            replacement = values.dropna().iloc[0]
        perturbed_frame.loc[is_held_out, column] = replacement
    expected = learner.fit(matai.Dataset.from_pandas(frame).take(~is_held_out))
    actual = learner.fit(matai.Dataset.from_pandas(perturbed_frame).take(~is_held_out))
    assert str(actual) == str(expected)
    np.testing.assert_array_equal(actual.scores(perturbed_frame), expected.scores(perturbed_frame))


def test_shuffled_labels_score_at_chance():
    frame = load_example("credit-g").to_pandas()
    frame["class"] = np.random.default_rng(0).permutation(1000) % 2
    learners = [{"use": name, **SMALL_LEARNER_PARAMETERS.get(name, {})} for name in CLASSIFIERS]
    results = matai.compare(matai.Dataset.from_pandas(frame), learners, splitter="cv repeats=1")
    assert (results.summary()["mean"] - 0.5).abs().max() < 0.05


@pytest.mark.parametrize(
    "wrapper", [{"use": "tune", "grid": {"criterion": ["gini", "error"]}}, {"use": "calibrate"}]
)
def test_wrappers_never_fit_base_to_outer_test_rows(wrapper):
    class RecordingStump(type(matai.learner("stump"))):
        training_tags: ClassVar = []

        def train(self, data, seed):
            self.training_tags.append(set(data.column("tag")))
            return super().train(data, seed)

    frame = (
        load_example("iris").to_pandas().assign(tag=np.arange(150) + 0.5, part=np.arange(150) % 3)
    )
    data = matai.Dataset.from_pandas(frame, "class")
    matai.compare(
        data, [{**wrapper, "base": RecordingStump}], splitter="fold_column column=part", jobs=1
    )
    fits_per_fold = len(RecordingStump.training_tags) // 3
    assert fits_per_fold > 5
    for fit_index, tags in enumerate(RecordingStump.training_tags):
        assert fit_index // fits_per_fold not in {int(tag) % 3 for tag in tags}
