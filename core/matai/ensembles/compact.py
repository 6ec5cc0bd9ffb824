"""A forest that is too large to store in the layout that kernels read."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from matai.base.arrays import Array, Floats
from matai.columns.schema import Schema
from matai.components.model import Model, normalize_importances
from matai.components.record import require, require_array
from matai.data.dataset import Dataset
from matai.ensembles.model import Ensemble
from matai.trees.compact import CompactTrees

# More rows than this visit a large fraction of every tree, so partial unpacking saves little.
MAX_PARTIAL_UNPACK_ROWS = 400


class CompactForest(Ensemble):
    """A forest whose methods unpack one batch of trees at a time, as an ordinary `Ensemble`."""

    stored_name = "CompactForest"
    stored_field_names: ClassVar = {"compact_trees": "compact"}

    compact_trees: CompactTrees

    def _unpack_batch(self, indices: range) -> Ensemble:
        batch = Ensemble(
            member_weights=self.member_weights[indices],
            trees=self.compact_trees.unpack(indices, self.schema),
            member_name=self.member_name,
        )
        return batch.bind(self.schema, self.spec)

    def make_accumulator(self, data: Dataset) -> Callable[[Floats, range], Floats]:
        if 0 < len(data) <= MAX_PARTIAL_UNPACK_ROWS and data.features and not data.is_sparse:
            reachable_trees = self.compact_trees.unpack_reachable(data.X, self.schema)
            if reachable_trees:
                ensemble = Ensemble(member_weights=self.member_weights, trees=reachable_trees)
                return ensemble.make_accumulator(data)

        @lru_cache(maxsize=1)
        def get_batch_accumulator(batch: range) -> Callable[[Floats, range], Floats]:
            return self._unpack_batch(batch).make_accumulator(data)

        def accumulate_scores(score_sums: Floats, indices: range) -> Floats:
            for batch in self.compact_trees.get_batch_ranges():
                start = max(indices.start, batch.start) - batch.start
                stop = min(indices.stop, batch.stop) - batch.start
                if start < stop:
                    get_batch_accumulator(batch)(score_sums, range(start, stop))
            return score_sums

        return accumulate_scores

    def contributions(self, data: Dataset, columns: Array) -> Floats:
        batches = map(self._unpack_batch, self.compact_trees.get_batch_ranges())
        return np.asarray(sum(batch.contributions(data, columns) for batch in batches))

    def training_importances(self) -> dict[str, float]:
        feature_count = len(self.schema.features)
        impurity_decrease = sum(
            self.compact_trees.unpack(indices, None).compute_impurity_decrease(feature_count)
            for indices in self.compact_trees.get_batch_ranges()
        )
        return normalize_importances(self.schema.names, np.asarray(impurity_decrease))

    def members(self) -> Sequence[Model]:
        return _LazyMembers(self)

    def get_member_noun(self) -> str:
        return "tree"

    def size(self) -> int:
        return len(self.compact_trees)

    def check(self, schema: Schema) -> None:
        require(isinstance(self.compact_trees, CompactTrees), "the trees are missing")
        shape = self.compact_trees.roots.shape
        require_array(self.member_weights, np.float64, shape, "member_weights")
        if self.round_errors is not None:
            require_array(self.round_errors, np.float64, shape, "round_errors")


class _LazyMembers(Sequence[Model]):
    """The trees of a `CompactForest`, each unpacked on access."""

    def __init__(self, forest: CompactForest) -> None:
        self._forest = forest

    def __len__(self) -> int:
        return len(self._forest.member_weights)

    def __getitem__(self, key: Any) -> Any:
        selection = range(len(self))[key]
        if isinstance(selection, range):
            return [self[index] for index in selection]
        return self._forest._unpack_batch(range(selection, selection + 1)).members()[0]
