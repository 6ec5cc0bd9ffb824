"""Growing a tree on each bootstrap sample, in the bagging kernel."""

from dataclasses import dataclass

import numpy as np

from matai.base.arrays import Longs
from matai.base.cancel import get_cancel_flag
from matai.base.parallel import get_fit_thread_count, side_by_side
from matai.base.progress import report_progress
from matai.data.dataset import Dataset
from matai.ensembles.bootstrap import BootstrapSampler
from matai.trees.grower import Grower
from matai.trees.integer_growth import MAX_INTEGER_WEIGHT, enable_integer_kernels
from matai.trees.kernels.bagging import BaggingState, grow_bagged_trees
from matai.trees.kernels.grow import grow_tree
from matai.trees.recipe import Recipe
from matai.trees.structure import Trees
from matai.trees.workspace import acquire_workspace, is_workspace_reusable

# A thread is worth its start-up cost once the rows of its trees sum to this.
MIN_ROWS_PER_THREAD = 50_000
# The kernel returns to Python, for Ctrl-C and progress, after trees with this many rows in total.
ROWS_PER_KERNEL_CALL = 200_000
# A grower is cached for the next fit only if its nodes take at most about this many bytes.
MAX_CACHED_BYTES = 1 << 25


@dataclass(frozen=True)
class _GrowerFactory:
    """Creates growers. Its fields are part of the key under which a grower is cached."""

    tree_count: int
    has_integer_weights: bool

    def __call__(self, data: Dataset, recipe: Recipe) -> Grower:
        grower = Grower(data, recipe, self.tree_count)
        if self.has_integer_weights:
            enable_integer_kernels(grower, data)
        return grower


class TreeBagger:
    """Grows `total_tree_count` trees by `recipe`, at most `batch_size` in each call of `grow`.

    Each tree depends only on its seed, so results do not depend on the number of threads.
    """

    def __init__(
        self,
        data: Dataset,
        recipe: Recipe,
        sample_fraction: float | None,
        batch_size: int,
        total_tree_count: int,
    ) -> None:
        self._data = data
        self._recipe = recipe
        # Threads append to a list, which unlike `+=` is atomic.
        self._grown_counts = [0]
        self._total_tree_count = total_tree_count
        batch_row_count = batch_size * len(data)
        thread_count = min(
            get_fit_thread_count(), batch_size, 1 + batch_row_count // MIN_ROWS_PER_THREAD
        )
        self._samplers = [BootstrapSampler(data, sample_fraction) for _ in range(thread_count)]
        self._factory = _GrowerFactory(
            batch_size // thread_count, self._samplers[0].has_integer_weights(MAX_INTEGER_WEIGHT)
        )
        node_bytes = batch_row_count * (48 + 8 * data.schema.output_count)
        self._growers: list[Grower] = []
        if thread_count > 1 or node_bytes > MAX_CACHED_BYTES or not is_workspace_reusable(data):
            self._growers = [self._factory(data, recipe) for _ in range(thread_count)]

    def grow(self, seeds: Longs) -> Trees:
        """Return a tree for each of `seeds`. The next call may overwrite their arrays."""
        if not self._growers:
            with acquire_workspace(self._factory, self._data, self._recipe) as grower:
                return self._grow_trees(grower, self._samplers[0], seeds)
        if len(self._growers) == 1:
            return self._grow_trees(self._growers[0], self._samplers[0], seeds)
        seeds_by_worker = np.array_split(seeds, min(len(self._growers), len(seeds)))
        trees_by_worker = side_by_side(
            lambda index: self._grow_trees(
                self._growers[index], self._samplers[index], seeds_by_worker[index]
            ),
            range(len(seeds_by_worker)),
        )
        return Trees.concatenate(trees_by_worker)

    def _grow_trees(self, grower: Grower, sampler: BootstrapSampler, seeds: Longs) -> Trees:
        grower.clear_nodes()
        grower.growth.cancel_flag = grower.searcher.search.cancel_flag = get_cancel_flag()
        rows = grower.searcher.rows
        state = BaggingState(
            growth=grower.growth,
            grow_tree=grow_tree.address,
            bootstrap=sampler.state,
            rows=rows,
            row_count=len(rows),
            seeds=seeds,
            roots=np.empty(len(seeds), np.int32),
        )
        if not self._data._has_ascending_rows:
            state.is_reordered = True
            state.row_positions = rows.searchsorted(self._data._row_indices).astype(np.int32)
            state.reordered_weights = np.empty(len(rows))
        trees_per_call = 1 + ROWS_PER_KERNEL_CALL // sampler.state.row_count
        while state.completed_count < len(seeds):
            previous_count = state.completed_count
            state.member_count = min(len(seeds), previous_count + trees_per_call)
            grower.run_kernel(lambda: grow_bagged_trees(state))
            self._grown_counts.append(state.completed_count - previous_count)
            report_progress(sum(self._grown_counts), self._total_tree_count)
        return grower.to_trees(state.roots)
