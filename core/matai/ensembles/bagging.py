"""Bootstrap aggregation (Breiman, 1996)."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2s
from typing import Any, NamedTuple

import numpy as np

from matai.base.arrays import Floats, Longs
from matai.base.parallel import get_fit_thread_count
from matai.base.timing import get_active_seconds
from matai.components.evaluator import compute_error
from matai.components.fold_cache import is_warm_start_enabled
from matai.components.learner import FoldResult, Learner
from matai.components.metadata import with_out_of_fold_scores
from matai.components.model import validate_scores
from matai.components.record import LazyArray
from matai.data.alignment import align_to_schema
from matai.data.dataset import Dataset
from matai.ensembles.bootstrap import BootstrapSampler
from matai.ensembles.compact import CompactForest
from matai.ensembles.model import Ensemble, pack_members, sum_model_sizes
from matai.ensembles.sparse_trees import SparseTrees
from matai.trees.compact import CompactTrees
from matai.trees.learner import get_ensemble_recipe
from matai.trees.recipe import Recipe

# The memory budget for a batch of trees, assuming about half a node per row.
BATCH_BYTES = 1 << 25
# An ensemble on more rows is too large to cache as a warm start for smaller ensembles.
MAX_WARM_START_ROWS = 100_000
# A larger forest is stored compactly, in under half the memory, and predicts a little more slowly.
MAX_UNPACKED_NODES = 5_000_000
# With more classes than this, a forest of more than MAX_DENSE_VALUES class probabilities stores
# only the nonzero ones.
MAX_DENSE_CLASSES = 32
MAX_DENSE_VALUES = 1 << 25


class BaggingConfig(NamedTuple):
    """Fit `base` to `member_count` samples, each of `sample_fraction` times the number of rows.

    With a `sample_fraction` of None, every member is fitted to all the rows.
    """

    base: Learner
    member_count: int
    sample_fraction: float | None


class BaggingLearner(Learner):
    """A learner that bags another. Subclasses implement `get_bagging_config`."""

    def get_bagging_config(self, data: Dataset) -> BaggingConfig:
        """Return the base learner, and the number and size of the samples, for `data`."""
        raise NotImplementedError

    def train(self, data: Dataset, seed: int) -> Ensemble:
        config = self.get_bagging_config(data)
        member_count = config.member_count
        sample_fraction = config.sample_fraction

        def truncate_model(cached_model: Ensemble) -> tuple[Ensemble, float]:
            model, work_fraction = cached_model.truncate_rounds(member_count)
            member_weights = np.full(member_count, 1 / member_count)
            return replace(model, member_weights=member_weights), work_fraction

        def fit_all_members() -> Ensemble:
            return _MemberFitter(config, data, seed, member_count).fit_batch(slice(None))

        is_large = len(data) > MAX_WARM_START_ROWS or _needs_sparse_values(config, data)
        if is_large and _get_base_recipe(config, data):
            model = _fit_forest_in_batches(config, data, seed)
        else:
            model = self.shared_work(data, seed, member_count, fit_all_members, truncate_model)
        if sample_fraction is None:
            return replace(model, error_source="training")
        bound_model = model.bind(data.schema, self.spec)

        def compute_out_of_bag_errors() -> Floats:
            errors = []
            for sums, weights in _iter_out_of_bag_sums(bound_model, data, sample_fraction, seed):
                decisions = bound_model.decide(_average_out_of_bag_scores(sums, weights, data))
                errors.append(compute_error(decisions, data, weights > 0))
            return np.array(errors)

        def compute_out_of_bag_scores() -> Floats:
            stages = _iter_out_of_bag_sums(bound_model, data, sample_fraction, seed)
            sums, weights = deque(stages, maxlen=1).pop()
            return _average_out_of_bag_scores(sums, weights, data)

        model = replace(model, round_errors=LazyArray(compute_out_of_bag_errors))
        return with_out_of_fold_scores(model, compute_out_of_bag_scores)

    def fit_and_score(self, data: Dataset, test: Dataset, seed: int = 1) -> FoldResult:
        """Fit to `data` with `seed`, and return the result on `test`.

        Members are scored and discarded in batches, so memory does not grow with their number.
        """
        if (
            type(self).train is not BaggingLearner.train
            or type(self).fit is not Learner.fit
            or self.select_filters(data)
            or self.select_adapters(data)
            or (is_warm_start_enabled() and len(data) <= MAX_WARM_START_ROWS)
        ):
            return super().fit_and_score(data, test, seed)
        classes = data.classes
        data, seed = self._prepare_train_arguments(self._validate_training_data(data), seed)
        test = align_to_schema(test, data.schema)
        config = self.get_bagging_config(data)
        batch_size = _compute_batch_size(data)
        fitter = _MemberFitter(config, data, seed, min(batch_size, config.member_count))
        score_sums = np.zeros((len(test), data.schema.output_count))
        batch_model_sizes = []
        predict_seconds = 0.0
        for start in range(0, config.member_count, batch_size):
            batch = fitter.fit_batch(slice(start, start + batch_size)).bind(data.schema, self.spec)
            start_time = get_active_seconds()
            batch.make_accumulator(test)(score_sums, range(len(batch.member_weights)))
            predict_seconds += get_active_seconds() - start_time
            batch_model_sizes.append(batch.size())
        scores = validate_scores(batch, score_sums / fitter.member_weights.sum(), len(test))
        result = FoldResult.from_model(batch, scores, classes, predict_seconds)
        return result._replace(model_size=sum_model_sizes(batch_model_sizes))


def _get_base_recipe(config: BaggingConfig, data: Dataset) -> Recipe | None:
    """Return the recipe by which `TreeBagger` can grow the members, or None if it cannot."""
    if not data._has_ascending_rows:
        # A tree is grown on the distinct table rows, to which `TreeBagger` maps each sample.
        data = data.take(np.unique(data._row_indices, return_index=True)[1])
    return get_ensemble_recipe(config.base, data)


def _compute_batch_size(data: Dataset) -> int:
    tree_bytes = len(data) * (24 + 4 * data.schema.output_count)
    thread_count = get_fit_thread_count()
    if data.schema.output_count > MAX_DENSE_CLASSES:
        # Memory must not grow with the number of cores.
        thread_count = min(thread_count, 1 + 2 * BATCH_BYTES // tree_bytes)
    return max(thread_count, BATCH_BYTES // tree_bytes)


def _needs_sparse_values(config: BaggingConfig, data: Dataset) -> bool:
    """Return whether fully grown trees, with two nodes per row, could exceed `MAX_DENSE_VALUES`."""
    class_count = data.schema.output_count
    max_value_count = config.member_count * 2 * len(data) * class_count
    return class_count > MAX_DENSE_CLASSES and max_value_count > MAX_DENSE_VALUES


def _fit_forest_in_batches(config: BaggingConfig, data: Dataset, seed: int) -> Ensemble:
    """Return a forest that is grown in batches, and stays in compact form if it is large."""
    is_sparse = _needs_sparse_values(config, data)
    batch_size = _compute_batch_size(data)
    if not is_sparse:
        # With several trees each, threads seldom wait for one another.
        batch_size *= 5
    fitter = _MemberFitter(config, data, seed, min(batch_size, config.member_count))
    batches = (
        fitter.fit_batch(slice(start, start + batch_size)).trees
        for start in range(0, config.member_count, batch_size)
    )
    storage_class = SparseTrees if is_sparse else CompactTrees
    compact_trees = storage_class.from_batches(filter(None, batches))
    fields: dict[str, Any] = {
        "member_weights": fitter.member_weights,
        "member_name": config.base.name,
        "error_source": "out-of-bag",
    }
    value_count = len(compact_trees) * data.schema.output_count
    if len(compact_trees) > MAX_UNPACKED_NODES or (is_sparse and value_count > MAX_DENSE_VALUES):
        return CompactForest(compact_trees=compact_trees, **fields)
    return Ensemble(trees=compact_trees.unpack(range(config.member_count), data.schema), **fields)


def _derive_seeds(seed: int, member_count: int) -> Longs:
    """Return `derive_seed(seed, index)` for each member, with less overhead per member."""
    template = f"{seed}:%d".encode()
    digests = [blake2s(template % index, digest_size=4).digest() for index in range(member_count)]
    return np.frombuffer(b"".join(digests), ">u4").astype(np.int64) >> 1


class _MemberFitter:
    """Fits the members of `config`, at most `batch_size` at a time."""

    def __init__(self, config: BaggingConfig, data: Dataset, seed: int, batch_size: int) -> None:
        from matai.ensembles.tree_bagger import TreeBagger

        self._config = config
        self._data = data
        self._seeds = _derive_seeds(seed, config.member_count)
        self.member_weights = np.full(config.member_count, 1 / config.member_count)
        self._tree_bagger: TreeBagger | None = None
        if recipe := _get_base_recipe(config, data):
            self._tree_bagger = TreeBagger(
                data, recipe, config.sample_fraction, batch_size, config.member_count
            )

    def fit_batch(self, member_slice: slice) -> Ensemble:
        """Return an ensemble of the members in `member_slice`. The next call may overwrite it."""
        base = self._config.base
        seeds = self._seeds[member_slice]
        fields: dict[str, Any]
        if self._tree_bagger:
            fields = {"trees": self._tree_bagger.grow(seeds), "member_name": base.name}
        else:
            sampler = BootstrapSampler(self._data, self._config.sample_fraction)
            models = [base.fit(sampler.draw_sample(seed), seed) for seed in seeds.tolist()]
            fields = pack_members(models, self._data.schema)
        return Ensemble(
            member_weights=self.member_weights[member_slice], error_source="out-of-bag", **fields
        )


def _iter_out_of_bag_sums(
    model: Ensemble, data: Dataset, sample_fraction: float, seed: int
) -> Iterator[tuple[Floats, Floats]]:
    """After each member, yield each row's out-of-bag score sums and out-of-bag member weight."""
    sampler = BootstrapSampler(data, sample_fraction)
    accumulate_scores = model.make_accumulator(data.without_target())
    score_sums = np.zeros((len(data), data.schema.output_count))
    weight_sums = np.zeros(len(data))
    for index, member_seed in enumerate(_derive_seeds(seed, len(model.member_weights)).tolist()):
        is_out_of_bag = sampler.draw_weights(member_seed) == 0
        member_scores = accumulate_scores(np.zeros(score_sums.shape), range(index, index + 1))
        score_sums += member_scores * is_out_of_bag[:, None]
        weight_sums += model.member_weights[index] * is_out_of_bag
        yield score_sums, weight_sums


def _average_out_of_bag_scores(score_sums: Floats, weight_sums: Floats, data: Dataset) -> Floats:
    """Return each row's mean out-of-bag scores, or the prior if it is in every sample."""
    means = score_sums / np.where(weight_sums, weight_sums, 1)[:, None]
    return np.where(weight_sums[:, None], means, data.prior())
