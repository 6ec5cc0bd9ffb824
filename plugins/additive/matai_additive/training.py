"""Boosting main effects and pair terms in every bag, with early stopping."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Array, allocate_aligned
from matai.helpers.ensembles import EarlyStopping, draw_uniform_counts
from matai.helpers.linear import ABSENT_CLASS_RAW_SCORE, apply_link
from matai.helpers.models import with_out_of_fold_scores
from matai_additive.binning import bin_feature, build_pair_binning
from matai_additive.kernels import boost_group
from matai_additive.model import AdditiveModel, FeatureBinning, Term
from matai_additive.pair_gains import compute_pair_gains
from matai_additive.state import (
    BINARY,
    LANE_COUNT,
    MULTICLASS,
    REGRESSION,
    SUBHISTOGRAM_COUNT,
    BagGroup,
    BinnedTerms,
)
from matai_additive.validation import OutOfBagState, average_out_of_bag, compute_loss

MAX_PAIRED_FEATURES = 16
# About the largest gain that a pair achieves by chance, as a chi-squared statistic.
MIN_PAIR_GAIN = 12.0
PASSES_PER_EVALUATION = 5
# Boosting stops after this many passes without improvement, plus a fraction of the best pass.
EARLY_STOPPING_PASSES = 3 * PASSES_PER_EVALUATION
EARLY_STOPPING_FRACTION = 0.2
# An improvement reduces the loss by this fraction, plus this amount per row in classification.
MIN_RELATIVE_IMPROVEMENT = 1e-4
MIN_LOG_LOSS_IMPROVEMENT = 1e-5
# The steps of all terms add up in a pass, so the learning rate is reduced for many terms.
MAX_LEARNING_RATE_SUM = 20.0
# The learning rate is increased for more rows than this.
REFERENCE_ROW_COUNT = 2000
MAX_RAW_SCORE = 200.0
# A thread is worth its start-up cost from about this many values.
MIN_VALUES_PER_THREAD = 20_000

# One binning for a main effect, and two for a pair.
type TermBinnings = tuple[FeatureBinning, ...]


def _boost_groups(terms: BinnedTerms, pass_count: int, groups: list[BagGroup]) -> None:
    for group in groups:
        matai.stop_if_cancelled()
        boost_group(terms, group, pass_count)


def _allocate_zeros(*shape: int) -> Floats:
    """Return zeros of `shape`, aligned so that no SIMD vector spans two cache lines."""
    array = allocate_aligned(math.prod(shape)).reshape(shape)
    array[:] = 0
    return array


def _pack_lanes(values: Array) -> Floats:
    """Return `values`, `[bag, row]`, as `[group, row, lane]`. Unused lanes are 0."""
    packed = _allocate_zeros(math.ceil(len(values) / LANE_COUNT), values.shape[1], LANE_COUNT)
    for bag, bag_values in enumerate(values):
        packed[bag // LANE_COUNT, :, bag % LANE_COUNT] = bag_values
    return packed


def _unpack_lanes(packed: Floats, bag_count: int) -> Floats:
    """Return `packed`, `[group, index, output, lane]`, as `[bag, index, output]`."""
    return np.moveaxis(packed, -1, 1).reshape(-1, *packed.shape[1:-1])[:bag_count]


def scale_learning_rate(learning_rate: float, row_count: int) -> float:
    """Return the step size that `learning_rate` gives for a table of `row_count` rows."""
    scaled_rate = learning_rate * max(1, row_count / REFERENCE_ROW_COUNT) ** 0.5
    return float(min(scaled_rate, max(learning_rate, 0.5)))


class Trainer:
    """Boosts main effects and then pairs.

    Each stage stops by the out-of-bag loss, by the loss on `held_out` if that is given, or after
    its element of `pass_counts` if those are given. `best_pass_counts` records where each stopped.
    """

    def __init__(
        self,
        data: matai.Dataset,
        bag_count: int,
        max_passes: int,
        learning_rate: float,
        seed: int,
        held_out: matai.Dataset | None = None,
        pass_counts: Sequence[int] = (),
    ) -> None:
        self.data = data
        self.max_passes = max_passes
        self.generator = np.random.default_rng(seed)
        self.learning_rate = learning_rate
        self.held_out = held_out
        self.pass_counts = pass_counts
        self.best_pass_counts = [0, 0]
        if data.classes:
            self.task = BINARY if len(data.classes) == 2 else MULTICLASS
            self.target_mean = 0.0
            self.target_scale = 1.0
            log_prior = np.log(np.maximum(data.prior(), np.exp(ABSENT_CLASS_RAW_SCORE)))
            initial_scores = np.diff(log_prior) if self.task == BINARY else log_prior
        else:
            self.task = REGRESSION
            self.target_mean = data.prior()[0]
            self.target_scale = np.abs(data.y - self.target_mean).max() or 1
            initial_scores = np.zeros(1)
        self.targets = self._scale_targets(data)
        self.bag_count = bag_count
        draw_counts = draw_uniform_counts(data, bag_count, self.generator)
        self.bag_weights = _pack_lanes(draw_counts * data.weights)
        self.intercepts = initial_scores.copy()
        # `[group, row, output, lane]`, as in `BagGroup`.
        self.predictions = np.empty(
            (len(self.bag_weights), len(data), len(initial_scores), LANE_COUNT)
        )
        self.predictions[:] = (np.exp(initial_scores) if data.classes else initial_scores)[:, None]
        self.out_of_bag_state = OutOfBagState(
            task=self.task,
            group_count=len(self.bag_weights),
            row_count=len(data),
            output_count=len(initial_scores),
            bag_weights=_pack_lanes((draw_counts == 0) | draw_counts.all(axis=0)),
        )
        self.held_out_raw_scores = np.tile(initial_scores, (len(held_out or ()), 1))

    def _scale_targets(self, data: matai.Dataset) -> Floats:
        return np.asarray((data.y - self.target_mean) / self.target_scale, np.float64)

    def _to_raw_scores(self, predictions: Floats) -> Floats:
        return np.log(predictions) if self.data.classes else predictions

    def _average_out_of_bag(self, predictions: Floats) -> Floats:
        """Return each row's mean raw scores in the bags that exclude it, or in all if none does."""
        raw_scores = np.empty(predictions.shape[1:-1])
        average_out_of_bag(self.out_of_bag_state, predictions, raw_scores)
        return raw_scores

    def _compute_loss(self, raw_scores: Floats) -> float:
        """Return the total loss of `raw_scores`, on `held_out` if it is given."""
        targets = self._scale_targets(self.held_out) if self.held_out else self.targets
        weights = np.ascontiguousarray((self.held_out or self.data).weights)
        return compute_loss(self.task, raw_scores, targets, weights, *raw_scores.shape)

    def _compute_derivatives(self) -> tuple[Floats, Floats]:
        """Return the negative gradients and the Hessians at the bags' mean raw scores."""
        data = self.data
        predictions = _unpack_lanes(self.predictions, self.bag_count)
        raw_scores = self._to_raw_scores(predictions).mean(axis=0)
        scores = apply_link(raw_scores, data.schema)
        if not data.classes:
            return self.targets[:, None] - scores, np.ones_like(scores)
        residuals = matai.one_hot(data.y, len(data.classes)) - scores
        hessians = scores * (1 - scores)
        # With two classes, only the second has an output.
        outputs = slice(-raw_scores.shape[1], None)
        return residuals[:, outputs], hessians[:, outputs]

    def _create_groups(
        self, predictions: Floats, values: Floats, max_bin_count: int
    ) -> list[BagGroup]:
        """Return the groups, each of which updates its element of `predictions` and `values`."""
        slot_count = max_bin_count * len(self.intercepts) * LANE_COUNT
        groups = []
        for index, weights in enumerate(self.bag_weights):
            bag_count = min(LANE_COUNT, self.bag_count - index * LANE_COUNT)
            group = BagGroup(
                bag_count=bag_count,
                weights=weights,
                predictions=predictions[index],
                random_states=self.generator.integers(2**62, size=bag_count),
                values=values[index],
                histogram=_allocate_zeros(2 * SUBHISTOGRAM_COUNT * slot_count),
                step=_allocate_zeros(2 * slot_count),
                prediction_step=_allocate_zeros(slot_count),
            )
            groups.append(group)
        return groups

    def _boost_terms(
        self, term_binnings: list[TermBinnings], bin_indices: Array, monotone_signs: list[int]
    ) -> list[Term]:
        """Return the boosted terms, or none if they never improve the validation loss.

        `bin_indices` is indexed `[term, row]`.
        """
        data = self.data
        bin_counts = np.array(
            [np.prod([binning.bin_count for binning in binnings]) for binnings in term_binnings]
        )
        bin_offsets = np.append(0, np.cumsum(bin_counts)).astype(np.int32)
        is_categorical = [not len(binnings[0].bin_edges) for binnings in term_binnings]
        terms = BinnedTerms(
            term_count=len(term_binnings),
            bin_offsets=bin_offsets,
            width=np.array([binnings[-1].bin_count for binnings in term_binnings], np.int32),
            monotone_sign=np.array(monotone_signs, np.int32),
            is_categorical=np.array(is_categorical, np.int32),
            bin_indices=bin_indices,
            row_count=len(data),
            targets=self.targets,
            task=self.task,
            output_count=len(self.intercepts),
            learning_rate=min(self.learning_rate, MAX_LEARNING_RATE_SUM / len(term_binnings)),
        )
        predictions = _allocate_zeros(*self.predictions.shape)
        predictions[:] = self.predictions
        values = _allocate_zeros(len(predictions), int(bin_offsets[-1]), *predictions.shape[2:])
        groups = self._create_groups(predictions, values, int(bin_counts.max()))
        uses_threads = bin_indices.size > MIN_VALUES_PER_THREAD
        batches = [[group] for group in groups] if uses_threads else [groups]
        stage = len(term_binnings[0]) - 1
        max_passes = self.pass_counts[stage] if self.pass_counts else self.max_passes
        validation = self.held_out or data
        if self.held_out:
            initial_scores = self.held_out_raw_scores
        else:
            initial_scores = self._average_out_of_bag(self.predictions)
        held_out_bins = self._find_held_out_bins(term_binnings, bin_offsets)
        stopping = EarlyStopping(
            stopping_rounds=EARLY_STOPPING_PASSES,
            stopping_fraction=EARLY_STOPPING_FRACTION,
            relative_tolerance=MIN_RELATIVE_IMPROVEMENT,
            absolute_tolerance=MIN_LOG_LOSS_IMPROVEMENT * len(validation) if data.classes else 0.0,
            best_loss=self._compute_loss(initial_scores),
            best_round=0,
        )
        best_values = None
        for first_pass in range(0, max_passes, PASSES_PER_EVALUATION):
            pass_count = min(PASSES_PER_EVALUATION, max_passes - first_pass)
            matai.side_by_side(partial(_boost_groups, terms, pass_count), batches)
            matai.report_progress(first_pass, self.max_passes)
            if self.held_out:
                mean_values = _unpack_lanes(values, self.bag_count).mean(axis=0)
                effects = sum(mean_values[bins] for bins in held_out_bins)
                validation_scores = initial_scores + effects
            else:
                validation_scores = self._average_out_of_bag(predictions)
            loss = self._compute_loss(validation_scores)
            if self.pass_counts or stopping.record_loss(first_pass, loss):
                best_values = _unpack_lanes(values, self.bag_count).copy()
                self.predictions[:] = predictions
                self.held_out_raw_scores = validation_scores
                self.best_pass_counts[stage] = first_pass + pass_count
            extremes = self._to_raw_scores(np.array([predictions.min(), predictions.max()]))
            if stopping.should_stop or np.abs(extremes).max() > MAX_RAW_SCORE:
                break
        if best_values is None:
            return []
        values_by_term = np.split(best_values, bin_offsets[1:-1], axis=1)
        return list(map(self._build_term, term_binnings, bin_indices, values_by_term, strict=True))

    def _find_held_out_bins(
        self, term_binnings: list[TermBinnings], bin_offsets: Array
    ) -> list[Array]:
        """Return, for each term, each held-out row's index into a bag's `values`."""
        if not self.held_out:
            return []
        columns = self.held_out.X.T
        held_out_bins = []
        for binnings, offset in zip(term_binnings, bin_offsets[:-1], strict=True):
            indices = [binning.assign_bins(columns[binning.feature]) for binning in binnings]
            shape = [binning.bin_count for binning in binnings]
            held_out_bins.append(offset + np.ravel_multi_index(indices, shape))
        return held_out_bins

    def _build_term(self, binnings: TermBinnings, bin_indices: Array, bag_values: Floats) -> Term:
        """Return the mean of `bag_values`, centred on the training rows, as a term.

        In a main effect, a bin with no training rows has the value 0.
        """
        weights = np.bincount(bin_indices, self.data.weights, bag_values.shape[1])
        weights = weights.astype(np.float64)
        bag_means = weights @ bag_values / weights.sum()
        self.intercepts += bag_means.mean(axis=0)
        bag_values = (bag_values - bag_means[:, None]) * self.target_scale
        if len(binnings) == 1:
            bag_values[:, weights == 0] = 0
        # Squaring in the target's own units could overflow.
        scaled_std = (bag_values / self.target_scale).std(axis=0, ddof=1)
        return Term(
            binnings=binnings,
            values=bag_values.mean(axis=0),
            standard_deviations=scaled_std * self.target_scale,
            weights=weights,
        )

    def _fit_pair_terms(self, main_terms: list[Term], max_pairs: int) -> list[Term]:
        """Return terms for the best `max_pairs` pairs among the most important `main_terms`."""
        data = self.data
        ranked_terms = sorted(
            main_terms, key=lambda term: -round(term.compute_importance() / self.target_scale, 9)
        )
        binnings = []
        bin_indices = []
        for term in ranked_terms[:MAX_PAIRED_FEATURES]:
            values = data.column(data.features[term.binnings[0].feature].name)
            binning = build_pair_binning(term, values, data.weights)
            binnings.append(binning)
            bin_indices.append(binning.assign_bins(values))
        gradients, hessians = self._compute_derivatives()
        derivatives = np.hstack([gradients, hessians]).T * data.weights
        pairs = list(combinations(range(len(binnings)), 2))
        gains = compute_pair_gains(pairs, bin_indices, derivatives)
        variance = 1 if data.classes else np.average(gradients[:, 0] ** 2, weights=data.weights)
        order = np.argsort(-(gains / (gains.max() or 1)).round(9), kind="stable")[:max_pairs]
        selected = [pairs[index] for index in order if gains[index] > MIN_PAIR_GAIN * variance]
        if not selected:
            return []
        pair_bin_indices = [
            bin_indices[first] * binnings[second].bin_count + bin_indices[second]
            for first, second in selected
        ]
        return self._boost_terms(
            [(binnings[first], binnings[second]) for first, second in selected],
            np.array(pair_bin_indices, np.int32),
            [0] * len(selected),
        )

    def fit_model(
        self, max_bins: int, max_pairs: int, monotone_signs: dict[str, int]
    ) -> AdditiveModel:
        """Return a model with about `max_bins` bins per feature, and up to `max_pairs` pairs.

        `monotone_signs` maps the name of each monotone feature to 1 or -1.
        """
        data = self.data
        term_binnings: list[TermBinnings] = []
        signs = []
        bin_indices = np.empty((len(data.features), len(data)), np.int32)
        for index, (feature, values) in enumerate(zip(data.features, data.X.T, strict=True)):
            binning = bin_feature(index, feature, values, data.weights, max_bins)
            feature_bins = binning.assign_bins(values)
            # A feature whose rows are all in one bin gets no term.
            if np.ptp(feature_bins):
                bin_indices[len(term_binnings)] = feature_bins
                term_binnings.append((binning,))
                signs.append(monotone_signs.get(feature.name, 0))
        terms = []
        if term_binnings:
            terms = self._boost_terms(term_binnings, bin_indices[: len(term_binnings)], signs)
        unconstrained_terms = [term for term, sign in zip(terms, signs, strict=False) if not sign]
        if max_pairs and len(unconstrained_terms) > 1:
            terms += self._fit_pair_terms(unconstrained_terms, max_pairs)
        model = AdditiveModel(
            intercepts=self.target_mean + self.target_scale * self.intercepts, terms=tuple(terms)
        )
        out_of_bag_scores = self._average_out_of_bag(self.predictions)
        raw_scores = self.target_mean + self.target_scale * out_of_bag_scores
        return with_out_of_fold_scores(model, partial(apply_link, raw_scores, data.schema))
