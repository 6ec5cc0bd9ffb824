"""Compact trees for many classes, where most of a node's class probabilities are zero."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from matai.base.arrays import Array
from matai.columns.schema import Schema
from matai.components.record import get_field_values, require
from matai.components.sparse_matrix import SparseMatrix
from matai.trees.compact import CompactTrees
from matai.trees.structure import Trees

# About this many class probabilities are unpacked at a time.
BATCH_VALUES = 1 << 22


class SparseTrees(CompactTrees):
    """`probabilities` replaces the `value` array, which has no columns in `nodes`."""

    stored_name = "SparseTrees"

    probabilities: SparseMatrix

    @staticmethod
    def from_batches(batches: Iterable[Trees]) -> SparseTrees:
        from scipy.sparse import csr_array, vstack

        blocks = []

        def extract_values() -> Iterator[Trees]:
            for trees in batches:
                blocks.append(csr_array(trees.value))
                yield replace(trees, value=np.empty((len(trees), 0)))

        structure = CompactTrees.from_batches(extract_values())
        return SparseTrees(
            **get_field_values(structure),
            probabilities=SparseMatrix.from_scipy(vstack(blocks, "csr")),
        )

    @cached_property
    def _csr(self) -> Any:
        return self.probabilities.to_scipy()

    def get_batch_ranges(self) -> list[range]:
        node_count = 1 + BATCH_VALUES // self.probabilities.column_count
        starts = np.unique(self.roots // node_count, return_index=True)[1].tolist()
        return [range(start, end) for start, end in pairwise([*starts, len(self.roots)])]

    def _upcast_nodes(self, selection: slice | Array) -> dict[str, Any]:
        return super()._upcast_nodes(selection) | {"value": self._csr[selection].toarray()}

    def check(self, schema: Schema) -> None:
        require(isinstance(self.probabilities, SparseMatrix), "probabilities is missing")
        require(isinstance(self.nodes, dict) and "child" in self.nodes, "nodes is missing")
        require(
            self.probabilities.shape == (len(self), schema.output_count),
            "probabilities has the wrong shape",
        )
        super().check(schema)
