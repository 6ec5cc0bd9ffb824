"""Lossless compact storage for many large trees, which are unpacked on demand."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from matai.base.arrays import Array, Floats, Ints
from matai.columns.schema import Schema
from matai.components.record import Record, require, require_array
from matai.trees.structure import INDEX_FIELDS, NONE, Trees

# The approximate number of nodes that are unpacked at a time.
NODES_PER_BATCH = 1 << 21
_INTEGER_DTYPES = (np.int8, np.int16, np.int32)
_FLOAT_DTYPES = (np.float32, np.float64)


def _append_downcast(array: Array | None, values: Array) -> Array:
    """Return `array` extended by `values`, in the smallest dtype that represents both exactly.

    `array` is resized in place if its dtype does not change.
    """
    min_dtype = np.int8 if array is None else array.dtype
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (*_INTEGER_DTYPES, *_FLOAT_DTYPES):
            if np.can_cast(min_dtype, dtype):
                downcast = values.astype(dtype)
                if np.array_equal(downcast, values):
                    break
    if array is None:
        return downcast
    array = array.astype(downcast.dtype, copy=False)
    array.resize((len(array) + len(downcast), *downcast.shape[1:]), refcheck=False)
    array[-len(downcast) :] = downcast
    return array


def _convert_counts_to_node_arrays(counts: Array) -> dict[str, Floats]:
    weight = counts @ np.ones(counts.shape[1])
    return {"weight": weight, "value": counts / np.where(weight, weight, 1)[:, None]}


def _recover_integer_counts(trees: Trees) -> Floats | None:
    """Return per-node class counts, or None unless they reproduce `weight` and `value` exactly."""
    counts = np.rint(trees.value * trees.weight[:, None])
    recovered = _convert_counts_to_node_arrays(counts)
    is_exact = all(np.array_equal(array, vars(trees)[name]) for name, array in recovered.items())
    return counts if is_exact else None


class CompactTrees(Record):
    """The arrays of `Trees` in their smallest dtypes. `counts` may replace `weight` and `value`."""

    stored_name = "CompactTrees"

    nodes: dict[str, Array]
    routes: Ints
    roots: Ints

    @staticmethod
    def from_batches(batches: Iterable[Trees]) -> CompactTrees:
        """Return the trees of all `batches`, compacting each before requesting the next."""
        nodes: dict[str, Array] = {}
        routes, roots = np.empty((2, 0), np.int32)
        for trees in batches:
            arrays = {name: vars(trees)[name] for name in (*INDEX_FIELDS, "threshold")}
            node_offset = len(nodes.get("child", ()))
            for name, offset in (("child", node_offset), ("route", len(routes))):
                arrays[name] = arrays[name] + np.int32(offset) * (arrays[name] != NONE)
            counts = None if "value" in nodes else _recover_integer_counts(trees)
            if counts is not None:
                arrays["counts"] = counts
            else:
                if "counts" in nodes:
                    nodes |= _convert_counts_to_node_arrays(nodes.pop("counts"))
                arrays |= {"weight": trees.weight, "value": trees.value}
            for name, array in arrays.items():
                nodes[name] = _append_downcast(nodes.get(name), array)
            routes = np.append(routes, trees.routes)
            roots = np.append(roots, trees.roots + np.int32(node_offset))
        return CompactTrees(nodes=nodes, routes=routes, roots=roots)

    def __len__(self) -> int:
        return len(self.nodes["child"])

    def unpack(self, tree_indices: range, schema: Schema | None) -> Trees:
        """Return the consecutive trees at `tree_indices`, marked as valid for `schema`."""
        start, end = np.append(self.roots, len(self))[
            [tree_indices.start, tree_indices.stop]
        ].tolist()
        arrays = self._upcast_nodes(slice(start, end))
        arrays["child"] -= (arrays["child"] != NONE) * np.int32(start)
        roots = self.roots[tree_indices.start : tree_indices.stop] - np.int32(start)
        return Trees(**arrays, routes=self.routes, roots=roots).mark_validated(schema)

    def get_batch_ranges(self) -> list[range]:
        """Return ranges of tree indices that each cover about `NODES_PER_BATCH` nodes."""
        starts = np.unique(self.roots // NODES_PER_BATCH, return_index=True)[1].tolist()
        return [range(*bounds) for bounds in pairwise([*starts, len(self.roots)])]

    def unpack_reachable(self, X: Floats, schema: Schema) -> Trees | None:
        """Return all the trees without the subtrees that no row of `X` reaches.

        The result is marked as valid for `schema`. Returns None if the rows visit so many nodes
        that this saves little.
        """
        nodes = self.nodes
        visit_budget = len(self) // 16
        row_indices, current = np.divmod(np.arange(len(X) * len(self.roots)), len(self.roots))
        current = self.roots[current]
        visited: list[Array] = []
        while len(current):
            visit_budget -= len(current)
            if visit_budget < 0:
                return None
            visited.append(current)
            values = X[row_indices, nodes["attribute"][current]]
            branch_counts = nodes["branches"][current]
            # For a categorical split or a missing value, conservatively follow every branch.
            is_numeric_split = (
                (nodes["route"][current] == NONE) & (values == values) & (branch_counts > 0)
            )
            first_children = nodes["child"][current] + (
                is_numeric_split & (values > nodes["threshold"][current])
            )
            child_counts = np.where(is_numeric_split, 1, branch_counts)
            current = _concatenate_ranges(first_children, child_counts)
            row_indices = row_indices.repeat(child_counts)
        expanded = np.unique(np.concatenate(visited))
        children = _concatenate_ranges(nodes["child"][expanded], nodes["branches"][expanded])
        retained = np.sort(np.concatenate([self.roots, children]))
        arrays = self._upcast_nodes(retained)
        is_collapsed = np.ones(len(retained), bool)
        is_collapsed[retained.searchsorted(expanded)] = False
        arrays["child"] = retained.searchsorted(arrays["child"]).astype(np.int32)
        arrays["branches"][is_collapsed] = 0
        for name in ("attribute", "route", "child", "missing"):
            arrays[name][arrays["branches"] == 0] = NONE
        roots = retained.searchsorted(self.roots).astype(np.int32)
        return Trees(**arrays, routes=self.routes, roots=roots).mark_validated(schema)

    def _upcast_nodes(self, selection: slice | Array) -> dict[str, Any]:
        arrays = {
            name: array[selection].astype(
                np.int32 if name in INDEX_FIELDS else np.float64, order="C"
            )
            for name, array in self.nodes.items()
        }
        if "counts" in arrays:
            counts = arrays.pop("counts")
            arrays |= _convert_counts_to_node_arrays(counts)
        return arrays

    def check(self, schema: Schema) -> None:
        """Raise `ModelFileError` unless the arrays are valid trees for `schema`."""
        require(isinstance(self.nodes, dict), "'nodes' is not a mapping of arrays")
        value_fields = self.nodes.keys() ^ {*INDEX_FIELDS, "threshold"}
        require(
            value_fields in ({"counts"}, {"weight", "value"}),
            "'nodes' has a missing or unexpected array",
        )
        for name, array in self.nodes.items():
            dtypes = _INTEGER_DTYPES if name in INDEX_FIELDS else _INTEGER_DTYPES + _FLOAT_DTYPES
            ndim = 2 if name in ("counts", "value") else 1
            is_valid = (
                isinstance(array, np.ndarray) and array.dtype in dtypes and array.ndim == ndim
            )
            require(is_valid, f"the array '{name}' has the wrong dtype or number of dimensions")
        require({*map(len, self.nodes.values())} == {len(self)}, "the arrays differ in length")
        require_array(self.roots, np.int32, (np.size(self.roots),), "roots")
        is_ascending = len(self.roots) and (np.diff(self.roots, append=len(self)) > 0).all()
        require(is_ascending and self.roots[0] == 0, "'roots' must ascend from 0")
        for tree_indices in self.get_batch_ranges():
            self.unpack(tree_indices, None).check(schema)


def _concatenate_ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    ends = lengths.cumsum()
    return np.asarray((starts - ends + lengths).repeat(lengths) + np.arange(ends[-1]))
