"""Conformance checks for learners, selected by their declared capabilities."""

import pickle
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import cloudpickle
import numpy as np

from matai.base.arrays import Floats
from matai.columns.column import Column
from matai.columns.table import Table
from matai.components.capabilities import Capabilities
from matai.components.evaluator import compute_error
from matai.components.fold_batch import FoldBatch
from matai.components.inner_folds import list_folds
from matai.components.learner import Learner
from matai.data.dataset import Dataset
from matai.data.folds import assign_folds
from matai.data.preparation import prepare_training_data
from matai.ensembles import Ensemble
from matai.ensembles.model import pack_members
from matai.persistence.loading import read_model
from matai.testing.samples import (
    CATEGORICAL_FEATURE,
    CheckCase,
    assert_true,
    get_class_counts,
    make_sample_dataset,
    with_constant_column,
)


def _are_close(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-12))


def _reverse_features_and_categories(data: Dataset) -> Dataset:
    """Return the rows of `data`, with the features and their categories in reverse order."""
    columns = []
    for feature in reversed(data.features):
        values = data.column(feature.name)
        if feature.has_labels:
            reversed_feature = replace(feature, labels=feature.labels[::-1])
            columns.append(Column(reversed_feature, len(feature.labels) - 1 - values))
        else:
            columns.append(Column(feature, values))
    return Dataset.from_table(Table([*columns, Column(data.target, data.y)]), data.name)


def _get_native_capabilities(learner: Learner) -> Capabilities:
    """Return the capabilities of `learner`, without feature types that need a filter."""
    native = learner.effective_capabilities()
    return replace(
        learner.overall_capabilities(),
        numeric=native.numeric,
        nominal=native.nominal,
        missing=native.missing,
    )


