"""Conformance checks for filters."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cloudpickle
import numpy as np

from matai.base.arrays import Floats
from matai.columns.schema import Attribute
from matai.components.filter import Filter
from matai.components.filter_chain import FilterChain, fit_filters
from matai.components.model import Model
from matai.data.dataset import Dataset
from matai.data.preparation import prepare_training_data
from matai.persistence.loading import read_model
from matai.testing.samples import CheckCase, assert_true, get_class_counts, make_sample_dataset


class FilterChainModel(Model):
    """A constant model that holds a fitted filter, so that the filter can be saved."""

    chain: FilterChain

    def infer(self, data: Dataset) -> Floats:
        return np.full((len(data), self.schema.output_count), 1 / self.schema.output_count)


def _list_feature_types(data: Dataset) -> list[tuple[str, str]]:
    return [(feature.name, feature.kind) for feature in data.features]


def _list_feature_categories(data: Dataset) -> list[tuple[str, tuple[str, ...]]]:
    return [(feature.name, feature.labels) for feature in data.features]


def _are_datasets_close(first: Dataset, second: Dataset) -> bool:
    if len(first) != len(second) or _list_feature_types(first) != _list_feature_types(second):
        return False
    indices = [index for index, feature in enumerate(first.features) if feature.kind != "string"]
    return bool(
        np.allclose(first.X[:, indices], second.X[:, indices], rtol=1e-9, atol=1e-9, equal_nan=True)
    )


class _FilterChecks:
    """Each public method is a check: its name is the title, and its docstring is the hint."""

    def __init__(self, component: Filter, class_count: int) -> None:
        self.filter = component
        self.capabilities = component.overall_capabilities()
        self.class_count = class_count

    def _make_dataset(self, seed: int = 0, missing_fraction: float = 0) -> Dataset:
        data = make_sample_dataset(self.capabilities, self.class_count, seed, missing_fraction)
        row_indices = np.arange(len(data))
        if self.capabilities.text:
            texts = tuple(f"word{index % 3} word{index % 7} rare{index}" for index in row_indices)
            data = data.with_columns({Attribute("note", "string", texts): row_indices})
        # The classes are imbalanced, so that a resampling filter changes the rows.
        is_selected = (row_indices < 60) | (row_indices % 3 == 0)
        return prepare_training_data(data.take(is_selected), text=True)

    def _fit_filter(self, missing_fraction: float = 0) -> tuple[FilterChain, Dataset]:
        return fit_filters([self.filter], self._make_dataset(missing_fraction=missing_fraction), 1)

    def fits_without_error(self) -> None:
        """This fails on a simple dataset with no missing values, so fix it first."""
        self._fit_filter()

    def outputs_same_columns_for_new_rows(self) -> None:
        """Choose the output columns and categories in `train`, and read no target in `apply`."""
        chain, training = self._fit_filter()
        test = chain.apply(self._make_dataset(seed=9).take([0]).without_target())
        assert_true(
            _list_feature_categories(test) == _list_feature_categories(training),
            "The output columns for new rows differ from those for the training rows.",
        )
        assert_true(isinstance(chain.describe(), str), "`describe` does not return a string.")

    def learns_nothing_from_new_rows(self) -> None:
        """Compute statistics such as means in `train`. `apply` must treat rows independently."""
        for missing_fraction in (0, 0.2) if self.capabilities.missing else (0,):
            chain, _ = self._fit_filter(missing_fraction)
            test = self._make_dataset(9, missing_fraction).without_target()
            expected = chain.apply(test)
            for row_indices in (np.arange(len(test))[::-3][:10], [5]):
                actual = chain.apply(test.take(row_indices))
                assert_true(
                    _are_datasets_close(actual, expected.take(row_indices)),
                    "A row's output depends on the other rows in the batch.",
                )
            other_chain, _ = self._fit_filter(missing_fraction)
            other_chain.apply(self._make_dataset(5, missing_fraction).without_target())
            assert_true(
                _are_datasets_close(other_chain.apply(test), expected),
                "The output depends on earlier calls to `apply`.",
            )

    def does_not_leak_the_target(self) -> None:
        """Read `data.y` only in `train`: new rows have no target."""
        chain, _ = self._fit_filter()
        test = self._make_dataset(seed=9)
        assert_true(
            _are_datasets_close(chain.apply(test), chain.apply(test.without_target())),
            "The output of `apply` depends on the target.",
        )

    def is_deterministic_for_a_seed(self) -> None:
        """Draw random numbers only from `np.random.default_rng(seed)`."""
        _, first = self._fit_filter()
        _, second = self._fit_filter()
        assert_true(
            _are_datasets_close(first, second) and np.array_equal(first.y, second.y),
            "Two fits with the same data and seed give different outputs.",
        )

    def is_picklable(self) -> None:
        """Worker processes unpickle it: keep locks and open files out of it and its globals."""
        copy = pickle.loads(cloudpickle.dumps(self.filter))
        assert_true(copy.spec == self.filter.spec, "The unpickled filter has different parameters.")

    def saves_and_loads(self) -> None:
        """Store all that `apply` needs in annotated fields, or declare `saveable=False`."""
        chain, _ = self._fit_filter()
        test = self._make_dataset(seed=9).without_target()
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model.matai")
            FilterChainModel(chain=chain).bind(test.schema, self.filter.spec).save(path)
            loaded = read_model(path)
        assert isinstance(loaded, FilterChainModel)
        assert_true(
            _are_datasets_close(loaded.chain.apply(test), chain.apply(test)),
            "The filter's output changes after saving and loading.",
        )


def iter_cases(component: Filter) -> Iterator[CheckCase]:
    """Yield the checks that apply to the filter `component`, for each task that it supports."""
    capabilities = component.overall_capabilities()
    names = [name for name in vars(_FilterChecks) if not name.startswith("_")]
    if not capabilities.saveable:
        names.remove("saves_and_loads")
    for task, class_count in get_class_counts(capabilities).items():
        suite = _FilterChecks(component, class_count)
        if component.find_unsupported_reason(suite._make_dataset()):
            continue
        for name in names:
            method = getattr(suite, name)
            yield f"{name.replace('_', ' ')} (filter, {task})", method.__doc__, method
