"""An alternating tree's nodes, and their scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

import matai
from matai import Floats, Schema, require
from matai.helpers.arrays import Array, Ints
from matai.helpers.linear import apply_link
from matai.helpers.models import Rows, normalize_importances, require_array


def compute_node_scores(
    roots: Floats, round_tests: Ints, increments: Floats, test_count: int
) -> Floats:
    """Return the scores `[tree, node, score]` of trees with at most `test_count` tests.

    The arrays are the fields of `AlternatingNodes`, with a first axis for the tree.
    """
    tree_count, score_count = roots.shape
    pairs = np.zeros((tree_count, test_count, 2, score_count))
    np.add.at(pairs, (np.arange(tree_count)[:, None], round_tests), increments)
    return np.concatenate([roots[:, None], pairs.reshape(tree_count, -1, score_count)], axis=1)


def compute_reached_nodes(
    values: Floats, operands: Floats, is_nominal: Array, parents: Sequence[Any]
) -> Array:
    """Return the `[node, row]` mask of the nodes that rows with `values[test, row]` reach.

    `operands` and `is_nominal` broadcast to `values`. `parents` has, for each test, the index into
    the mask that selects each row's element for the parent node.
    """
    reached = np.ones((2 * len(parents) + 1, values.shape[1]), bool)
    reached[1::2] = np.where(is_nominal, values == operands, values < operands)
    reached[2::2] = ~reached[1::2] & ~np.isnan(values)
    for test, parent in enumerate(parents):
        if parent:
            reached[2 * test + 1 : 2 * test + 3] &= reached[parent]
    return reached


def sum_reached_scores(reached: Array, node_scores: Floats) -> Floats:
    """Return the `[row, score]` sums of `node_scores` over the `[node, row]` mask `reached`."""
    totals: Floats = np.einsum("nr,ns->rs", np.ascontiguousarray(reached), node_scores)
    return totals


class AlternatingNodes(matai.Model):
    """Prediction node 0 is the root. Test t is below node `parent[t]`, with nodes 2t+1 and 2t+2.

    A row takes the first if its value is below `operand[t]` or, for a categorical feature, equals
    it. Round r adds `increments[r]` to the two nodes of test `round_tests[r]`. A node holds a score
    for each class, or a single one that favours the second of two.
    """

    stored_name = "AlternatingNodes"
    stored_field_names: ClassVar = {"feature": "attribute", "round_tests": "tested"}

    root: Floats
    parent: Ints
    feature: Ints
    operand: Floats
    round_tests: Ints
    increments: Floats
    # By prediction node: the weight of the training rows that reach it.
    weight: Floats

    @cached_property
    def node_scores(self) -> Floats:
        """The scores `[node, score]`, summed over all rounds."""
        scores: Floats = compute_node_scores(
            self.root[None], self.round_tests[None], self.increments[None], len(self.parent)
        )[0]
        return scores

    def compute_reached_mask(self, data: matai.Dataset) -> Array:
        """Return whether each row of `data` reaches each node, as `[node, row]`.

        A missing value skips its test and the subtree below.
        """
        columns = [data.column(data.features[index].name) for index in self.feature.tolist()]
        return compute_reached_nodes(
            np.reshape(columns, (-1, len(data))),
            self.operand[:, None],
            self.schema.nominal_mask[self.feature, None],
            self.parent.tolist(),
        )

    def raw_scores(self, rows: Rows) -> Floats:
        """Return the sum of the prediction nodes that each of `rows` reaches."""
        reached = self.compute_reached_mask(self.prepare_input(rows))
        return sum_reached_scores(reached, self.node_scores)

    def infer(self, data: matai.Dataset) -> Floats:
        return apply_link(self.raw_scores(data), self.schema)

    def iter_staged_scores(self, data: matai.Dataset) -> Iterator[Floats]:
        reached = self.compute_reached_mask(data)
        totals = np.tile(self.root, (len(data), 1))
        for test, increments in zip(self.round_tests, self.increments, strict=True):
            totals += np.einsum("nr,ns->rs", reached[2 * test + 1 : 2 * test + 3], increments)
            yield apply_link(totals, self.schema)

    def truncate_rounds(self, round_count: int) -> tuple[Self, float]:
        """Return the tree after `round_count` rounds, and their fraction of the fitting time."""
        round_tests = self.round_tests[:round_count]
        test_count = int(round_tests.max(initial=-1)) + 1
        truncated = replace(
            self,
            parent=self.parent[:test_count],
            feature=self.feature[:test_count],
            operand=self.operand[:test_count],
            round_tests=round_tests,
            increments=self.increments[:round_count],
            weight=self.weight[: 2 * test_count + 1],
        )
        # Each round searches more nodes than the previous one, so the time is quadratic.
        return truncated, (len(round_tests) / max(len(self.round_tests), 1)) ** 2

    def size(self) -> int:
        return 3 * len(self.parent) + 1

    def details(self) -> dict[str, Any]:
        return (
            {"iterations": len(self.round_tests)} if self.spec.get("iterations") == "auto" else {}
        )

    def training_importances(self) -> dict[str, float]:
        node_effects = self.weight * np.abs(self.node_scores).sum(axis=1)
        test_effects = node_effects[1:].reshape(-1, 2).sum(axis=1)
        importances = np.bincount(self.feature, test_effects, len(self.schema.features))
        return normalize_importances(self.schema.names, importances.astype(np.float64))

    def check(self, schema: Schema) -> None:
        test_count = len(self.parent)
        round_count = len(self.round_tests)
        score_count = len(self.root)
        require_array(self.root, np.float64, (score_count,), "root")
        require_array(self.parent, np.int32, (test_count,), "parent")
        require_array(self.feature, np.int32, (test_count,), "attribute")
        require_array(self.operand, np.float64, (test_count,), "operand")
        require_array(self.round_tests, np.int32, (round_count,), "tested")
        require_array(self.increments, np.float64, (round_count, 2, score_count), "increments")
        require_array(self.weight, np.float64, (2 * test_count + 1,), "weight")
        class_count = len(schema.classes)
        require(
            score_count == class_count or (score_count, class_count) == (1, 2),
            "the scores do not match the classes",
        )
        require(np.isfinite(self.increments).all(), "a score is not a number")
        has_earlier_parent = (self.parent >= 0) & (self.parent <= 2 * np.arange(test_count))
        require(has_earlier_parent.all(), "a test's parent is not an earlier node")
        has_test = (self.round_tests >= 0) & (self.round_tests < test_count)
        require(has_test.all(), "a round has no test")
        for feature_index, operand in zip(self.feature, self.operand, strict=True):
            require(0 <= feature_index < len(schema.features), "an attribute is out of range")
            feature = schema.features[feature_index]
            if feature.has_labels:
                require(0 <= operand < len(feature.labels), "a test's category is out of range")
            else:
                require(not np.isnan(operand), "a test's threshold is NaN")
