"""The base class of fitted models.

A model predicts. Explaining, drawing, exporting and saving are implemented in packages that
import this one, so the methods that delegate to them use local imports.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from matai.base.arrays import Array, Floats, argmax_with_tolerance, get_cached_ones
from matai.base.errors import MataiError, quote_text
from matai.base.files import FilePath
from matai.columns.schema import Schema
from matai.components.component import Spec
from matai.components.metadata import copy_with, get_metadata, without_training_context
from matai.components.record import Record, get_field_values
from matai.data.alignment import align_to_schema
from matai.data.dataset import Dataset

if TYPE_CHECKING:
    import pandas as pd

    from matai.export.query import Query
    from matai.inspection.explanation import Explanation
    from matai.plotting.charts import Chart
    from matai.plotting.diagram import TreeDiagram

type Rows = Dataset | pd.DataFrame | FilePath

PROBABILITY_TOLERANCE = 1e-6


class Model(Record):
    """A fitted model. Subclasses annotate their fields and implement `infer`.

    A `rows` argument is a `Dataset`, a DataFrame or a file's path. A `data` argument is a `Dataset`
    that has the training columns and categories, and no target.
    """

    # True if `describe` prints a list of rules, and so also serves as the format "rules".
    prints_rules: ClassVar[bool] = False

    def infer(self, data: Dataset) -> Floats:
        """Return class probabilities `(rows, classes)` for `data`, or one number for each row."""
        raise NotImplementedError(f"{type(self).__name__} needs an `infer(self, data)` method.")

    def decide(self, scores: Floats) -> Array:
        """Return each row's class index or numeric prediction from `scores`, by default argmax."""
        return argmax_with_tolerance(scores) if self.classes else scores[:, 0]

    def describe(self) -> str:
        """Return the model as text."""
        from matai.inspection.rendering import describe_model

        return describe_model(self)

    def size(self) -> int | None:
        """Return the number of nodes, rules or coefficients, or None if that has no meaning."""
        return None

    def details(self) -> dict[str, Any]:
        """Return the choices made in fitting as JSON values, which experiments store and report."""
        return {}

    def members(self) -> Sequence[Model]:
        """Return the models that an ensemble or a wrapper holds."""
        return ()

    def training_importances(self) -> dict[str, float]:
        """Return importances by feature as measured on the training rows, such as by impurity."""
        return {}

    def raw_scores(self, rows: Rows) -> Floats:
        """Return the scores of `rows` before any link function, to which explanations sum.

        A single column for two classes favours the second class.
        """
        return self.scores(rows)

    def iter_staged_scores(self, data: Dataset) -> Iterator[Floats]:
        """Yield the scores of `data` after each round. An ensemble implements this."""
        return iter(())

    def errors_by_round(self) -> Floats:
        """Return an ensemble's training or out-of-bag error after each round."""
        return np.empty(0)

    @property
    def out_of_bag_error(self) -> float | None:
        """A bagged ensemble's out-of-bag error rate or RMSE. None for other models."""
        return None

    def contributions(self, data: Dataset, columns: Array) -> Floats:
        """Return Shapley values `[row, feature]` for `data`, with the baseline as a last column.

        `columns` has, for each row, the column of `raw_scores` to explain.
        """
        raise MataiError(f"{self.spec['use']} models have no per-feature contributions.")

    def build_explanations(self, data: Dataset) -> list[Explanation]:
        """Return an explanation for each row of `data`. Implement this to support `explain`."""
        raise MataiError(f"{self.spec['use']} models cannot explain their predictions.")

    def charts(self) -> Sequence[Chart]:
        """Return plots that show the whole model, such as an additive model's terms."""
        return ()

    def to_diagram(self) -> TreeDiagram | None:
        """Return the model as a tree to draw, or None if it is not a single tree."""
        return None

    def with_decision_rule(self, decide: Callable[[Floats], Array]) -> Self:
        """Return a copy for printing, which uses an enclosing wrapper's `decide`."""
        return copy_with(self, decide=decide)

    def sql_scores(self, query: Query, cells: list[str]) -> list[str]:
        """Return `infer` as one expression for each score, of the features' values `cells`.

        Both exports are printed from these. Any SQL exports as SQL, and the subset that
        `matai.export.query` lists also exports as Python.
        """
        raise MataiError(
            f"{self.spec['use']} models do not export as SQL or Python. Single trees, rule lists, "
            "and linear and additive models do."
        )

    def to_sql(self) -> str:
        """Return one SELECT from a table named `data`, which predicts as the model does."""
        from matai.export.models import build_scoring_program
        from matai.export.sql import format_sql

        return format_sql(build_scoring_program(self))

    def to_python(self) -> str:
        """Return the source of a standalone function that predicts as the model does."""
        from matai.export.models import build_scoring_program
        from matai.export.python import format_python

        return format_python(build_scoring_program(self))

    def bind(self, schema: Schema, spec: Spec) -> Self:
        """Return a copy that is tied to the training `schema` and the learner's `spec`.

        `Learner.fit` calls this on what `train` returns.
        """
        if is_bound(self):
            raise MataiError("The model is already bound to a schema, and cannot be bound again.")
        return copy_with(self, _binding=(schema, spec))

    def _get_binding(self) -> tuple[Schema, Spec]:
        if not is_bound(self):
            raise MataiError(
                f"This {type(self).__name__} is not bound to a schema. Return it from `train`, or "
                "create it with a learner's `fit`."
            )
        binding: tuple[Schema, Spec] = vars(self)["_binding"]
        return binding

    @property
    def schema(self) -> Schema:
        """The features and the target of the training rows."""
        return self._get_binding()[0]

    @property
    def spec(self) -> Spec:
        """The learner's name, under `use`, and its parameters."""
        return self._get_binding()[1]

    @property
    def classes(self) -> tuple[str, ...]:
        """The class labels, in the order of the columns of `predict_proba`."""
        return self.schema.classes

    def prepare_input(self, rows: Rows) -> Dataset:
        """Return `rows` with the training columns and categories, and without a target."""
        if isinstance(rows, str | os.PathLike):
            from matai.io.reading import read_rows

            rows = read_rows(rows, self.schema)
        if not isinstance(rows, Dataset):
            from matai.columns.frames import as_pandas, select_model_columns

            table = select_model_columns(as_pandas(rows), self.schema, "the DataFrame")
            rows = Dataset.from_features(table, self.schema.target, "the DataFrame")
        data = align_to_schema(rows, self.schema)
        imputer = get_metadata(self).imputer
        return imputer.apply(data) if imputer else data

    def scores(self, rows: Rows) -> Floats:
        """Return class probabilities for `rows` or, for regression, one column of numbers."""
        data = self.prepare_input(rows)
        if not len(data):
            return np.empty((0, self.schema.output_count))
        return validate_scores(self, self.infer(data), len(data))

    def compute_decisions(self, scores: Floats) -> Array:
        """Return `decide(scores)`, after checking its shape and range."""
        if type(self).decide is Model.decide:
            return self.decide(scores)
        decisions = np.asarray(self.decide(scores))
        is_valid = decisions.shape == (len(scores),)
        if is_valid and self.classes:
            is_valid = decisions.dtype.kind in "biu" and bool(
                ((decisions >= 0) & (decisions < len(self.classes))).all()
            )
        if not is_valid:
            raise MataiError(
                f"{self.spec['use']}'s `decide` must return, for each row, an index into "
                "`classes` or a number."
            )
        return decisions.astype(np.int32 if self.classes else np.float64, copy=False)

    def predict_codes(self, rows: Rows) -> Array:
        """Return the predicted class of each of `rows` as an index into `classes`, or a number."""
        return self.compute_decisions(self.scores(rows))

    def predict(self, rows: Rows) -> Array:
        """Return the predicted class label, or the predicted value, of each of `rows`."""
        decisions = self.predict_codes(rows)
        return np.array(self.classes, object)[decisions] if self.classes else decisions

    def predict_proba(self, rows: Rows) -> Floats:
        """Return class probabilities for `rows`, with a column for each of `classes`."""
        if not self.classes:
            raise MataiError(
                f"The target {quote_text(self.schema.target.name)} is a number, which has no class "
                "probabilities. Use `predict`."
            )
        return self.scores(rows)

    def staged_scores(self, rows: Rows) -> Iterator[Floats]:
        """Return an iterator over the scores of `rows` after each round of an ensemble."""
        return self.iter_staged_scores(self.prepare_input(rows))

    def importances(self) -> dict[str, float]:
        """Return permutation importances by feature, largest first, scaled to sum to 1.

        The first call refits the learner on up to three inner folds. A model without its training
        rows returns the importances that were saved with it, or else `training_importances()`.
        """
        from matai.inspection.held_out import measure_importances

        return measure_importances(self) or self.training_importances()

    def explain(self, rows: Rows) -> list[Explanation]:
        """Return, for each of `rows`, the contributions that sum to its score."""
        from matai.inspection.baseline import explain_rows

        return explain_rows(self, rows)

    def draw(
        self,
        format: str = "svg",  # noqa: A002
        depth: int | None = None,
        explanation: Explanation | None = None,
    ) -> str:
        """Return the model in `format`: text, rules, dot, svg, html, sheet, points, python or sql.

        `depth` limits the levels of a tree, and `explanation` highlights one row's path.
        """
        from matai.inspection.rendering import render_model

        return render_model(self, format, depth, explanation)

    def write_picture(
        self, path: FilePath, depth: int | None = None, explanation: Explanation | None = None
    ) -> None:
        """Write the tree or the plots to `path`, a .png or .pdf file. See `draw` for the rest."""
        from matai.inspection.rendering import write_model_image

        write_model_image(self, Path(path), depth, explanation)

    def save(self, path: FilePath) -> None:
        """Write the model to `path`, with any importances and plots computed so far."""
        from matai.persistence.saving import save_model

        save_model(self, path)

    def __copy__(self) -> Self:
        return copy_with(self)

    def __getstate__(self) -> dict[str, Any]:
        from matai.inspection.baseline import compute_mean_scores

        # A copy has no training rows, so compute and cache the explanations' baseline first.
        compute_mean_scores(self)
        state = get_field_values(self) | {"_metadata": get_metadata(without_training_context(self))}
        if is_bound(self):
            state["_binding"] = self._get_binding()
        return state

    def __str__(self) -> str:
        return self.describe()

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def _repr_html_(self) -> str:
        from matai.inspection.rendering import render_html_fragment

        return render_html_fragment(self)


