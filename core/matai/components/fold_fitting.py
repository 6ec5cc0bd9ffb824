"""Fitting learners to folds of one dataset. Outer and inner cross-validation both use this."""

from collections import Counter
from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Ints, argmax_with_tolerance
from matai.base.cancel import stop_if_cancelled
from matai.base.context import override_context
from matai.base.timing import get_active_seconds
from matai.components.filter_batches import fit_and_score_filtered_batch, supports_filtered_batches
from matai.components.fold_batch import FoldBatch
from matai.components.fold_cache import FoldCache, get_fold_cache
from matai.components.learner import FoldResult, Learner, to_train_seed
from matai.components.model import validate_score_matrix
from matai.components.splitter import Fold
from matai.data.dataset import Dataset
from matai.data.fold_preparation import PreparedFolds

# Limits of a `FoldBatch`: the feature values of its dataset, and the rows of all its folds.
MAX_BATCH_VALUES = 5_000_000
MAX_BATCH_ROWS = 1_000_000

type SplitFunction = Callable[[Dataset, Dataset], tuple[Dataset, Dataset]]


class Timing(Enum):
    """How a fit's time was obtained."""

    MEASURED = auto()
    # It includes a fraction of another fit's time, whose work it reused.
    REUSED_WORK = auto()
    BATCH_MEAN = auto()


class FoldOutcome(NamedTuple):
    """One learner's result on one fold, or the exception that its fit raised."""

    learner_index: int
    fold_index: int
    result: FoldResult | BaseException
    fit_seconds: float = 0.0
    timing: Timing = Timing.MEASURED


class _LearnerSetup(NamedTuple):
    """What is decided once for a learner on a dataset."""

    learner: Learner
    prepared: PreparedFolds | None
    # Whether the prepared rows need no further checks in `fit`.
    is_validated: bool = False
    takes_batches: bool = False


class _FoldViews(NamedTuple):
    key: tuple[object, ...]
    cache: FoldCache
    test: Dataset
    is_prepared: bool


def find_warm_start_learners(learners: Sequence[Learner]) -> list[bool]:
    """Return, for each of `learners`, whether another differs from it only in `extents`."""
    key_counts = Counter(learner._warm_start_key for learner in learners)
    return [key_counts[learner._warm_start_key] > 1 for learner in learners]


