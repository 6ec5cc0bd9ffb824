"""The base class of learners."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.errors import DataError, MataiError, SpecError, UnsupportedDataError, quote_text
from matai.base.progress import run_with_progress
from matai.base.seeds import derive_seed
from matai.base.timing import get_active_seconds
from matai.columns.schema import Schema
from matai.components.capabilities import Capabilities
from matai.components.component import REQUIRED, derived_field, param
from matai.components.estimator import Estimator
from matai.components.filter import Filter
from matai.components.filter_chain import (
    FilterChainFitter,
    FilteredModel,
    UnsupportedFilterError,
    with_adapter_lineage,
)
from matai.components.fold_batch import BatchResult, FoldBatch
from matai.components.fold_cache import compute_with_warm_start, get_fold_cache
from matai.components.metadata import TrainingContext, with_metadata
from matai.components.model import Model, align_scores, is_bound, remap_class_codes
from matai.components.resampling import resample_by_weight
from matai.components.wrapper import adapt_bound_model
from matai.data.dataset import Dataset
from matai.data.preparation import prepare_training_data

# A fit to more values than this runs on a second thread, for a progress bar and Ctrl-C.
PROGRESS_VALUE_THRESHOLD = 100_000
FAST_FIT_SECONDS = 0.1
# By learner: the number of values up to which its fits have proved too fast to need that thread.
_fast_fit_value_counts: WeakKeyDictionary[Learner, int] = WeakKeyDictionary()


class FoldResult(NamedTuple):
    """What an experiment keeps of one fold's model, in terms of the dataset's classes."""

    scores: Floats
    decisions: Array
    model_size: int | None
    details: dict[str, Any]
    predict_seconds: float

    @staticmethod
    def from_model(
        model: Model, scores: Floats, classes: Sequence[str], seconds: float
    ) -> FoldResult:
        decisions = remap_class_codes(classes, model.compute_decisions(scores), model.classes)
        scores = align_scores(classes, scores, model.classes)
        return FoldResult(scores, decisions, model.size(), model.details(), seconds)

    @staticmethod
    def from_test_rows(model: Model, test: Dataset, classes: Sequence[str]) -> FoldResult:
        start_time = get_active_seconds()
        scores = model.scores(test)
        return FoldResult.from_model(model, scores, classes, get_active_seconds() - start_time)


class Learner(Estimator):
    """A learning algorithm with its parameters. Subclasses implement `train`; users call `fit`."""

    kind = "learner"
    plural_kind = "learners"
    # True if it is a trivial baseline, which is not expected to score well.
    is_baseline: ClassVar[bool] = False
    # True if a person can read its whole model.
    readable: ClassVar[bool] = False
    # Parameters, such as rounds or depth, for which a fit at a larger value serves a smaller one.
    extents: ClassVar[tuple[str, ...]] = ()
    # False if `train` has no inner validation, so that `fit_and_score_batch` can follow a filter.
    # Like that method, it is not inherited.
    has_inner_folds: ClassVar[bool] = True
    _filters: tuple[Filter, ...] = derived_field(())

    def train(self, data: Dataset, seed: int) -> Model:
        """Return a model of `data`, whose rows all have a target and a positive weight.

        Draw random numbers only from `seed`.
        """
        raise NotImplementedError(
            f"{type(self).__name__} needs a `train(self, data, seed)` method."
        )

    def fit(self, data: Dataset, seed: int = 1) -> Model:
        """Return a model of `data`, after validating it and fitting any filters with `seed`."""
        value_count = len(data) * len(data.features) if isinstance(data, Dataset) else 0
        if (
            value_count <= _fast_fit_value_counts.get(self, PROGRESS_VALUE_THRESHOLD)
            or get_fold_cache()
            or not self.overall_capabilities().releases_gil
        ):
            return self._fit(data, seed)
        start_time = time.monotonic()
        model = run_with_progress(partial(self._fit, data, seed))
        if time.monotonic() - start_time < FAST_FIT_SECONDS:
            _fast_fit_value_counts[self] = 2 * value_count
        return model

    def _fit(self, data: Dataset, seed: int) -> Model:
        return self._fit_validated(self._validate_training_data(data), seed, data)

    def _fit_validated(self, prepared: Dataset, seed: int, data: Dataset) -> Model:
        """Return a model of `prepared`, which is the result of validating `data`."""
        fitter = self._fit_filter_chain(prepared, seed, data)
        rows, train_seed = self._prepare_train_arguments(fitter.data if fitter else prepared, seed)
        model = self.train(with_adapter_lineage(rows, self, seed), train_seed)
        if not isinstance(model, Model):
            raise MataiError(
                f"{self.name}'s `train` returned {type(model).__name__}. Return a matai.Model."
            )
        if is_bound(model):
            model = adapt_bound_model(model, rows, self.spec)
        else:
            model = model.bind(rows.schema, self.spec)
        model = _record_positive_class(model, rows)
        if fitter and fitter.data is prepared and not self._filters:
            model = with_metadata(model, imputer=fitter.chain)
        elif fitter:
            computes_columns = fitter.chain.list_computing_filters()
            features = prepared.features if computes_columns else model.schema.features
            model = FilteredModel(base=model, chain=fitter.chain)
            model = model.bind(Schema(features, prepared.target), self.spec)
            model = _record_positive_class(model, prepared)
        if data._is_prepared:
            return model
        context = TrainingContext(self.fit, data, self.overall_capabilities().text, seed)
        return with_metadata(model, training=context, inspection={}, dataset_name=data.name)

    def _validate_training_data(self, data: Dataset) -> Dataset:
        if not isinstance(data, Dataset):
            raise DataError(
                "`fit` takes a Dataset. Make one with matai.load or matai.Dataset.from_pandas."
            )
        data = prepare_training_data(data, self.overall_capabilities().text)
        if reason := self.find_unsupported_reason(data):
            raise UnsupportedDataError(f"{self.name} {reason}. Choose another learner.")
        return data

    def _fit_filter_chain(
        self, rows: Dataset, seed: int, unprepared: Dataset
    ) -> FilterChainFitter | None:
        """Return the filters fitted to `rows`, or None if there are none."""
        filters = self.select_filters(rows)
        if not (filters or self.select_adapters(rows)):
            return None
        fold_cache = get_fold_cache()
        if fold_cache and fold_cache.training_data is not unprepared:
            fold_cache = None
        fitter = FilterChainFitter(rows, seed, fold_cache).add_filters(filters)
        return fitter.add_filters(self.select_adapters(fitter.data))

    def _prepare_train_arguments(self, data: Dataset, seed: int) -> tuple[Dataset, int]:
        """Return the rows and the 31-bit seed that `train` is promised."""
        capabilities = self.effective_capabilities()
        if self._filters:
            data = prepare_training_data(data, capabilities.text)
        if not capabilities.weights and np.count_nonzero(data.weights != 1):
            data = resample_by_weight(data, seed)
        return data, to_train_seed(seed)

    def fit_and_score(self, data: Dataset, test: Dataset, seed: int = 1) -> FoldResult:
        """Return the scores of `test` from a fit to `data` with `seed`, keeping no model."""
        return FoldResult.from_test_rows(self.fit(data, seed), test, data.classes)

    def fit_and_score_batch(self, batch: FoldBatch) -> BatchResult | None:
        """Return the scores of every fold in `batch`, or None to have `train` called for each.

        An override must give the results of `train` and `infer`. A subclass does not inherit it,
        since it may have changed either. If it raises, the folds are fitted one at a time.
        """
        return None

    def overall_capabilities(self) -> Capabilities:
        capabilities = super().overall_capabilities()
        if not self._filters:
            return capabilities
        stages = [capabilities, *(component.overall_capabilities() for component in self._filters)]
        accepts_text = any(stage.text for stage in stages)
        return replace(
            Capabilities.intersect(stages), text=accepts_text, weights=capabilities.weights
        )

    def _get_parameter_values(self) -> dict[str, Any]:
        values = super()._get_parameter_values()
        return values | {"filters": self._filters} if self._filters else values

    def select_filters(self, data: Dataset) -> list[Filter]:
        """Return the filters to fit to `data`, apart from those that adapt it to `capabilities`."""
        if not data.schema.has_ordinal:
            return list(self._filters)
        encoders = (adapter for adapter in self._adapters if "ordinal" in adapter.default_for)
        return [*encoders, *self._filters]

    def find_unsupported_reason(self, data: Dataset) -> str | None:
        try:
            self.check_filters(data)
        except UnsupportedFilterError as error:
            return error.unsupported_reason
        return super().find_unsupported_reason(data)

    def check_filters(self, data: Dataset) -> None:
        """Raise UnsupportedFilterError if one of the learner's filters cannot take `data`."""
        for component in (*self._filters, *self.select_adapters(data)):
            reason = component.find_unsupported_reason(data)
            if reason := reason or self._find_lost_constraint(component, data):
                raise UnsupportedFilterError(component.name, reason)

    def get_monotone_features(self) -> tuple[str, ...]:
        """Return the names of the features in which its predictions must be monotone."""
        return ()

    @cached_property
    def _constrained_names(self) -> frozenset[str]:
        learners = (part for part in self.iter_components() if isinstance(part, Learner))
        return frozenset(name for learner in learners for name in learner.get_monotone_features())

    def _find_lost_constraint(self, component: Filter, data: Dataset) -> str | None:
        """Return why the filter `component` would break a monotone constraint, if it would."""
        if not self._constrained_names:
            return None
        for feature in data.features:
            if feature.name in self._constrained_names and not component.preserves_order(feature):
                name = quote_text(feature.name)
                return f"does not preserve the order of the monotone feature {name}"
        return None

    @cached_property
    def _warm_start_key(self) -> tuple[object, ...]:
        """Equal for learners that differ only in their `extents`."""
        settings = {name: value for name, value in self.spec.items() if name not in self.extents}
        return *map(type, self.iter_components()), json.dumps(settings, default=repr)

    def _get_extent_values(self) -> tuple[float, ...]:
        """Return the values of `extents`, with infinity for one that is not a number."""
        values = (getattr(self, name) for name in self.extents)
        return tuple(value if isinstance(value, int | float) else math.inf for value in values)

    def shared_work[Result](
        self,
        data: Dataset,
        seed: int,
        extent: float,
        make: Callable[[], Result],
        cut: Callable[[Result], tuple[Result, float]],
    ) -> Result:
        """Return `make()`, or a truncated result of an earlier fit. For use inside `train`.

        If a learner that differs only in `extents` was fitted to `data` with `seed` and at least
        `extent`, its result is passed to `cut`. That returns the truncated result and the fraction
        of the work that it retains, for which this fit is timed.
        """
        return compute_with_warm_start((self._warm_start_key, seed), data, extent, make, cut)

    def is_readable(self) -> bool:
        """Return `readable`. Override this where it depends on parameters or on a base learner."""
        return self.readable

    def list_base_learners(self) -> Sequence[Learner]:
        """Return the learners that it fits to its own columns and target.

        An experiment checks that each suits the data before any fit.
        """
        return ()

    def count_fits(self) -> int:
        """Return about how many models one fit trains, with ensemble members and inner folds."""
        return 1

    def has_decision_rule(self) -> bool:
        """Return whether its models may predict another class than the most probable."""
        return False

    def reject_inner_decision_rules(self) -> None:
        """Raise SpecError if an inner learner has a decision rule.

        A wrapper that uses only its members' probabilities calls this from `completed`.
        """
        for part in self.iter_components():
            if part is not self and isinstance(part, Learner) and part.has_decision_rule():
                raise SpecError(
                    f"{self.name} uses only probabilities, and would lose {part.name}'s way of "
                    f"deciding. Put {part.name} outside, with {self.name} as its base."
                )

    def as_voter(self, data: Dataset) -> Learner:
        """Return the learner to fit to `data` where only its votes count, as in boosting."""
        return self