def is_bound(model: Model) -> bool:
    """Return whether `model` has a schema yet."""
    return "_binding" in vars(model)


def has_decision_rule(model: Model) -> bool:
    """Return whether the `decide` of `model` may differ from choosing the most probable class."""
    return "decide" in vars(model) or type(model).decide is not Model.decide


def get_positive_index(model: Model) -> int | None:
    """Return the index in `model.classes` of the training rows' positive class, if recorded."""
    positive_class = get_metadata(model).positive_class
    return (
        None if positive_class is None else model.schema.target.category_codes.get(positive_class)
    )


def get_raw_score_sign(model: Model) -> int:
    """Return the factor that makes a single raw score for two classes favour the positive one."""
    return -1 if len(model.classes) == 2 and get_positive_index(model) == 0 else 1


def format_predictions(model: Model, scores: Floats) -> list[str]:
    """Return the prediction of `model` for each row of `scores`, as text."""
    decisions = model.compute_decisions(scores).tolist()
    if model.classes:
        return [model.classes[index] for index in decisions]
    return [f"{value:.6g}" for value in decisions]


def align_scores(classes: Sequence[str], scores: Floats, source_classes: Sequence[str]) -> Floats:
    """Return `scores`, whose columns follow `source_classes`, with columns for `classes`."""
    if classes == source_classes:
        return scores
    indices = {label: index for index, label in enumerate(source_classes)}
    # Index -1 selects an appended column of zeros, for a class that is not in `source_classes`.
    return np.pad(scores, ((0, 0), (0, 1)))[:, [indices.get(label, -1) for label in classes]]


