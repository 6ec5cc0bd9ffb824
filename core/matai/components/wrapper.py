"""The base class of models that hold another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import MataiError, format_names, quote_text
from matai.columns.categories import encode_categories
from matai.columns.schema import Attribute, Schema
from matai.components.component import Spec
from matai.components.metadata import copy_with
from matai.components.model import Model, Rows, align_scores, format_predictions, remap_class_codes
from matai.components.record import require
from matai.data.alignment import mark_transformed
from matai.data.dataset import Dataset

if TYPE_CHECKING:
    from matai.export.query import Query
    from matai.inspection.explanation import Explanation
    from matai.plotting.charts import Chart
    from matai.plotting.diagram import TreeDiagram


class Wrapper(Model):
    """A model that delegates to `base`. Subclasses override `transform`, `adjust` or `decide`."""

    stored_name = "Wrapper"

    base: Model

    def transform(self, data: Dataset) -> Dataset:
        """Return `data` changed as the training rows were before `base` was fitted to them."""
        return data

    def adjust(self, scores: Floats) -> Floats:
        """Return the wrapper's scores, from the `scores` of `base`."""
        return scores

    def _is_overridden(self, *methods: str) -> bool:
        return any(getattr(type(self), name) is not getattr(Wrapper, name) for name in methods)

    def preserves_scores(self) -> bool:
        """Return whether its scores are those of `base`."""
        return not self._is_overridden("infer", "adjust")

    def _transform_for_base(self, data: Dataset) -> Dataset:
        rows = self.transform(data)
        if not isinstance(rows, Dataset) or len(rows) != len(data):
            raise MataiError(
                f"{type(self).__name__}.transform must return a Dataset of the same rows."
            )
        return rows if rows is data else mark_transformed(rows)

    def _adjust_base_scores(self, scores: Floats) -> Floats:
        return self.adjust(align_scores(self.classes, scores, self.base.classes))

    def infer(self, data: Dataset) -> Floats:
        return self._adjust_base_scores(self.base.scores(self._transform_for_base(data)))

    def decide(self, scores: Floats) -> Array:
        # A threshold that suits the base's scores need not suit adjusted ones.
        if not self.preserves_scores():
            return super().decide(scores)
        base_scores = align_scores(self.base.classes, scores, self.classes)
        return remap_class_codes(self.classes, self.base.decide(base_scores), self.base.classes)

    def with_decision_rule(self, decide: Callable[[Floats], Array]) -> Self:
        return copy_with(self, decide=decide, base=self._relabel_base(decide))

    def get_printed_base(self) -> Model:
        """Return `base`, with this model's decisions as the classes that it prints."""
        has_same_decisions = self.preserves_scores() and not self._is_overridden("decide")
        if has_same_decisions or "decide" in vars(self):
            return self.base
        return self._relabel_base(self.decide)

    def is_printable_as_base(self) -> bool:
        """Return whether `base` can be printed with this model's predictions as its outcomes."""
        if not self.classes:
            return self.preserves_scores() and not self._is_overridden("decide")
        return not self._is_overridden("infer") and set(self.classes) == set(self.base.classes)

    def _relabel_base(self, decide: Callable[[Floats], Array]) -> Model:
        """Pass `decide` to `base`, unless its scores or classes cannot express the decision."""
        if not (self.classes and self.is_printable_as_base()):
            return self.base

        def decide_from_base_scores(scores: Floats) -> Array:
            decisions = np.asarray(decide(self._adjust_base_scores(scores)), np.intp)
            return remap_class_codes(self.base.classes, decisions, self.classes)

        return self.base.with_decision_rule(decide_from_base_scores)

    def iter_staged_scores(self, data: Dataset) -> Iterator[Floats]:
        if self._is_overridden("infer"):
            return iter(())
        return map(
            self._adjust_base_scores, self.base.staged_scores(self._transform_for_base(data))
        )

    def build_explanations(self, data: Dataset) -> list[Explanation]:
        base = self.get_printed_base()
        explanations = base.build_explanations(base.prepare_input(self._transform_for_base(data)))
        suffix = "" if self.preserves_scores() else f", before {self.spec['use']}"
        predictions = format_predictions(self, self.scores(data))
        return [
            replace(explanation, prediction=prediction, measure=explanation.measure + suffix)
            for explanation, prediction in zip(explanations, predictions, strict=True)
        ]

    def list_caveats(self) -> tuple[str, ...]:
        """Return a sentence for each step of the wrapper that a drawing of `base` omits."""
        name = self.spec["use"]
        caveats = []
        if self._is_overridden("transform"):
            caveats.append(f"Its attributes are as {name} computes them.")
        if self._is_overridden("infer", "decide") or (
            self._is_overridden("adjust") and not self.classes
        ):
            caveats.append(f"{name} then changes its predictions.")
        elif self._is_overridden("adjust"):
            caveats.append(f"{name} then changes its probabilities.")
        return tuple(caveats)

    def to_diagram(self) -> TreeDiagram | None:
        diagram = self.get_printed_base().to_diagram()
        return diagram and replace(
            diagram,
            notes=(*diagram.notes, *self.list_caveats()),
            caveats=(*diagram.caveats, *self.list_caveats()),
            threshold=None if self._is_overridden("infer") else diagram.threshold,
        )

    def describe(self) -> str:
        return "\n".join([self.get_printed_base().describe(), *self.list_caveats()])

    def transform_sql(self, query: Query, cells: dict[str, str]) -> dict[str, str]:
        """Return `transform` as expressions in `query`, of the values `cells` by feature name."""
        if self._is_overridden("transform"):
            raise MataiError(
                f"{self.spec['use']} models override `transform`, which exported code would leave "
                "out. Predict with the saved model instead."
            )
        return self._recode_categories(query, cells)

    def _recode_categories(self, query: Query, values: dict[str, str]) -> dict[str, str]:
        """Return `values` with the category codes of `base`."""
        labels = {feature.name: feature.labels for feature in self.schema.features}
        recoded = dict(values)
        for feature in self.base.schema.features:
            if feature.labels != labels[feature.name]:
                codes = encode_categories(labels[feature.name], feature)
                entries = ["NULL" if np.isnan(code) else code for code in codes]
                recoded[feature.name] = query.define(
                    query.build_lookup(values[feature.name], entries)
                )
        return recoded

    def sql_scores(self, query: Query, cells: list[str]) -> list[str]:
        if not self.preserves_scores():
            return super().sql_scores(query, cells)
        values = self.transform_sql(query, dict(zip(self.schema.names, cells, strict=True)))
        scores = query.define_scores(self.base, values)
        if not self.classes:
            return scores
        scores_by_class = dict(zip(self.base.classes, scores, strict=True))
        return [scores_by_class.get(label, query.format_number(0)) for label in self.classes]

    def build_sql_decision(self, query: Query, scores: list[str]) -> str | None:
        """Return an overridden `decide` as an expression of `scores`, or None to refuse export."""
        return None

    def contributions(self, data: Dataset, columns: Array) -> Floats:
        rows = self._transform_for_base(data)
        if self.base.schema.names != self.schema.names and rows is not data:
            return super().contributions(data, columns)
        base_contributions = self.base.contributions(self.base.prepare_input(rows), columns)
        indices = {name: index for index, name in enumerate(self.schema.names)}
        contributions = np.zeros((len(data), len(indices) + 1))
        contributions[:, [*(indices[name] for name in self.base.schema.names), -1]] = (
            base_contributions
        )
        return contributions

    def charts(self) -> Sequence[Chart]:
        return self.base.charts()

    def size(self) -> int | None:
        return self.base.size()

    def training_importances(self) -> dict[str, float]:
        return self.base.importances()

    def members(self) -> Sequence[Model]:
        return self.base.members() or [self.base]

    def details(self) -> dict[str, Any]:
        return self.base.details()

    def raw_scores(self, rows: Rows) -> Floats:
        return self.base.raw_scores(self._transform_for_base(self.prepare_input(rows)))

    def errors_by_round(self) -> Floats:
        return self.base.errors_by_round()

    @property
    def out_of_bag_error(self) -> float | None:
        return self.base.out_of_bag_error

    def check(self, schema: Schema) -> None:
        require(isinstance(self.base, Model), "the wrapped model is missing")


