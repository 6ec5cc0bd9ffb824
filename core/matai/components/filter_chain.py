"""Fitting filters in sequence, and the model that applies them."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from matai.base.errors import DataError, MataiError, UnsupportedDataError
from matai.base.seeds import derive_seed
from matai.base.text import escape_control_characters
from matai.base.timing import get_active_seconds
from matai.columns.schema import Schema
from matai.components.component import Component
from matai.components.estimator import Estimator
from matai.components.filter import Filter, Transform
from matai.components.fold_cache import FoldCache
from matai.components.record import Record, require
from matai.components.wrapper import Wrapper
from matai.data.alignment import mark_transformed
from matai.data.dataset import Dataset
from matai.data.lineage import get_row_ids, with_lineage, with_row_ids

if TYPE_CHECKING:
    from matai.export.query import Query

# Limits of the cache of a feature selector's inner fits, which holds each one's row indices.
MAX_CACHED_REFITS = 12
MAX_CACHED_ROWS = 20_000


class NoColumnsError(DataError):
    """A filter has dropped every feature."""


class UnsupportedFilterError(UnsupportedDataError):
    """A filter does not support its input. `unsupported_reason` follows a learner's name."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"The filter {name} {reason}. Leave it out.")
        self.unsupported_reason = f"has the filter {name}, which {reason}"


class FilterStep(Record):
    """One fitted filter. `transform` is None if it only resampled rows."""

    stored_name = "FilterStep"
    stored_field_names: ClassVar = {"supports_text": "takes_text", "is_supervised": "supervised"}

    name: str
    transform: Transform | None
    supports_text: bool
    is_supervised: bool

    def apply(self, data: Dataset) -> Dataset:
        if self.transform is None:
            return data
        rows = self.transform.apply(_drop_text_features(data, self.supports_text))
        if not isinstance(rows, Dataset) or len(rows) != len(data):
            raise MataiError(f"The filter {self.name}'s `apply` must return a Dataset of its rows.")
        return _restore_text_features(rows, data, self.supports_text)

    def check(self, schema: Schema) -> None:
        require(isinstance(self.transform, Transform | None), "a filter is malformed")


def _drop_text_features(data: Dataset, supports_text: bool) -> Dataset:
    """Return `data` without its text features, unless the filter supports them."""
    if supports_text or not data.schema.has_text:
        return data
    return data.ignoring(_list_text_names(data))


def _restore_text_features(rows: Dataset, source: Dataset, supports_text: bool) -> Dataset:
    """Return `rows` with the features that `_drop_text_features` removed from `source`."""
    if supports_text or not source.schema.has_text:
        return rows
    names = [*rows.schema.names, *_list_text_names(source)]
    features = rows._table.select(rows._table.index_by_name[name] for name in names)
    return rows._replace(schema=Schema(features.attributes, rows.target), _features=features)


def _list_text_names(data: Dataset) -> list[str]:
    return [feature.name for feature in data.features if feature.kind == "string"]


class FilterChain(Transform):
    """Fitted filters, in order."""

    stored_name = "Chain"

    steps: tuple[FilterStep, ...] = ()

    def apply(self, data: Dataset) -> Dataset:
        for step in self.steps:
            data = step.apply(data)
        return mark_transformed(data)

    def apply_sql(self, query: Query, cells: dict[str, str]) -> dict[str, str]:
        for step in self.steps:
            if step.transform is None:
                continue
            try:
                cells = step.transform.apply_sql(query, cells)
            except NotImplementedError:
                raise MataiError(
                    f"The filter {step.name} does not export as SQL or Python. Predict with the "
                    "saved model instead."
                ) from None
        return cells

    def list_computing_filters(self) -> list[str]:
        """Return the names of the filters that compute columns."""
        return [
            step.name for step in self.steps if step.transform and step.transform.computes_columns
        ]

    def describe(self) -> str:
        lines = ["Filters"]
        for step in self.steps:
            summary = step.transform.describe() if step.transform else ""
            text = f"  {step.name}: {summary}" if summary else f"  {step.name}"
            lines += map(escape_control_characters, text.split("\n"))
        return "\n".join(lines)

    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = {}
        for step in self.steps:
            if step.transform:
                details |= step.transform.details()
        return details


