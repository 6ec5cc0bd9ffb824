"""Validation of the members and weights from which a plugin builds an ensemble."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Floats
from matai.base.errors import MataiError, format_names
from matai.columns.schema import Schema
from matai.components.component import Spec
from matai.components.model import Model, is_bound
from matai.components.wrapper import find_computed_features


def normalize_member_weights(models: Sequence[Model], weights: ArrayLike | None) -> Floats:
    """Return `weights` scaled to sum to 1, or equal weights for `models` if it is None."""
    if not models:
        raise MataiError("`models` is empty. An ensemble needs at least one member.")
    for index, model in enumerate(models):
        if not isinstance(model, Model):
            raise MataiError(
                f"`models[{index}]` must be a matai.Model, not {type(model).__name__}. Pass the "
                "result of a learner's `fit`."
            )
    values = np.ones(len(models)) if weights is None else np.asarray(weights, np.float64)
    if values.shape != (len(models),):
        raise MataiError(
            f"`weights` must have shape ({len(models)},), one per member, not {values.shape}."
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise MataiError(f"`weights` must be finite, non-negative and not all zero, not {values}.")
    normalized: Floats = values / values.sum()
    return normalized


def bind_member(model: Model, schema: Schema, spec: Spec) -> Model:
    """Return `model` as a member of an ensemble with `schema` and `spec`.

    A new model is bound to these. A fitted one keeps its schema, whose features must all be inputs
    of the ensemble.
    """
    if not is_bound(model):
        return model.bind(schema, spec)
    if model.schema.features == schema.features:
        return model
    if computed_names := find_computed_features(model, schema.features):
        raise MataiError(
            f"A member of {spec['use']} was fitted on columns that are not features of the "
            f"ensemble ({format_names(computed_names, 3)}). Put it in a matai.Wrapper whose "
            "`transform` computes them."
        )
    return model