class FoldFitter:
    """Fits learners to folds of `data`, on one thread.

    `split`, if given, transforms each fold's training and test rows before any learner sees them.
    """

    def __init__(self, data: Dataset, split: SplitFunction | None = None) -> None:
        self.data = data
        self._split = split
        self._prepared: dict[bool, PreparedFolds | None] = {}
        self._setups: dict[int, _LearnerSetup] = {}
        # The last fold's, so that the next learner can reuse its filters and warm starts.
        self._views: _FoldViews | None = None

    def fit_folds(
        self,
        learners: Sequence[Learner],
        warm_start_flags: Sequence[bool],
        folds: Sequence[Fold],
        seeds: Sequence[int],
        handle_outcome: Callable[[FoldOutcome], None],
    ) -> None:
        """Call `handle_outcome` for each of `learners` on each of `folds`, with that fold's seed.

        A learner whose entry in `warm_start_flags` is true shares work with those after it.
        """
        setups = [self._get_setup(learner) for learner in learners]
        completed: set[tuple[int, int]] = set()
        for learner_index, setup in enumerate(setups):
            # Learners that may share a fitted filter or a warm start go fold by fold.
            may_share_filter = bool(setup.learner._filters) and len(learners) > 1
            if not setup.takes_batches or may_share_filter or warm_start_flags[learner_index]:
                continue
            for indices in batched(
                range(len(folds)), max(1, MAX_BATCH_ROWS // len(self.data)), strict=False
            ):
                for outcome in self._fit_batch(setup, learner_index, folds, seeds, indices):
                    completed.add((learner_index, outcome.fold_index))
                    handle_outcome(outcome)
        if len(completed) == len(learners) * len(folds):
            return
        for fold_index, (fold, seed) in enumerate(zip(folds, seeds, strict=True)):
            for learner_index, setup in enumerate(setups):
                if (learner_index, fold_index) in completed:
                    continue
                stop_if_cancelled()
                try:
                    fit = self._fit_fold(setup, warm_start_flags[learner_index], fold, seed)
                    outcome = FoldOutcome(learner_index, fold_index, *fit)
                except (Exception, SystemExit) as error:
                    outcome = FoldOutcome(learner_index, fold_index, error)
                handle_outcome(outcome)

    def get_fold_data(self, fold: Fold, seed: int) -> tuple[Dataset, Dataset]:
        """Return the training and test rows of `fold` after `split`, both with their targets."""
        views = self._get_views(None, fold, seed)
        return views.cache.training_data, views.test

    def _get_setup(self, learner: Learner) -> _LearnerSetup:
        if id(learner) not in self._setups:
            try:
                self._setups[id(learner)] = self._build_setup(learner)
            except Exception:
                # Each fit will raise the error again, and report it.
                self._setups[id(learner)] = _LearnerSetup(learner, None)
        return self._setups[id(learner)]

    def _build_setup(self, learner: Learner) -> _LearnerSetup:
        cls = type(learner)
        if self._split or cls.fit is not Learner.fit:
            return _LearnerSetup(learner, None)
        accepts_text = self.data.schema.has_text and learner.overall_capabilities().text
        if accepts_text not in self._prepared:
            self._prepared[accepts_text] = PreparedFolds.from_dataset(self.data, accepts_text)
        prepared = self._prepared[accepts_text]
        if prepared is None or learner.find_unsupported_reason(prepared.data):
            return _LearnerSetup(learner, prepared)
        data = prepared.data
        is_small = len(data) * len(data.features) <= MAX_BATCH_VALUES
        if learner._filters:
            takes_batches = is_small and supports_filtered_batches(learner, data)
            return _LearnerSetup(learner, prepared, takes_batches=takes_batches)
        is_validated = (
            cls.find_unsupported_reason is Learner.find_unsupported_reason
            and cls.fit_and_score is Learner.fit_and_score
        )
        takes_batches = (
            "fit_and_score_batch" in vars(cls)
            and is_small
            and not (learner.select_filters(data) or learner.select_adapters(data))
        )
        return _LearnerSetup(learner, prepared, is_validated, takes_batches)

    def _find_prepared_rows(self, prepared: PreparedFolds | None, fold: Fold) -> Ints | None:
        """Return the training rows of `fold`, or None if they must be prepared alone."""
        if prepared is None or (fold.train is not None and not np.diff(fold.train).all()):
            return None
        rows = fold.get_training_rows(len(self.data))
        return rows if prepared.is_valid_for(rows) else None

    def _fit_batch(
        self,
        setup: _LearnerSetup,
        learner_index: int,
        folds: Sequence[Fold],
        seeds: Sequence[int],
        fold_indices: Sequence[int],
    ) -> list[FoldOutcome]:
        """Return the outcomes of those of `fold_indices` that the learner fits in one call."""
        assert setup.prepared is not None
        stop_if_cancelled()
        training_rows = {
            index: rows
            for index in fold_indices
            if (rows := self._find_prepared_rows(setup.prepared, folds[index])) is not None
        }
        if not training_rows:
            return []
        data = setup.prepared.data
        batch = FoldBatch(
            data,
            list(training_rows.values()),
            [folds[index].test for index in training_rows],
            [to_train_seed(seeds[index]) for index in training_rows],
        )
        offsets = batch.packed_test_rows.offsets.tolist()
        try:
            start_seconds = get_active_seconds()
            if setup.learner._filters:
                result = fit_and_score_filtered_batch(setup.learner, batch)
            else:
                result = setup.learner.fit_and_score_batch(batch)
            total_seconds = get_active_seconds() - start_seconds
            if result is None:
                return []
            scores = validate_score_matrix(
                result.scores, data.schema, offsets[-1], setup.learner.name
            )
            sizes = [None] * len(batch) if result.model_sizes is None else result.model_sizes
            details = result.details or [{}] * len(batch)
            by_fold = list(zip(training_rows, pairwise(offsets), sizes, details, strict=True))
        except Exception, SystemExit:
            # Fitting the folds one at a time fails only those that cause the error.
            return []
        stop_if_cancelled()
        decisions = argmax_with_tolerance(scores) if data.classes else scores[:, 0]
        predict_seconds = result.predict_seconds / len(batch)
        fit_seconds = total_seconds / len(batch) - predict_seconds
        timing = Timing.BATCH_MEAN if len(batch) > 1 else Timing.MEASURED
        return [
            FoldOutcome(
                learner_index,
                fold_index,
                FoldResult(scores[start:end], decisions[start:end], size, detail, predict_seconds),
                fit_seconds,
                timing,
            )
            for fold_index, (start, end), size, detail in by_fold
        ]

    def _get_views(self, prepared: PreparedFolds | None, fold: Fold, seed: int) -> _FoldViews:
        training_key = None if fold.train is None else fold.train.tobytes()
        key = prepared, seed, fold.test.tobytes(), training_key
        if self._views and self._views.key == key:
            return self._views
        # The previous fold's filtered rows are freed before the next are computed.
        self._views = None
        rows = self._find_prepared_rows(prepared, fold)
        if prepared and rows is not None:
            training, test = prepared.data.take(rows), prepared.features.take(fold.test)
        else:
            training, test = fold.get_training_data(self.data), self.data.take(fold.test)
            if self._split:
                training, test = self._split(training, test)
        self._views = _FoldViews(key, FoldCache(training), test, rows is not None)
        return self._views

    def _fit_fold(
        self, setup: _LearnerSetup, uses_warm_start: bool, fold: Fold, seed: int
    ) -> tuple[FoldResult, float, Timing]:
        _, cache, test, is_prepared = self._get_views(setup.prepared, fold, seed)
        training = cache.training_data
        learner = setup.learner
        cache.saved_seconds = 0
        cache.warm_starts = (cache.warm_starts or {}) if uses_warm_start else None
        outer_cache = get_fold_cache()
        if outer_cache and outer_cache.warm_starts is not None:
            # Wrappers that differ only in a base learner's extents share their inner fits.
            cache.warm_starts = outer_cache.warm_starts
        with override_context(fold_cache=cache):
            start_seconds = get_active_seconds()
            if is_prepared and setup.is_validated:
                model = learner._fit_validated(training, seed, training)
                result = FoldResult.from_test_rows(model, test, training.classes)
            else:
                result = learner.fit_and_score(training, test.without_target(), seed)
            total_seconds = get_active_seconds() - start_seconds + cache.saved_seconds
        timing = Timing.REUSED_WORK if cache.saved_seconds else Timing.MEASURED
        return result, total_seconds - result.predict_seconds, timing
