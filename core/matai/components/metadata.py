"""What a fitted model carries besides its own fields."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from matai.base.arrays import Floats
from matai.data.dataset import Dataset


class TrainingContext(NamedTuple):
    """What it takes to fit a model's learner again. It is never saved or pickled."""

    fit: Callable[[Dataset, int], Any]
    data: Dataset
    accepts_text: bool
    seed: int


@dataclass(frozen=True)
class ModelMetadata:
    positive_class: str | None = None
    # Empty for an ensemble's member.
    dataset_name: str = ""
    # A `Transform` for missing values in new rows, where the training rows had none.
    imputer: Any = None
    # Returns each training row's scores from the parts of the model that were not fitted on it.
    compute_out_of_fold_scores: Callable[[], Floats] | None = None
    # Only a model that a user fitted has this. Its members do not.
    training: TrainingContext | None = None
    # Results of `matai.inspection` by name, each computed on first use and saved with the model.
    inspection: dict[str, Any] = field(default_factory=dict)


_EMPTY_METADATA = ModelMetadata()


def get_metadata(model: object) -> ModelMetadata:
    """Return the metadata of `model`."""
    metadata: ModelMetadata = vars(model).get("_metadata", _EMPTY_METADATA)
    return metadata


def copy_with[Instance](instance: Instance, **attributes: object) -> Instance:
    """Return a shallow copy of a frozen `instance`, with `attributes` set on it."""
    result = object.__new__(type(instance))
    vars(result).update(vars(instance), **attributes)
    return result


def with_metadata[Instance](model: Instance, **changes: Any) -> Instance:
    """Return a copy of `model` with `changes` made to the fields of its `ModelMetadata`."""
    return copy_with(model, _metadata=copy_with(get_metadata(model), **changes))


def without_training_context[Instance](model: Instance) -> Instance:
    """Return a copy of `model` that holds no training rows, and so is never refitted."""
    metadata = replace(get_metadata(model), training=None, compute_out_of_fold_scores=None)
    return copy_with(model, _metadata=metadata)


def with_out_of_fold_scores[Instance](model: Instance, compute: Callable[[], Floats]) -> Instance:
    """Return a copy of `model` for which `get_out_of_fold_scores` calls `compute`."""
    return with_metadata(model, compute_out_of_fold_scores=compute)


def get_out_of_fold_scores(model: object) -> Floats | None:
    """Return each training row's scores from the parts of `model` that did not see it, if any."""
    compute = get_metadata(model).compute_out_of_fold_scores
    return compute() if compute else None