def remap_class_codes(classes: Sequence[str], codes: Array, source_classes: Sequence[str]) -> Array:
    """Return `codes`, which index `source_classes`, as indices into `classes`."""
    if classes == source_classes:
        return codes
    indices = {label: index for index, label in enumerate(classes)}
    return np.array([indices[label] for label in source_classes], np.int32)[codes]


def normalize_importances(names: Sequence[str], values: Floats) -> dict[str, float]:
    """Return `values` by feature name, clipped at 0, scaled to sum to 1 and largest first."""
    fractions = np.maximum(values, 0) / (np.maximum(values, 0).sum() or 1)
    return {
        names[index]: float(fractions[index]) for index in np.argsort(-fractions, kind="stable")
    }


def validate_scores(model: Model, scores: Floats, row_count: int) -> Floats:
    """Return the output of `model.infer` as a float matrix. Raise MataiError if invalid."""
    schema, spec = model._get_binding()
    return validate_score_matrix(scores, schema, row_count, spec["use"])


def validate_score_matrix(scores: Floats, schema: Schema, row_count: int, name: str) -> Floats:
    """Return `scores` as a matrix of `row_count` rows for `schema`. Errors blame learner `name`."""
    scores = np.asarray(scores, np.float64)
    if not schema.classes and scores.ndim == 1:
        scores = scores[:, None]
    shape = row_count, schema.output_count
    if scores.shape != shape:
        raise MataiError(
            f"{name}'s `infer` returned shape {scores.shape}, not {shape}. "
            "Return a row for each row, with a column for every declared class."
        )
    if np.count_nonzero(np.isfinite(scores)) < scores.size:
        raise MataiError(
            f"{name} predicted NaN or infinity. If the rows have missing or infinite "
            "values, impute them or use a learner that supports them."
        )
    if schema.classes and (
        np.count_nonzero(scores < 0)
        or np.count_nonzero(abs(scores @ get_cached_ones(shape[1]) - 1) > PROBABILITY_TOLERANCE)
    ):
        raise MataiError(
            f"{name}'s probabilities are negative or do not sum to 1. "
            "Divide each row by its sum in `infer`."
        )
    return scores