def list_wrappers(model: Model) -> list[Wrapper]:
    """Return `model` if it is a wrapper, and the wrappers nested in it, outermost first."""
    wrappers = []
    while isinstance(model, Wrapper):
        wrappers.append(model)
        model = model.base
    return wrappers


def get_innermost_model(model: Model) -> Model:
    """Return the model inside all the wrappers of `model`."""
    wrappers = list_wrappers(model)
    return wrappers[-1].base if wrappers else model


def find_computed_features(model: Model, inputs: Iterable[Attribute]) -> list[str]:
    """Return the names of the features of `model` that `inputs` lack or have in an older form."""
    versions = {attribute.name: attribute.version for attribute in inputs}
    return [
        feature.name
        for feature in model.schema.features
        if versions.get(feature.name, -1) < feature.version
    ]


def adapt_bound_model(model: Model, data: Dataset, spec: Spec) -> Model:
    """Return another learner's `model`, which the learner `spec` returned for the rows `data`.

    It keeps its own columns, so new rows must supply them.
    """
    if computed_names := find_computed_features(model, data.attributes):
        raise MataiError(
            f"{spec['use']} returned a model of columns that it computed "
            f"({format_names(computed_names, 3)}), which new rows lack. Return a matai.Wrapper "
            "whose `transform` computes them."
        )
    target = model.schema.target
    has_same_target = (
        target.version <= data.target.version
        and target.has_labels == bool(data.classes)
        and set(model.classes) <= set(data.classes)
    )
    if not has_same_target:
        raise MataiError(
            f"{spec['use']} returned a model of another target than "
            f"{quote_text(data.target.name)}. Return a model of your own, whose `infer` turns its "
            "scores into the target's."
        )
    if model.classes == data.classes:
        return model
    return Wrapper(base=model).bind(Schema(model.schema.features, data.target), spec)
