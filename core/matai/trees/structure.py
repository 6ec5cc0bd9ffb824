"""Fitted trees as flat arrays."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from matai.base.arrays import Array, Floats, Ints, argmax_with_tolerance
from matai.base.errors import MataiError, ModelFileError
from matai.columns.schema import Schema
from matai.components.record import Record, require, require_array

NONE = -1
# The operators of a rule's condition, and the number of floats that encode a condition.
LESS_EQUAL, GREATER, EQUAL = range(3)
CONDITION_WIDTH = 4
INDEX_FIELDS = ("attribute", "route", "child", "branches", "missing", "label")
NODE_FIELDS = (*INDEX_FIELDS, "threshold", "weight", "value")


class Trees(Record):
    """One or more fitted trees as flat arrays with one element per node.

    Each tree is a contiguous range of nodes that starts at one of `roots`. A node's children are
    the `branches` nodes from index `child`, and come after it. A leaf has no children.

    `attribute` is the index of the split feature. A numeric split sends `x <= threshold` to branch
    0, and other values to branch 1. For a categorical split, `routes[route:]` holds `count`,
    `other`, and then `count` ascending category codes:

        other >= 0    listed categories take branch 0, and the rest take branch `other`
        other == -1   the nth listed category takes branch n, and the rest stop at this node

    A missing value takes branch `missing` or, if that is -1, every branch in proportion to
    `weight`, the nodes' training weight. `value` is a node's class fractions or its predicted
    number, and `label` is its most probable class.
    """

    stored_name = "Trees"

    attribute: Ints
    route: Ints
    child: Ints
    branches: Ints
    missing: Ints
    label: Ints
    threshold: Floats
    weight: Floats
    value: Floats
    routes: Ints
    roots: Ints

    def __len__(self) -> int:
        return len(self.attribute)

    @cached_property
    def max_node_count(self) -> int:
        """The node count of the largest tree."""
        return (
            len(self) if len(self.roots) == 1 else int(np.diff(self.roots, append=len(self)).max())
        )

    def list_edges(self) -> tuple[Array, Array]:
        """Return the indices of all non-root nodes, and the index of each one's parent."""
        parents = np.repeat(np.arange(len(self)), self.branches)
        edge_offsets = np.cumsum(self.branches) - self.branches
        return self.child[parents] + np.arange(len(parents)) - edge_offsets[parents], parents

    def compute_parents(self) -> Ints:
        """Return the index of each node's parent, or -1 for a root."""
        children, parents = self.list_edges()
        node_parents = np.full(len(self), NONE, np.int32)
        node_parents[children] = parents
        return node_parents

    @cached_property
    def depths(self) -> Ints:
        """The depth of each node, which is 0 for a root."""
        ancestors = np.append(self.compute_parents(), NONE)
        depths: Ints = (ancestors != NONE).astype(np.int32)
        while (ancestors != NONE).any():
            depths = depths + depths[ancestors]
            ancestors = ancestors[ancestors]
        return depths[:-1]

    def take_first(self, count: int) -> Trees:
        """Return the first `count` trees, as views of the same arrays."""
        end = len(self) if count >= len(self.roots) else self.roots[count]
        arrays: dict[str, Any] = {name: getattr(self, name)[:end] for name in NODE_FIELDS}
        trees = Trees(**arrays, routes=self.routes, roots=self.roots[:count])
        return trees.mark_validated(vars(self).get("_validated_schema"))

    def get_split_categories(self, node: int) -> tuple[list[int], int]:
        """Return the category codes of the categorical split at `node`, and its `other` branch."""
        start = self.route[node]
        count, other = self.routes[start : start + 2].tolist()
        return self.routes[start + 2 : start + 2 + count].tolist(), other

    def count_leaves(self) -> int:
        """Return the number of leaves in all the trees."""
        return int(np.count_nonzero(self.branches == 0))

    def compute_impurity_decrease(
        self, feature_count: int, tree_weights: Floats | None = None
    ) -> Floats:
        """Return the total decrease in Gini impurity or squared error for each feature.

        The result has `feature_count` elements. If `tree_weights` is provided, each tree's decrease
        is multiplied by the absolute value of its weight.
        """
        children, parents = self.list_edges()
        differences = self.value[children] - self.value[parents]
        gains = self.weight[children] * (differences**2).sum(axis=1)
        if tree_weights is not None:
            gains *= np.abs(tree_weights)[self.roots.searchsorted(parents, "right") - 1]
        return np.bincount(self.attribute[parents], gains, feature_count).astype(np.float64)

    def extract_tree(self, tree_index: int) -> Trees:
        """Return the tree at `tree_index` on its own."""
        start, end = np.append(self.roots, len(self))[tree_index : tree_index + 2]
        retained_mask = np.zeros(len(self), bool)
        retained_mask[start:end] = True
        return self._select_nodes(
            retained_mask, self.branches, self.roots[tree_index : tree_index + 1]
        )

    def pruned(self, collapsed: Array) -> Trees:
        """Return a copy with the nodes in the mask `collapsed` turned into leaves."""
        return self._select_nodes(
            self.compute_retained_mask(collapsed), np.where(collapsed, 0, self.branches), self.roots
        )

    def compute_retained_mask(self, collapsed: Array) -> Array:
        """Return a mask of the nodes that `pruned(collapsed)` keeps."""
        # Pointer jumping: each pass doubles the distance to the ancestor. The last element is a
        # sentinel for the parent of the roots.
        ancestors = np.append(self.compute_parents(), NONE)
        is_removed = np.append(collapsed, False).astype(bool)[ancestors]
        while (ancestors != NONE).any():
            is_removed = is_removed | is_removed[ancestors]
            ancestors = ancestors[ancestors]
        return np.asarray(~is_removed[:-1])

    def with_values(self, values: Floats) -> Trees:
        """Return a copy with new node `values`: class fractions or one number for each node."""
        values = np.array(values, np.float64, order="C").reshape(len(self), -1)
        return replace(self, value=values, label=argmax_with_tolerance(values))

    def mark_validated(self, schema: Schema | None) -> Trees:
        """Record that the trees are valid for `schema` without checking them, and return them.

        This is for trees that the engine grew. Kernels read validated trees without bounds checks.
        """
        vars(self)["_validated_schema"] = schema
        return self

    def ensure_validated(self, schema: Schema) -> None:
        """Raise `MataiError` unless the trees are valid for `schema`. A success is cached."""
        validated_schema = vars(self).get("_validated_schema")
        if validated_schema is not schema and (
            validated_schema is None or validated_schema.features != schema.features
        ):
            try:
                self.check(schema)
            except ModelFileError as error:
                raise MataiError(
                    f"The tree is incompatible with the dataset's schema: {error}. Use a tree "
                    "only in the model that it was fitted for."
                ) from None

    def _select_nodes(self, retained_mask: Array, branches: Ints, roots: Ints) -> Trees:
        arrays, roots = select_nodes(vars(self) | {"branches": branches}, retained_mask, roots)
        return Trees(**arrays, roots=roots).mark_validated(vars(self).get("_validated_schema"))

    @staticmethod
    def concatenate(parts: Sequence[Trees]) -> Trees:
        """Return the trees of all `parts`, in order, as one `Trees`."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*NODE_FIELDS, "routes", "roots")
        }
        sizes = np.array(
            [(len(part), len(part.routes), len(part.roots)) for part in parts], np.int32
        )
        starts = np.cumsum(sizes, axis=0, dtype=np.int32) - sizes
        for name, column in (("child", 0), ("route", 1)):
            arrays[name] += np.repeat(starts[:, column], sizes[:, 0]) * (arrays[name] != NONE)
        arrays["roots"] += np.repeat(starts[:, 0], sizes[:, 2])
        schema, *other_schemas = (vars(part).get("_validated_schema") for part in parts)
        is_same_schema = all(other == schema for other in other_schemas)
        return Trees(**arrays).mark_validated(schema if is_same_schema else None)

    def check(self, schema: Schema) -> None:
        """Raise `ModelFileError` unless the arrays are valid trees for `schema`."""
        node_count = len(self)
        for name in INDEX_FIELDS:
            require_array(getattr(self, name), np.int32, (node_count,), name)
        for name in ("threshold", "weight"):
            require_array(getattr(self, name), np.float64, (node_count,), name)
        for name in ("routes", "roots"):
            require_array(getattr(self, name), np.int32, (len(getattr(self, name)),), name)
        output_count = self.value.shape[-1]
        require_array(self.value, np.float64, (node_count, output_count), "value")
        require(
            output_count in (1, schema.output_count),
            f"'value' has {output_count} columns, expected {schema.output_count}",
        )
        require(
            ((self.label >= 0) & (self.label < output_count)).all(),
            "a class index in 'label' is out of range",
        )
        is_finite = np.isfinite(self.value).all() and np.isfinite(self.weight).all()
        require(
            is_finite and (self.weight >= 0).all(),
            "'value' must be finite, and 'weight' finite and non-negative",
        )
        require(not np.isnan(self.threshold).any(), "'threshold' contains NaN")
        self._check_topology()
        self._check_splits(schema)
        self.mark_validated(schema)

    def _check_topology(self) -> None:
        node_count = len(self)
        roots = self.roots.astype(np.int64)
        is_ascending = (
            len(roots) and roots[0] == 0 and (np.diff(roots) > 0).all() and roots[-1] < node_count
        )
        require(is_ascending, "'roots' must be node indices that ascend from 0")
        has_valid_total = (self.branches >= 0).all() and self.branches.sum() == node_count - len(
            roots
        )
        require(
            has_valid_total, "'branches' must be non-negative and sum to the non-root node count"
        )
        children, parents = self.list_edges()
        require(
            ((children > parents) & (children < node_count)).all(),
            "an index in 'child' is out of range",
        )
        has_one_parent = np.bincount(np.concatenate([children, roots]), minlength=node_count) == 1
        is_same_tree = roots.searchsorted(children, "right") == roots.searchsorted(parents, "right")
        require(has_one_parent.all() and is_same_tree.all(), "a node has two parents, or none")

    def _check_splits(self, schema: Schema) -> None:
        internal_nodes = np.flatnonzero(self.branches)
        split_features = self.attribute[internal_nodes]
        branches = self.branches[internal_nodes]
        missing = self.missing[internal_nodes]
        require((self.attribute[self.branches == 0] == NONE).all(), "a leaf has a split feature")
        is_valid_feature = (split_features >= 0) & (split_features < len(schema.features))
        require(is_valid_feature.all(), "a feature index in 'attribute' is out of range")
        is_valid = (branches >= 2) & (missing >= NONE) & (missing < branches)
        is_valid &= (missing < 3) | (self.route[internal_nodes] != NONE)
        require(is_valid.all(), "a value in 'branches' or 'missing' is out of range")
        is_categorical = schema.nominal_mask[split_features]
        route = self.route[internal_nodes].astype(np.int64)
        require((route[~is_categorical] == NONE).all(), "a numeric split has a category list")
        route = route[is_categorical]
        branches = branches[is_categorical]
        require(
            ((route >= 0) & (route + 2 <= len(self.routes))).all(),
            "an offset in 'route' is out of range",
        )
        code_counts = self.routes[route]
        other = self.routes[route + 1]
        is_in_bounds = (code_counts >= 0) & (route + 2 + code_counts <= len(self.routes))
        has_valid_branches = ((other == 1) & (branches <= 3)) | (
            (other == NONE) & (code_counts <= branches)
        )
        require(
            (is_in_bounds & has_valid_branches).all(),
            "a category list in 'routes' has an invalid length or branch",
        )
        category_counts = np.array([len(feature.labels) for feature in schema.features])[
            split_features[is_categorical]
        ]
        require(
            code_counts.sum(dtype=np.int64) <= len(self.routes),
            "category lists in 'routes' overlap",
        )
        code_positions = np.arange(code_counts.sum()) - np.repeat(
            np.cumsum(code_counts) - code_counts, code_counts
        )
        codes = self.routes[np.repeat(route + 2, code_counts) + code_positions]
        is_ascending = (np.diff(codes, prepend=0) > 0) | (code_positions == 0)
        is_declared = (codes >= 0) & (codes < np.repeat(category_counts, code_counts))
        require(
            (is_ascending & is_declared).all(), "a split has unsorted or undeclared category codes"
        )


def select_nodes(
    nodes: dict[str, Any], retained_mask: Array, roots: Array
) -> tuple[dict[str, Any], Ints]:
    """Return the arrays of the `nodes` in `retained_mask`, and the new indices of `roots`.

    The split of a node that has no branches is cleared.
    """
    indices = retained_mask.nonzero()[0]
    arrays = {name: nodes[name].take(indices, 0) for name in NODE_FIELDS}
    new_indices = retained_mask.cumsum(dtype=np.int32) - 1
    leaves = (arrays["branches"] == 0).nonzero()[0]
    arrays["child"] = new_indices.take(arrays["child"])
    for name in ("attribute", "route", "child", "missing"):
        arrays[name][leaves] = NONE
    arrays["threshold"][leaves] = 0
    return arrays | {"routes": nodes["routes"]}, new_indices.take(roots)
