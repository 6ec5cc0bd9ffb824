"""Checks, before any fit, which learners support which datasets and with which adapters."""

from collections import Counter
from functools import cache, partial
from typing import NamedTuple

from matai.base.errors import DataError, SpecError
from matai.base.user_warnings import suppress_warnings
from matai.components.filter_chain import FilterChainFitter, NoColumnsError, UnsupportedFilterError
from matai.components.fold_cache import FoldCache
from matai.components.learner import Learner
from matai.data.dataset import Dataset
from matai.data.preparation import prepare_training_data
from matai.experiment.spec import Experiment


class Compatibility(NamedTuple):
    unsupported_reason: str | None
    adapter_names: str = ""


def check_compatibility(experiment: Experiment) -> dict[tuple[str, str], Compatibility]:
    """Return the compatibility of each (dataset name, learner label) pair of `experiment`.

    Raises a SpecError if a learner has a filter that supports none of the datasets.
    """
    results = {}
    unsupported_counts: Counter[str] = Counter()
    # The timeout does not apply in this process, so with one no filter is fitted: it might hang.
    should_fit_filters = experiment.timeout is None
    for source in experiment.sources:
        fold_cache = FoldCache(source.get_training_rows())
        prepare = cache(partial(_prepare_rows, fold_cache.training_data))
        for label, learner in experiment.learners.items():
            data = prepare(learner.overall_capabilities().text)
            try:
                results[source.name, label] = _check_learner(
                    learner, data, fold_cache, should_fit_filters
                )
            except UnsupportedFilterError as error:
                results[source.name, label] = Compatibility(error.unsupported_reason)
                unsupported_counts[label] += 1
    for label, dataset_count in unsupported_counts.items():
        if dataset_count == len(experiment.sources):
            reason = results[experiment.sources[0].name, label].unsupported_reason
            raise SpecError(f"{label} {reason}. Change or remove the filter.")
    return results


def _check_learner(
    learner: Learner, data: Dataset | None, fold_cache: FoldCache | None, should_fit_filters: bool
) -> Compatibility:
    """Check `learner` and its filters on `rows`, and its base learners on the filters' output."""
    if data is None:
        return Compatibility("takes no free text")
    if learner._filters:
        learner.check_filters(data)
    if reason := learner.find_unsupported_reason(data):
        return Compatibility(reason)
    if learner._filters:
        filtered = _try_filters(learner, data, fold_cache) if should_fit_filters else None
        if filtered is None:
            return Compatibility(None, _format_adapter_names(learner, data))
        if _prepare_rows(filtered, learner.effective_capabilities().text) is None:
            return Compatibility("takes no free text")
        data = filtered
        fold_cache = None
    for base in learner.list_base_learners():
        base_data = _prepare_rows(data, base.overall_capabilities().text)
        if reason := _check_learner(
            base, base_data, fold_cache, should_fit_filters
        ).unsupported_reason:
            return Compatibility(f"has the learner {base.name}, which {reason}")
    return Compatibility(None, _format_adapter_names(learner, data))


def _prepare_rows(data: Dataset, accepts_text: bool) -> Dataset | None:
    try:
        return prepare_training_data(data, accepts_text)
    except DataError:
        return None


def _try_filters(learner: Learner, data: Dataset, fold_cache: FoldCache | None) -> Dataset | None:
    """Return the filters' output, or None after an error that is left for the fits to report."""
    try:
        with suppress_warnings():
            return (
                FilterChainFitter(data, 1, fold_cache)
                .add_filters(learner.select_filters(data))
                .data
            )
    except NoColumnsError, UnsupportedFilterError:
        raise
    except Exception:
        return None


def _format_adapter_names(learner: Learner, data: Dataset) -> str:
    names = []
    for component in learner.iter_components():
        # The adapters of a nested learner with filters depend on those filters' output.
        if not isinstance(component, Learner) or (component is not learner and component._filters):
            continue
        for adapter in component.select_adapters(data):
            if "missing" not in adapter.default_for or data.find_features_with_missing():
                names.append(adapter.name)
    return " and ".join(dict.fromkeys(names))
