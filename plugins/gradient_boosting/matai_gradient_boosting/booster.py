"""Boosters that are being trained: their buffers, row and feature samples, and trees."""

from functools import partial

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Array, Ints, allocate_aligned
from matai.helpers.trees import Objective
from matai.kernels import (
    SplitFinder,
    TaskQueue,
    TreeBuilder,
    TreePredictor,
    allocate_scan,
    grow_tree,
)
from matai.trees import Missing, Recipe
from matai_gradient_boosting.binning import MAX_DENSE_BINS, Bins, bin_rows
from matai_gradient_boosting.histograms import accumulate_shard, reduce_segment
from matai_gradient_boosting.kernels import defer_partition, evaluate_nodes, grow_trees
from matai_gradient_boosting.losses import ABSOLUTE, compute_weighted_median, create_loss
from matai_gradient_boosting.model import BoostedTrees
from matai_gradient_boosting.settings import BoostingParameters
from matai_gradient_boosting.shards import load_shard, partition_shard, update_shard_scores
from matai_gradient_boosting.state import (
    FEATURE_BLOCK_SIZE,
    Accumulators,
    BoostingState,
    Histograms,
    Shards,
)

# Keeps a Newton step finite where the Hessian is almost zero.
MIN_L2_PENALTY = 1e-3
# Shrinks rare categories towards the middle of the order in which subsets are tried.
CATEGORY_SMOOTHING = 10.0
# With fewer rows, merging a shard's histograms would be a large fraction of building them.
MIN_SHARD_ROWS = 20_000
MAX_SHARD_COUNT = 16
# Applies if there are several shards, and must divide `FEATURE_BLOCK_SIZE`.
DENSE_FEATURES_PER_SEGMENT = 2
SPARSE_BINS_PER_SEGMENT = 1024
# Limits the work in one kernel call, so that progress is reported and Ctrl-C is handled.
MAX_VALUES_PER_STEP = 5_000_000


