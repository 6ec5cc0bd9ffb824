"""A model that adds up its members' predictions or votes."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Array, Floats, one_hot
from matai.base.errors import MataiError
from matai.base.seeds import derive_seed
from matai.base.tables import format_text_table
from matai.base.text import escape_control_characters, format_count
from matai.columns.schema import Schema
from matai.components.component import Component, Spec
from matai.components.evaluator import compute_error
from matai.components.metadata import copy_with
from matai.components.model import Model, Rows, align_scores, normalize_importances
from matai.components.record import LazyArray, require, require_array
from matai.data.dataset import Dataset
from matai.ensembles.members import bind_member, normalize_member_weights
from matai.inspection.explanation import Explanation, build_explained_outputs, explain_by_feature
from matai.inspection.held_out import format_importance_table
from matai.trees.model import TreeModel
from matai.trees.structure import Trees

MAX_LISTED_ITEMS = 10


class ErrorSource(StrEnum):
    """The rows on which an ensemble's error by round is measured."""

    TRAINING = "training"
    OUT_OF_BAG = "out-of-bag"


def iter_member_seeds(members: Sequence[Component], seed: int) -> Iterator[int]:
    """Yield a seed for each of `members` from `seed` and its spec, not from its index."""
    spec_counts = Counter[str]()
    for member in members:
        spec = json.dumps(member.spec, sort_keys=True, default=repr)
        spec_counts[spec] += 1
        yield derive_seed(seed, spec, spec_counts[spec])


def sum_model_sizes(sizes: Sequence[int | None]) -> int | None:
    """Return the sum of `sizes`, or None if any is None."""
    return None if None in sizes else sum(filter(None, sizes))


def pack_members(models: Sequence[Model], schema: Schema | None = None) -> dict[str, Any]:
    """Return the fields of an `Ensemble` of `models`, each of which keeps its own columns.

    Trees whose columns are all in the ensemble's `schema` are packed, which predicts faster.
    """
    trees = [_remap_tree_features(schema, model) if schema else None for model in models]
    if all(trees) and len({model.spec["use"] for model in models}) == 1:
        return {
            "trees": Trees.concatenate([*filter(None, trees)]),
            "member_name": models[0].spec["use"],
        }
    return {"models": tuple(models)}


def _remap_tree_features(schema: Schema, model: Model) -> Trees | None:
    if type(model) is not TreeModel or model.schema.target != schema.target:
        return None
    if model.schema.features == schema.features:
        return model.tree
    indices = {feature: index for index, feature in enumerate(schema.features)}
    if not indices.keys() >= set(model.schema.features):
        return None
    # A leaf's attribute is -1, and stays so.
    feature_map = np.array([*map(indices.__getitem__, model.schema.features), -1], np.int32)
    return replace(model.tree, attribute=feature_map[model.tree.attribute])


def _has_unlinked_scores(model: Model, data: Dataset) -> bool:
    """Return whether the scores of `model` are the totals that its explanations add up to."""
    raw_scores = model.raw_scores(data)
    scores = model.scores(data)
    return raw_scores.shape == scores.shape and np.allclose(raw_scores, scores)


