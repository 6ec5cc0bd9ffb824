"""A filter and a learner that detect leakage of validation rows into training.

Both track rows by their ids. The filter writes the ids that it was fitted on into the dataset's
name, which every view and every later filter keeps.
"""

from typing import Any

import numpy as np

from matai.base.arrays import Floats
from matai.components.capabilities import ANY_DATA
from matai.components.component import Spec, normalize_spec, param
from matai.components.filter import Filter
from matai.components.learner import Learner
from matai.components.model import Model
from matai.data.dataset import Dataset
from matai.data.lineage import get_row_ids
from matai.data.validation import InnerValidation
from matai.registry import get_default_registry
from matai.testing.combinations import find_learner_parameters
from matai.testing.samples import assert_true

_SEPARATOR = " fitted on "


def _get_filtered_ids(data: Dataset) -> set[int]:
    """Return the ids of the rows that a `ProbeFilter` before `data` was fitted on."""
    return {int(text) for ids in data.name.split(_SEPARATOR)[1:] for text in ids.split()}


def _get_ids(data: Dataset) -> set[int]:
    return set(get_row_ids(data).tolist())


def _assert_no_leakage(validation_ids: set[int], training: Dataset) -> None:
    assert_true(
        -1 not in validation_ids, "The validation rows include synthetic rows from a filter."
    )
    assert_true(
        validation_ids.isdisjoint(_get_ids(training)),
        "The validation rows overlap the training rows.",
    )
    assert_true(
        validation_ids.isdisjoint(_get_filtered_ids(training)),
        "The validation rows overlap the rows that the filters were fitted on.",
    )


class ProbeFilter(Filter):
    name = "probe"

    def resample(self, data: Dataset, seed: int) -> Dataset:
        ids = " ".join(map(str, sorted(_get_ids(data) - {-1})))
        return data._replace(name=f"{data.name}{_SEPARATOR}{ids}")


class ProbeModel(Model):
    training: Dataset
    allows_resubstitution: bool

    def infer(self, data: Dataset) -> Floats:
        ids = _get_ids(data)
        # Synthetic training rows have id -1, and are not among the rows that boosting scores.
        is_resubstitution = ids >= _get_ids(self.training) - {-1}
        if not (self.allows_resubstitution and is_resubstitution):
            _assert_no_leakage(ids, self.training)
        return np.tile(self.training.prior(), (len(data), 1))


class ProbeLearner(Learner):
    name = "probe"
    capabilities = ANY_DATA

    allows_resubstitution: bool = param(True, "It may score all its training rows, as in boosting.")

    def train(self, data: Dataset, seed: int) -> Model:
        validation = InnerValidation(data)
        # Behind a wrapper that computes columns, filters cannot be refitted.
        if not _get_filtered_ids(validation.rows):
            for training, held_out in validation.iter_folds(validation.assign_folds(2, seed)):
                _assert_no_leakage(_get_ids(held_out), training)
        return ProbeModel(training=data, allows_resubstitution=self.allows_resubstitution)


def insert_probes(learner: Any, allows_resubstitution: bool = True) -> Spec:
    """Return the spec `learner` with probes in its filter chains and as its innermost learners."""
    spec = _replace_learners("learner", normalize_spec(learner), allows_resubstitution)
    filters = [
        _replace_learners("filter", normalize_spec(item), allows_resubstitution)
        for item in spec.get("filters", [])
    ]
    if not find_learner_parameters(_find_class("learner", spec)):
        spec = {"use": ProbeLearner, "allows_resubstitution": allows_resubstitution}
    if not filters:
        return spec
    # Inner folds treat the output of a filter that is not refitted as the original data.
    start = 0
    for index, item in enumerate(filters):
        if not _find_class("filter", item).refit_in_inner_folds:
            start = index + 1
    return spec | {"filters": [*filters[:start], ProbeFilter, *filters[start:]]}


def _find_class(kind: str, spec: Spec) -> Any:
    use = spec["use"]
    return use if isinstance(use, type) else get_default_registry().find(kind, use).cls


def _replace_learners(kind: str, spec: Spec, allows_resubstitution: bool) -> Spec:
    """Return `spec` with probes in its first parameter that holds learners."""
    for name, is_list in find_learner_parameters(_find_class(kind, spec)).items():
        inner = spec.get(name, [ProbeLearner] if is_list else ProbeLearner)
        if is_list:
            return spec | {name: [insert_probes(item, allows_resubstitution) for item in inner]}
        return spec | {name: insert_probes(inner, allows_resubstitution)}
    return spec