class MetaLearner(Learner):
    """A learner that wraps the learner `base`, and accepts the same data."""

    base: Learner = param(REQUIRED, "The learner to wrap.")

    def count_fits(self) -> int:
        return self.base.count_fits()

    def effective_capabilities(self) -> Capabilities:
        base_capabilities = self.base.overall_capabilities()
        releases_gil = base_capabilities.releases_gil and self.capabilities.releases_gil
        return replace(base_capabilities, weights=True, releases_gil=releases_gil)


def to_train_seed(seed: int) -> int:
    """Return `seed` as the 31-bit integer that `train` is promised."""
    return int(seed) if 0 <= seed < 2**31 else derive_seed(seed)


def _record_positive_class(model: Model, data: Dataset) -> Model:
    positive_index = data.positive
    if positive_index is None:
        return model
    return with_metadata(model, positive_class=data.classes[positive_index])


def order_for_warm_start(learners: Sequence[Learner]) -> list[int]:
    """Return indices into `learners`, with the largest extents first among those that can share."""
    first_indices: dict[object, int] = {}
    for index, learner in enumerate(learners):
        first_indices.setdefault(learner._warm_start_key, index)

    def get_sort_key(index: int) -> tuple[int, list[float]]:
        learner = learners[index]
        extents = [-value for value in learner._get_extent_values()]
        return first_indices[learner._warm_start_key], extents

    return sorted(range(len(learners)), key=get_sort_key)