class _LearnerChecks:
    """Each public method is a check: its name is the title, and its docstring is the hint."""

    def __init__(self, learner: Learner, class_count: int) -> None:
        self.learner = learner
        self.make_dataset = partial(
            make_sample_dataset, _get_native_capabilities(learner), class_count
        )

    def _make_test_dataset(self) -> Dataset:
        return self.make_dataset(seed=9)

    def _fit_and_score(self, data: Dataset) -> Floats:
        return self.learner.fit(data, 1).scores(self._make_test_dataset())

    def returns_valid_predictions(self) -> None:
        """This fails on a simple dataset with no missing values, so fix it first."""
        model = self.learner.fit(self.make_dataset())
        model.scores(self._make_test_dataset())
        model.scores(self._make_test_dataset().take([0]))
        assert_true(isinstance(model.describe(), str), "`describe` does not return a string.")

    def is_no_worse_than_a_constant_prediction(self) -> None:
        """`infer` must return a probability for each of `data.classes` in order, or the target."""
        test = self._make_test_dataset()
        constant = test.prior().argmax() if test.classes else test.prior()[0]
        baseline_error = compute_error(np.full(len(test), constant), test)
        error = compute_error(self.learner.fit(self.make_dataset()).predict_codes(test), test)
        assert_true(
            error < 1.15 * baseline_error,
            f"The test error is {error:.3g}, and that of a constant is {baseline_error:.3g}.",
        )

    def aligns_new_rows_to_its_own_schema(self) -> None:
        """If `train` transforms the data, repeat that in the `transform` of a `matai.Wrapper`."""
        data = self.make_dataset()
        test = self._make_test_dataset()
        model = self.learner.fit(data)
        assert_true(
            _are_close(model.scores(_reverse_features_and_categories(test)), model.scores(test)),
            "The scores depend on the order of the columns or categories in the new rows.",
        )
        reversed_model = self.learner.fit(_reverse_features_and_categories(data))
        members = pack_members([model, reversed_model], data.schema)
        ensemble = Ensemble(member_weights=np.full(2, 0.5), **members)
        actual = ensemble.bind(data.schema, self.learner.spec).scores(test)
        expected = (model.scores(test) + reversed_model.scores(test)) / 2
        assert_true(_are_close(actual, expected), "The model's scores change inside an ensemble.")

    def is_deterministic_for_a_seed(self) -> None:
        """Draw random numbers only from `np.random.default_rng(seed)`, and use no global state."""
        first = self._fit_and_score(self.make_dataset())
        second = self._fit_and_score(self.make_dataset())
        assert_true(
            _are_close(first, second),
            "Two fits with the same data and seed give different scores.",
        )

    def does_not_modify_its_input(self) -> None:
        """Copy `data.X`, `data.y` or `data.weights` before modifying them."""
        data = prepare_training_data(self.make_dataset())
        test = self.make_dataset().without_target()
        self.learner.fit(data).scores(test)
        original = self.make_dataset()
        for name, actual, expected in (
            ("The training `data.X`", data.X, original.X),
            ("The test `data.X`", test.X, original.X),
            ("`data.y`", data.y, original.y),
            ("`data.weights`", data.weights, original.weights),
        ):
            assert_true(np.array_equal(actual, expected), f"{name} was modified in place.")

    def keeps_no_state_between_fits(self) -> None:
        """Store fitted values in the model that `train` returns, not in the learner or a global."""
        first_data = self.make_dataset()
        second_data = self.make_dataset(seed=5).take(first_data.y < np.median(first_data.y) + 0.5)
        test = self._make_test_dataset()
        first_model = self.learner.fit(first_data)
        first_scores = first_model.scores(test).copy()
        second_model = self.learner.fit(second_data)
        assert_true(
            _are_close(first_model.scores(test), first_scores),
            "A later fit changed an earlier model's scores.",
        )
        second_scores = second_model.scores(test).copy()
        for data, expected in ((first_data, first_scores), (second_data, second_scores)):
            assert_true(
                _are_close(self._fit_and_score(data), expected),
                "An earlier fit changed a later model's scores.",
            )

    def predicts_rows_independently(self) -> None:
        """Compute statistics such as means and standard deviations in `train`, not in `infer`."""
        model = self.learner.fit(self.make_dataset())
        test = self._make_test_dataset()
        row_indices = np.arange(len(test))[::-3][:10]
        assert_true(
            _are_close(model.scores(test.take(row_indices)), model.scores(test)[row_indices]),
            "A row's scores depend on the other rows in the batch.",
        )

    def scores_a_batch_as_it_scores_single_folds(self) -> None:
        """`fit_and_score_batch` must use each fold's training rows alone, as `train` does."""
        data = prepare_training_data(self.make_dataset())
        folds = list_folds(assign_folds(data, 3, 1))
        training_rows = [fold.get_training_rows(len(data)) for fold in folds]
        batch = FoldBatch(data, training_rows, [fold.test for fold in folds], range(len(folds)))
        result = self.learner.fit_and_score_batch(batch)
        if result is None:
            return
        expected = [
            self.learner.fit(data.take(rows), seed).scores(data.take(fold.test))
            for rows, fold, seed in zip(training_rows, folds, batch.seeds, strict=True)
        ]
        assert_true(
            np.array_equal(np.reshape(result.scores, (len(data), -1)), np.vstack(expected)),
            "The scores of a batch differ from those of its folds fitted one at a time.",
        )

    def is_thread_safe(self) -> None:
        """Share no buffers between fits, or declare `releases_gil=False`."""
        datasets = [self.make_dataset(seed=seed) for seed in range(4)]
        sequential_scores = [self._fit_and_score(data) for data in datasets]
        with ThreadPoolExecutor(4) as pool:
            concurrent_scores = list(pool.map(self._fit_and_score, datasets * 3))
        assert_true(
            all(map(_are_close, sequential_scores * 3, concurrent_scores, strict=True)),
            "Concurrent fits give different scores from sequential fits.",
        )

    def is_picklable(self) -> None:
        """Worker processes unpickle it: keep locks and open files out of it and its globals."""
        copy = pickle.loads(cloudpickle.dumps(self.learner))
        assert_true(
            copy.spec == self.learner.spec, "The unpickled learner has different parameters."
        )

    def uses_row_weights(self) -> None:
        """Use `data.weights` in `train`, or declare `weights=False`."""
        data = self.make_dataset()
        for feature in data.features:
            data = with_constant_column(data, feature.name, 1.0)
        is_reweighted = data.y < 0.5
        downweighted = self._fit_and_score(data.with_weights(np.where(is_reweighted, 0.05, 1)))
        upweighted = self._fit_and_score(data.with_weights(np.where(is_reweighted, 20, 1)))
        # The reweighted rows have the first class, or the lowest numeric targets.
        shift = (upweighted - downweighted)[:, 0].mean() * (1 if data.classes else -1)
        assert_true(
            shift > 0.02,
            "Raising some rows' weights from 0.05 to 20 does not move the predictions "
            "towards their targets.",
        )

    def accepts_missing_values(self) -> None:
        """Handle NaN in `data.X`, in `train` and in `infer`, or declare `missing=False`."""
        incomplete = self.make_dataset(missing_fraction=0.2)
        with_nan_column = with_constant_column(incomplete, incomplete.features[0].name, np.nan)
        for data in (incomplete, with_nan_column, self.make_dataset()):
            model = self.learner.fit(data)
            model.scores(incomplete)
            model.scores(with_nan_column)

    def accepts_unseen_categories(self) -> None:
        """Size lookup tables by `len(feature.labels)`, or declare `nominal=False`."""
        unseen_code = len(CATEGORICAL_FEATURE.labels) - 1.0
        test = with_constant_column(
            self._make_test_dataset(), CATEGORICAL_FEATURE.name, unseen_code
        )
        self.learner.fit(self.make_dataset()).scores(test)

    def accepts_classes_with_no_training_rows(self) -> None:
        """A fold may lack a class. Return a column for each of `data.classes`, with no NaN."""
        data = self.make_dataset()
        for class_code in (0, len(data.classes) - 1):
            model = self.learner.fit(data.take(data.y != class_code))
            predicted = model.predict_codes(self._make_test_dataset())
            assert_true(
                (predicted == class_code).mean() < 0.5,
                "The model mostly predicts a class that has no training rows.",
            )

    def accepts_constant_columns(self) -> None:
        """Guard against division by a standard deviation or range of zero."""
        data = self.make_dataset()
        self._fit_and_score(with_constant_column(data, data.features[0].name, 1.0))

    def saves_and_loads(self) -> None:
        """Store all that `infer` needs in annotated fields, or declare `saveable=False`."""
        model = self.learner.fit(self.make_dataset())
        test = self._make_test_dataset()
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model.matai")
            model.save(path)
            loaded = read_model(path)
        assert_true(
            np.array_equal(loaded.scores(test), model.scores(test)),
            "The scores change after saving and loading.",
        )


def iter_cases(learner: Learner) -> Iterator[CheckCase]:
    """Yield the checks that apply to `learner`, for each task that it supports."""
    capabilities = _get_native_capabilities(learner)
    for task, class_count in get_class_counts(capabilities).items():
        if not getattr(capabilities, task):
            continue
        is_applicable = {
            "scores_a_batch_as_it_scores_single_folds": (
                "fit_and_score_batch" in vars(type(learner)) and not learner._filters
            ),
            "is_thread_safe": capabilities.releases_gil,
            "uses_row_weights": capabilities.weights,
            "accepts_missing_values": capabilities.missing,
            "accepts_unseen_categories": capabilities.nominal,
            "accepts_classes_with_no_training_rows": class_count > 0,
            "saves_and_loads": capabilities.saveable,
        }
        suite = _LearnerChecks(learner, class_count)
        for name in vars(_LearnerChecks):
            if not name.startswith("_") and is_applicable.get(name, True):
                method = getattr(suite, name)
                yield f"{name.replace('_', ' ')} ({task})", method.__doc__, method