class Ensemble(Model):
    """A model that averages its members. Make one with `Ensemble.from_members`."""

    stored_name = "Ensemble"
    stored_field_names: ClassVar = {
        "member_weights": "scales",
        "uses_hard_voting": "votes",
        "round_errors": "errors",
        "error_source": "errors_on",
    }

    member_weights: Floats
    trees: Trees | None = None
    models: tuple[Model, ...] = ()
    member_name: str = "member"
    uses_hard_voting: bool = False
    round_errors: Floats | LazyArray | None = None
    # An `ErrorSource`, which a model file holds as its text.
    error_source: str = ErrorSource.TRAINING

    @classmethod
    def from_members(cls, models: Iterable[Model], weights: ArrayLike | None = None) -> Self:
        """Return an ensemble whose scores are the weighted mean of the scores of `models`.

        Each member is the result of a learner's `fit`, or a new model such as a `matai.Wrapper`
        that computes its own columns. `weights` has one non-negative number per member, and is
        normalized to sum to 1. By default the weights are equal.
        """
        members = tuple(models)
        ensemble = cls(models=members, member_weights=normalize_member_weights(members, weights))
        return copy_with(ensemble, _binds_members=True)

    def bind(self, schema: Schema, spec: Spec) -> Self:
        bound = super().bind(schema, spec)
        # The members of a loaded ensemble are already bound, and `check` validates them.
        if "_binds_members" not in vars(self):
            return bound
        members = tuple(bind_member(model, schema, spec) for model in self.models)
        return copy_with(bound, models=members)

    def get_initial_scores(self) -> Floats:
        """Return the raw scores before any member is added."""
        return np.zeros(self.schema.output_count)

    def apply_link(self, raw_scores: Floats, member_count: int) -> Floats:
        """Return scores from the `raw_scores` of the first `member_count` members."""
        scores: Floats = raw_scores / (self.member_weights[:member_count].sum() or 1)
        return scores

    def count_members_per_round(self) -> int:
        """Return how many members one round adds."""
        return 1

    def make_accumulator(self, data: Dataset) -> Callable[[Floats, range], Floats]:
        """Return a function that adds a range of members to raw scores for `data`, in place."""
        if self.trees is not None:
            from matai.trees.prediction import TreePredictor

            predictor = TreePredictor(self.trees, data)
            return lambda raw_scores, member_indices: predictor.accumulate_scores(
                raw_scores, self.member_weights, member_indices, self.uses_hard_voting
            )

        def add_members(raw_scores: Floats, member_indices: range) -> Floats:
            for index in member_indices:
                model = self.models[index]
                scores = model.scores(data)
                if self.uses_hard_voting:
                    scores = one_hot(model.compute_decisions(scores), scores.shape[1])
                scores = align_scores(self.classes, scores, model.classes)
                raw_scores += self.member_weights[index] * scores
            return raw_scores

        return add_members

    def _initialize_raw_scores(self, data: Dataset) -> Floats:
        return np.repeat(self.get_initial_scores()[None], len(data), axis=0)

    def raw_scores(self, rows: Rows) -> Floats:
        data = self.prepare_input(rows)
        return self.make_accumulator(data)(
            self._initialize_raw_scores(data), range(len(self.member_weights))
        )

    def infer(self, data: Dataset) -> Floats:
        return self.apply_link(self.raw_scores(data), len(self.member_weights))

    def iter_staged_scores(self, data: Dataset) -> Iterator[Floats]:
        add_members = self.make_accumulator(data)
        raw_scores = self._initialize_raw_scores(data)
        step = self.count_members_per_round()
        for start in range(0, len(self.member_weights), step):
            raw_scores = add_members(raw_scores, range(start, start + step))
            yield self.apply_link(raw_scores.copy(), start + step)

    def truncate_rounds(self, rounds: int) -> tuple[Self, float]:
        """Return the first `rounds` rounds and their fraction of the work, for `shared_work`."""
        count = rounds * self.count_members_per_round()
        trees = self.trees and self.trees.take_first(count)
        member_weights = self.member_weights[:count]
        truncated = replace(
            self,
            trees=trees,
            models=self.models[:count],
            member_weights=member_weights,
            round_errors=None,
        )
        return truncated, len(member_weights) / len(self.member_weights)

    def with_training_errors(self, data: Dataset) -> Self:
        """Return a copy whose `errors_by_round` are measured on `data`, on first use."""
        bound_model = replace(self).bind(data.schema, {"use": self.member_name})

        def compute_errors() -> Floats:
            return np.array(
                [
                    compute_error(bound_model.decide(scores), data)
                    for scores in bound_model.staged_scores(data)
                ]
            )

        return replace(self, round_errors=LazyArray(compute_errors))

    def errors_by_round(self) -> Floats:
        """Return the error after each round, on the rows that `error_source` names."""
        errors = (
            self.round_errors.compute()
            if isinstance(self.round_errors, LazyArray)
            else self.round_errors
        )
        return np.empty(0) if errors is None else errors

    @property
    def out_of_bag_error(self) -> float | None:
        """The error on each training row of the members that never saw it."""
        if self.error_source != ErrorSource.OUT_OF_BAG:
            return None
        return float(self.errors_by_round()[-1])

    def members(self) -> Sequence[Model]:
        if self.trees is None:
            return self.models
        return [
            TreeModel(tree=self.trees.extract_tree(index)).bind(
                self.get_member_schema(index), {"use": self.member_name}
            )
            for index in range(len(self.member_weights))
        ]

    def get_member_noun(self) -> str:
        """Return the word for one member in `describe`."""
        return "member" if self.trees is None else "tree"

    def get_member_schema(self, index: int) -> Schema:
        """Return the schema of the packed tree at `index`."""
        return self.schema

    def size(self) -> int | None:
        if self.trees is not None:
            return len(self.trees)
        return sum_model_sizes([model.size() for model in self.models])

    def training_importances(self) -> dict[str, float]:
        features = self.schema.features
        if self.trees is not None:
            return normalize_importances(
                self.schema.names,
                self.trees.compute_impurity_decrease(len(features), self.member_weights),
            )
        by_member = [model.importances() for model in self.models]
        # Members may have columns of their own.
        names = list(dict.fromkeys([*(feature.name for feature in features), *chain(*by_member)]))
        fractions = np.array(
            [[importances.get(name, 0.0) for name in names] for importances in by_member]
        )
        return (
            normalize_importances(names, self.member_weights @ fractions) if all(by_member) else {}
        )

    def select_explained_columns(self, scores: Floats) -> tuple[Array, list[str], list[str]]:
        """Return each row's raw score column to explain, its prediction and the column's name."""
        from matai.trees.explanation import select_explained_outputs

        columns, predictions, measures = select_explained_outputs(self, scores)
        if self.uses_hard_voting:
            measures = [f"weighted vote for {self.classes[column]}" for column in columns]
        return columns, predictions, measures

    def contributions(self, data: Dataset, columns: Array) -> Floats:
        initial_scores = self.get_initial_scores()
        if self.trees is None:
            contributions = self._sum_member_contributions(data, columns)
        else:
            from matai.trees.shapley import compute_shapley_values

            contributions = compute_shapley_values(
                self.trees,
                data,
                columns,
                self.member_weights,
                self.uses_hard_voting,
                len(initial_scores),
            )
        contributions[:, -1] += initial_scores[columns]
        if self.uses_hard_voting and (is_missing := np.isnan(data.X)).any():
            # A row that is spread over branches casts one vote. Its missing values share the rest.
            remainder = self.raw_scores(data)[np.arange(len(data)), columns] - contributions.sum(
                axis=1
            )
            contributions[:, :-1] += (
                is_missing * (remainder / np.maximum(is_missing.sum(axis=1), 1))[:, None]
            )
        return contributions

    def _sum_member_contributions(self, data: Dataset, columns: Array) -> Floats:
        indices = {name: index for index, name in enumerate(self.schema.names)}
        contributions = np.zeros((len(data), len(indices) + 1))
        for weight, model in zip(self.member_weights, self.models, strict=True):
            if (
                self.uses_hard_voting
                or model.classes != self.classes
                or not _has_unlinked_scores(model, data)
            ):
                raise MataiError(
                    "An ensemble explains itself only if it adds up trees' predictions, or other "
                    "sums by attribute. Try its members."
                )
            member_columns = [*map(indices.__getitem__, model.schema.names), -1]
            contributions[:, member_columns] += weight * model.contributions(
                model.prepare_input(data), columns
            )
        return contributions

    def build_explanations(self, data: Dataset) -> list[Explanation]:
        columns, predictions, measures = self.select_explained_columns(self.scores(data))
        outputs = build_explained_outputs(self, columns, measures, len(self.get_initial_scores()))
        return explain_by_feature(data, self.contributions(data, columns), predictions, outputs)

    def describe(self) -> str:
        count = format_count(len(self.member_weights), self.get_member_noun())
        parts = [
            escape_control_characters(f"{self.spec['use']} for {self.schema.target.name}: {count}")
        ]
        errors = self.errors_by_round()
        if len(errors):
            measure = "error" if self.classes else "RMSE"
            error_format = ".2%" if self.classes else ".4g"
            error_texts = [
                "n/a" if np.isnan(error) else f"{error:{error_format}}" for error in errors
            ]
            parts[0] += f", {self.error_source} {measure} {error_texts[-1]}"
            rounds = np.unique(np.geomspace(1, len(errors), MAX_LISTED_ITEMS).round().astype(int))
            rows = [[str(index), error_texts[index - 1]] for index in rounds]
            parts.append(
                format_text_table(["Round", f"{self.error_source.capitalize()} {measure}"], rows)
            )
        return "\n\n".join(
            [*parts, *format_importance_table(self), *self._describe_small_members()]
        )

    def _describe_small_members(self) -> Iterator[str]:
        if self.count_members_per_round() > 1 or (self.size() or 0) > 8 * len(self.member_weights):
            return
        members = self.members()
        for index, (weight, member) in enumerate(
            zip(self.member_weights[:MAX_LISTED_ITEMS], members, strict=False), 1
        ):
            text = member.describe()
            if isinstance(member, TreeModel):
                text = text.split("\n\n")[1]
            yield f"Member {index}, weight {weight:.3g}\n{text}"
        if len(members) > MAX_LISTED_ITEMS:
            yield f"{len(members) - MAX_LISTED_ITEMS:,} more members are not shown."

    def check(self, schema: Schema) -> None:
        has_trees = isinstance(self.trees, Trees)
        require(has_trees or self.trees is None, "the trees are missing")
        count = len(self.models) if self.trees is None else len(self.trees.roots)
        require_array(self.member_weights, np.float64, (count,), "member_weights")
        require(count and count % self.count_members_per_round() == 0, "members are missing")
        require(isinstance(self.uses_hard_voting, bool), "uses_hard_voting is not a boolean")
        require(all(isinstance(model, Model) for model in self.models), "a member is not a model")
        if self.round_errors is not None:
            rounds = count // self.count_members_per_round()
            require_array(self.round_errors, np.float64, (rounds,), "round_errors")