def make_filter_key(component: Component) -> tuple[type, str]:
    """Return a hashable key for the type and parameters of `component`, which caches it."""
    if "_filter_key" not in vars(component):
        vars(component)["_filter_key"] = json.dumps(component.spec, default=repr)
    return type(component), vars(component)["_filter_key"]


class FilterChainFitter:
    """Fits filters in sequence. `data` is the training rows after the filters added so far."""

    def __init__(self, data: Dataset, seed: int, fold_cache: FoldCache | None = None) -> None:
        self.data = data
        self._seed = seed
        self._fold_cache = fold_cache
        self._steps: list[FilterStep] = []
        self._cache_key: tuple[Any, ...] = (seed, data.schema.has_text)

    @property
    def chain(self) -> FilterChain:
        return FilterChain(steps=tuple(self._steps))

    def add_filters(self, filters: Iterable[Filter]) -> FilterChainFitter:
        """Fit each of `filters`, after any adapters that it needs, and return this fitter."""
        for component in filters:
            self.add_filters(component.select_adapters(self.data))
            self._cache_key += (make_filter_key(component),)
            cache = self._fold_cache.filter_steps if self._fold_cache else {}
            if self._fold_cache and self._cache_key in cache:
                self._fold_cache.saved_seconds += cache[self._cache_key][2]
                _clear_refit_cache(cache[self._cache_key][1])
            else:
                start_time = get_active_seconds()
                step, rows = self._fit_filter(component)
                cache[self._cache_key] = (step, rows, get_active_seconds() - start_time)
            step, self.data, _ = cache[self._cache_key]
            self._steps.append(step)
        return self

    def _fit_filter(self, component: Filter) -> tuple[FilterStep, Dataset]:
        step, rows = _fit_step(component, self.data, derive_seed(self._seed, component.name))
        if self.data.features and not rows.features:
            raise NoColumnsError(
                f"The filter {component.name} leaves {rows.name} no columns. Change or remove it."
            )
        return step, rows


def _fit_step(component: Filter, data: Dataset, seed: int) -> tuple[FilterStep, Dataset]:
    """Return the fitted filter and its output, from which inner folds can refit it."""
    supports_text = component.effective_capabilities().text
    source = with_row_ids(data)
    visible_rows = _drop_text_features(source, supports_text)
    if reason := component.find_unsupported_reason(visible_rows):
        raise UnsupportedFilterError(component.name, reason)
    rows = component.resample(visible_rows, seed)
    is_valid = isinstance(rows, Dataset) and len(rows) > 0
    transform, transformed = component.train_and_apply(rows, seed) if is_valid else (None, None)
    if not (is_valid and isinstance(transform, Transform | None)):
        raise MataiError(
            f"The filter {component.name} must return a matai.Transform from `train`, and a "
            "Dataset with some rows from `resample`."
        )
    step = FilterStep(
        name=component.name,
        transform=transform,
        supports_text=supports_text,
        is_supervised=component.is_supervised(),
    )
    rows = _restore_text_features(rows, source, supports_text)
    if transformed is None:
        rows = step.apply(rows)
    else:
        rows = _restore_text_features(transformed, rows, supports_text)
    if rows is source:
        return step, data
    if not component.refit_in_inner_folds:
        return step, rows
    return step, with_lineage(rows, source, _Refitter(component, seed, source, step))


class _Refitter:
    """Refits a filter on inner training sets of `source`.

    Nested validation, as of a pruned tree inside `tune`, meets the same sets once for each
    candidate. The output of a feature selector is only a view, so it is cached.
    """

    def __init__(self, component: Filter, seed: int, source: Dataset, step: FilterStep) -> None:
        self._component = component
        self._seed = seed
        is_selector = step.transform is not None and not step.transform.computes_columns
        self._table = source._table if is_selector and len(source) <= MAX_CACHED_ROWS else None
        self.cache: dict[Hashable, tuple[Dataset, Callable[[Dataset], Dataset]]] = {}

    def __call__(self, data: Dataset) -> tuple[Dataset, Callable[[Dataset], Dataset]]:
        if data._table is not self._table:
            return _refit_step(self._component, self._seed, data)
        arrays = data._row_indices, data.weights, get_row_ids(data)
        roles = data._features, data._target, data._group, data._lineage, data._has_absolute_weights
        key = roles, *(array.tobytes() for array in arrays)
        result = self.cache.get(key) or _refit_step(self._component, self._seed, data)
        if len(self.cache) < MAX_CACHED_REFITS:
            self.cache[key] = result
        return result


