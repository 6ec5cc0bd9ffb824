"""Building a whole model's scoring representation: its inputs, scores and decision."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from matai.base.errors import MataiError
from matai.components.model import Model
from matai.components.wrapper import Wrapper
from matai.export.query import Definition, Query, prune_definitions


class ScoringProgram(NamedTuple):
    """The input of the printers. `scores` and `decision` are names in `definitions`."""

    definitions: Mapping[str, Definition]
    classes: Sequence[str]
    scores: Sequence[str]
    # The index of the predicted class, or the predicted number.
    decision: str


def build_scoring_program(model: Model) -> ScoringProgram:
    """Return the definitions that predict as `model` does, or raise MataiError."""
    query = Query()
    values = {feature.name: query.define_input(feature) for feature in model.schema.features}
    scores = query.define_scores(model, values)
    decision = query.define(_build_decision(model, query, scores))
    definitions = prune_definitions(query.get_definitions(), [*scores, decision])
    return ScoringProgram(definitions, model.classes, scores, decision)


def _build_decision(model: Model, query: Query, scores: list[str]) -> str:
    if type(model).decide not in (Model.decide, Wrapper.decide):
        decision = model.build_sql_decision(query, scores) if isinstance(model, Wrapper) else None
        if decision is None:
            raise MataiError(
                f"{model.spec['use']} models override `decide`, which exported code would leave "
                "out. Predict with the saved model instead."
            )
        return decision
    if not (isinstance(model, Wrapper) and model.preserves_scores()):
        return query.define_argmax(scores) if model.classes else scores[0]
    base = model.base
    if base.classes == model.classes:
        return _build_decision(base, query, scores)
    indices = [model.classes.index(label) for label in base.classes]
    decision = _build_decision(base, query, [scores[index] for index in indices])
    return query.build_lookup(query.define(decision), indices)