def count_shards(row_count: int) -> int:
    """Return the number of shards for `row_count` rows: a power of two, to balance the threads."""
    return min(MAX_SHARD_COUNT, 1 << (max(row_count // MIN_SHARD_ROWS, 1).bit_length() - 1))


def _allocate_shards(
    row_count: int, shard_count: int, node_count: int, max_feature_bins: int
) -> Shards:
    return Shards(
        count=shard_count,
        rows=np.empty(row_count, np.int32),
        row_buffer=np.empty(row_count + shard_count, np.int32),
        ranges=np.empty((node_count, shard_count, 4), np.int32),
        row_statistics=allocate_aligned(4 * row_count),
        totals=np.empty(4 * shard_count),
        squared_gradients=np.empty(shard_count),
        branches=np.empty(max_feature_bins, np.uint8),
    )


def _allocate_accumulators(bins: Bins, shard_count: int, max_feature_bins: int) -> Accumulators:
    # A stride of an odd number of cache lines maps the features to different cache sets.
    feature_stride = 8 * (min(max_feature_bins, MAX_DENSE_BINS) // 2 + 1 | 1)
    sparse_offset = min(FEATURE_BLOCK_SIZE, bins.dense_feature_count) * feature_stride
    shard_stride = sparse_offset + 8 * (bins.sparse_bin_count // 2 + 1)
    sums = allocate_aligned(shard_count * shard_stride)
    sums[:] = 0
    return Accumulators(
        sums=sums,
        shard_stride=shard_stride,
        feature_stride=feature_stride,
        sparse_offset=sparse_offset,
    )


def _allocate_histograms(bins: Bins, shard_count: int, histogram_count: int) -> Histograms:
    feature_count = len(bins.bin_counts)
    # `compute_numeric_score` reads past a feature's last bin.
    bin_capacity = int(bins.bin_counts.sum()) + 4
    tree_features, dense_columns, feature_offsets, bin_offsets = np.empty(
        (4, feature_count + 1), np.int32
    )
    features, feature_ends, segment_ends = np.empty((3, histogram_count * feature_count), np.int32)
    upper_bounds, lower_bounds = np.empty((2, 2 * feature_count))
    is_sharded = shard_count > 1
    return Histograms(
        tree_features=tree_features,
        dense_columns=dense_columns,
        dense_features_per_segment=DENSE_FEATURES_PER_SEGMENT if is_sharded else FEATURE_BLOCK_SIZE,
        sparse_bins_per_segment=SPARSE_BINS_PER_SEGMENT,
        segment_feature_offsets=feature_offsets,
        segment_bin_offsets=bin_offsets,
        bin_capacity=bin_capacity,
        sums=allocate_aligned(4 * histogram_count * bin_capacity),
        codes=np.empty(histogram_count * bin_capacity, np.int32),
        features=features,
        feature_ends=feature_ends,
        segment_ends=segment_ends,
        upper_bounds=upper_bounds,
        lower_bounds=lower_bounds,
        candidates=np.empty(2 * feature_count, np.int32),
    )


class Booster:
    """Trains one booster for each row of `training_masks`, in lockstep and on shared bins."""

    def __init__(
        self,
        settings: BoostingParameters,
        data: matai.Dataset,
        training_masks: Array,
        max_rounds: int,
        queue: TaskQueue,
    ) -> None:
        self.settings = settings
        self.data = data
        self.training_masks = training_masks
        self.max_rounds = max_rounds
        self.loss = create_loss(data, settings.loss)
        self.initial_scores = self.loss.compute_initial_scores()
        output_count = len(self.initial_scores)
        booster_count, row_count = training_masks.shape
        max_tree_count = max_rounds * booster_count * output_count
        max_splits = min(settings.max_leaves - 1, row_count)
        recipe = Recipe(
            missing=Missing.BEST_SIDE,
            min_leaf=settings.min_leaf,
            max_depth=settings.max_depth,
            max_splits=max_splits,
        )
        finder = SplitFinder(data, recipe)
        search = finder.search
        features = search.features
        bins = bin_rows(finder, data, settings.bins, settings.min_leaf, queue.worker_count + 1)
        max_feature_bins = int(bins.bin_counts.max(initial=1))
        search.scan = allocate_scan(
            recipe, Objective.NEWTON, 4, max_feature_bins, features.category_counts
        )
        search.scan.config.l2_penalty = max(settings.l2, MIN_L2_PENALTY)
        search.scan.config.smoothing = CATEGORY_SMOOTHING
        self.builder = TreeBuilder(data, recipe, search, row_count, 1, max_tree_count)
        shard_count = count_shards(row_count)
        node_count = 2 * max_splits + 2
        state = BoostingState(
            growth=self.builder.growth,
            grow_tree_address=grow_tree.address,
            queue=queue,
            bins=bins,
            shards=_allocate_shards(row_count, shard_count, node_count, max_feature_bins),
            accumulators=_allocate_accumulators(bins, shard_count, max_feature_bins),
            histograms=_allocate_histograms(bins, shard_count, max_splits + 2),
            learning_rate=settings.learning_rate,
            min_gain=settings.min_gain,
            sampled_features=np.tile(np.arange(features.count, dtype=np.int32), booster_count),
            sampled_feature_count=features.count,
            loss=self.loss.kind,
            targets=data.y.astype(np.float64),
            weights=training_masks * data.weights,
            raw_scores=np.full(
                (booster_count, output_count, row_count), self.initial_scores[:, None]
            ),
            probabilities=np.empty((output_count, row_count)),
            booster_count=booster_count,
            output_count=output_count,
            updates_scores=self.loss.kind != ABSOLUTE,
            roots=np.empty(max_tree_count, np.int32),
            node_histograms=np.empty(node_count, np.int32),
            node_totals=np.empty(4 * node_count),
        )
        self.state = state
        state.tasks.state = state.address
        state.tasks.load_shard = load_shard.address
        state.tasks.partition_shard = partition_shard.address
        state.tasks.accumulate_shard = accumulate_shard.address
        state.tasks.reduce_segment = reduce_segment.address
        state.tasks.update_shard_scores = update_shard_scores.address
        self.builder.growth.partition = defer_partition.address
        self.builder.growth.node_evaluator = evaluate_nodes.address
        self.builder.growth.node_evaluator_state = state.address

    def count_rounds_per_step(self) -> int:
        """Return how many rounds `add_rounds` may add at once."""
        settings = self.settings
        if settings.sample < 1 or settings.features < 1 or settings.seconds:
            return 1
        value_count = self.state.raw_scores.size * (len(self.data.features) + 1)
        return max(1, MAX_VALUES_PER_STEP // value_count)

    def add_rounds(self, round_count: int, generator: np.random.Generator) -> None:
        """Add `round_count` rounds, on one sample of rows and features drawn from `generator`.

        A round has a tree for each booster and output.
        """
        state = self.state
        if self.settings.sample < 1:
            self._sample_rows(generator)
        if self.settings.features < 1 and self.data.features:
            self._sample_features(generator)
        final_tree_count = state.tree_count + round_count * state.booster_count * state.output_count
        while state.tree_count < final_tree_count:
            if state.updates_scores:
                self.builder.run_kernel(partial(grow_trees, state, final_tree_count))
            else:
                self.builder.run_kernel(partial(grow_trees, state, state.tree_count + 1))
                self._set_node_medians()
                for shard in range(state.shards.count):
                    update_shard_scores(state, shard)

    def _sample_rows(self, generator: np.random.Generator) -> None:
        is_sampled = np.zeros(len(self.data), bool)
        is_sampled[_sample_indices(generator, len(self.data), self.settings.sample)] = True
        masks = self.training_masks & is_sampled
        # A booster none of whose rows were sampled uses all of them.
        has_rows = masks.any(axis=1, keepdims=True)
        self.state.weights = np.where(has_rows, masks, self.training_masks) * self.data.weights

    def _sample_features(self, generator: np.random.Generator) -> None:
        features_by_booster = [
            _sample_indices(generator, len(self.data.features), self.settings.features)
            for _ in self.training_masks
        ]
        self.state.sampled_features = np.concatenate(features_by_booster)
        self.state.sampled_feature_count = len(features_by_booster[0])

    def _set_node_medians(self) -> None:
        """Set each node of the last tree, grown on the residuals' signs, to its median residual."""
        state = self.state
        nodes = self.builder.nodes
        frontier = self.builder.growth.frontier
        residuals = self.data.y - state.raw_scores[state.booster_index, 0]
        weights = state.weights[state.booster_index]
        for local_node in range(nodes.count - frontier.root):
            ranges = state.shards.ranges[local_node, :, :2]
            rows = np.concatenate([state.shards.rows[start:end] for start, end in ranges])
            median = compute_weighted_median(residuals[rows], weights[rows])
            nodes.value[frontier.root + local_node] = state.learning_rate * median

    def predict_last_round(self, data: matai.Dataset) -> Floats:
        """Return what a single booster's last round adds to `data`'s scores, `[output, row]`."""
        output_count = self.state.output_count
        tree_count = self.state.tree_count
        trees = self.builder.to_trees(self.state.roots[tree_count - output_count : tree_count])
        scores = TreePredictor(trees, data).accumulate_scores(
            np.zeros((len(data), output_count)), np.ones(output_count)
        )
        return scores.T

    def build_model(self, round_count: int) -> BoostedTrees:
        """Return the model of the first `round_count` rounds."""
        state = self.state
        tree_count = round_count * state.booster_count * state.output_count
        if tree_count < state.tree_count:
            self.builder.nodes.count = state.roots[tree_count]
        return BoostedTrees(
            trees=self.builder.to_trees(state.roots[:tree_count]),
            member_weights=np.full(tree_count, 1 / state.booster_count),
            initial_scores=self.initial_scores,
            booster_count=state.booster_count,
            member_name="boosted",
        ).with_training_errors(self.data)


def _sample_indices(generator: np.random.Generator, count: int, fraction: float) -> Ints:
    indices = generator.choice(count, max(1, round(fraction * count)), replace=False)
    return np.sort(indices).astype(np.int32)