def _clear_refit_cache(data: Dataset) -> None:
    """Discard another learner's inner fits, which the next learner's fit time would omit."""
    if data._lineage and isinstance(data._lineage.refit, _Refitter):
        data._lineage.refit.cache.clear()


def _refit_step(
    component: Filter, seed: int, data: Dataset
) -> tuple[Dataset, Callable[[Dataset], Dataset]]:
    """Fit a filter on an inner training set, where an earlier one may have left it no input."""
    if component.find_unsupported_reason(
        _drop_text_features(data, component.effective_capabilities().text)
    ):
        return data, FilterChain().apply
    data, adapt = _refit_adapters(component, seed, data)
    step, rows = _fit_step(component, data, seed)
    return rows, lambda new_rows: step.apply(adapt(new_rows))


def _refit_adapters(
    estimator: Estimator, seed: int, data: Dataset
) -> tuple[Dataset, Callable[[Dataset], Dataset]]:
    """Fit the adapters that `estimator` needs on an inner training set.

    Refitted filters can keep other rows and columns than they did on the outer training set, and
    so pass on missing values or categories that no adapter was needed for there.
    """
    chain, rows = fit_filters(estimator.select_adapters(data), data, seed)
    return rows, chain.apply


def with_adapter_lineage(data: Dataset, estimator: Estimator, seed: int) -> Dataset:
    """Return `data`, marked so that its inner folds are adapted to `estimator` too."""
    if data._lineage is None or estimator.effective_capabilities().supports_all_features:
        return data
    return with_lineage(data, data, partial(_refit_adapters, estimator, seed))


def fit_filters(filters: Iterable[Filter], data: Dataset, seed: int) -> tuple[FilterChain, Dataset]:
    """Return `filters` fitted in sequence to `data` with `seed`, and the filtered rows.

    A learner calls this inside `train`.
    """
    fitter = FilterChainFitter(data, seed).add_filters(filters)
    return fitter.chain, fitter.data


class FilteredModel(Wrapper):
    """A model that applies `chain` to new rows before `base` scores them."""

    stored_name = "FilteredModel"

    chain: FilterChain

    def transform(self, data: Dataset) -> Dataset:
        return self.chain.apply(data) if self.chain.list_computing_filters() else data

    def transform_sql(self, query: Query, cells: dict[str, str]) -> dict[str, str]:
        if not self.chain.list_computing_filters():
            return self._recode_categories(query, cells)
        if self.schema.has_text:
            raise MataiError(
                "A model of free text does not export as SQL or Python. Predict with the saved "
                "model instead."
            )
        return self.chain.apply_sql(query, cells)

    def list_caveats(self) -> tuple[str, ...]:
        names = ", ".join(self.chain.list_computing_filters())
        if not names:
            return ()
        notes = (step.transform.get_column_note() for step in self.chain.steps if step.transform)
        return (f"Its attributes are as computed by {names}.", *filter(None, notes))

    def describe(self) -> str:
        return f"{self.chain.describe()}\n\n{self.base.describe()}"

    def details(self) -> dict[str, Any]:
        return self.chain.details() | self.base.details()

    def members(self) -> Any:
        return self.base.members()

    @property
    def out_of_bag_error(self) -> float | None:
        """None after a supervised filter, which has used the out-of-bag rows' targets."""
        if any(step.is_supervised for step in self.chain.steps):
            return None
        return self.base.out_of_bag_error

    def check(self, schema: Schema) -> None:
        super().check(schema)
        require(isinstance(self.chain, FilterChain), "the filters are missing")
