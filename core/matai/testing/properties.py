"""Properties of every combination of components that passes validation before fitting."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from matai import api
from matai.base.arrays import Floats
from matai.base.errors import MataiError
from matai.components.component import Component, Spec
from matai.components.learner import Learner
from matai.components.metadata import without_training_context
from matai.components.model import Model
from matai.data.dataset import Dataset
from matai.data.lineage import with_row_ids
from matai.experiment.compatibility import check_compatibility
from matai.experiment.plan import make_folds
from matai.experiment.spec import Experiment
from matai.testing import consistency
from matai.testing.combinations import Combination, sample_combination
from matai.testing.probes import insert_probes
from matai.testing.samples import CheckCase, assert_true

COMBINATIONS_PER_CHECK = 8


class Trial:
    """One combination. The docstring of each `check_` method is the hint shown if it fails."""

    def __init__(self, combination: Combination) -> None:
        self.combination = combination
        self._data = combination.table.build()
        self._training = self._data.take(~combination.table.test_mask)
        self._test = self._data.take(combination.table.test_mask)

    def _prepare(self, learner: Spec, data: Dataset) -> Experiment | None:
        """Return the experiment, or None if it is rejected before any fit."""
        spec = {"datasets": [data], "learners": [learner], "splitter": self.combination.splitter}
        try:
            experiment = api.prepare_experiment(spec)
            (compatibility,) = check_compatibility(experiment).values()
            make_folds(experiment)
        except MataiError:
            return None
        return None if compatibility.unsupported_reason else experiment

    @cached_property
    def experiment(self) -> Experiment | None:
        return self._prepare(self.combination.learner, self._data)

    @cached_property
    def _learner(self) -> Learner:
        return api.learner(self.combination.learner)

    @cached_property
    def _model(self) -> Model:
        return self._learner.fit(self._training)

    def check_cross_validates(self) -> None:
        """Handle this data, or reject it in `capabilities` or `find_unsupported_reason`."""
        _cross_validate(self.experiment)

    def check_predicts_rows_independently(self) -> None:
        """In `infer` and `apply`, a row's result must not depend on the other rows."""
        row_indices = range(min(len(self._test), 4))
        single_rows = [self._model.scores(self._test.take([index]))[0] for index in row_indices]
        batch = self._model.scores(self._test)[row_indices]
        assert_true(
            _are_close(np.array(single_rows), batch),
            "A row's scores differ between a single-row call and a batch.",
        )

    def check_saves_and_loads(self) -> None:
        """Store all that prediction needs in annotated fields, or declare `saveable=False`."""
        if not self._learner.overall_capabilities().saveable:
            return
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "model.matai")
            self._model.save(path)
            loaded = api.load_model(path)
        scores = self._model.scores(self._test)
        assert_true(
            # A matrix product's last bits depend on the memory layout of the aligned rows.
            np.allclose(loaded.scores(self._test), scores, rtol=1e-12, atol=1e-13),
            "The scores change after saving and loading.",
        )
        decisions = self._model.predict(self._test)
        assert_true(
            np.array_equal(loaded.predict(self._test), decisions),
            "The predictions change after saving and loading.",
        )

    def check_printed_model_matches_predictions(self) -> None:
        """Derive printed rules and scorecards from the fields that `infer` and `decide` use."""
        consistency.check_printed_decisions(without_training_context(self._model), self._test)

    def check_exports_match_predictions(self) -> None:
        """The exported SQL and Python must compute the same as `apply` and `infer`."""
        consistency.check_exports(self._model, self._test)

    def check_explanations_sum_to_scores(self) -> None:
        """The mean score plus a row's contributions must equal its positive-class score."""
        consistency.check_explanations(self._model, self._training, self._test)

    def check_ignores_test_rows(self) -> None:
        """Learn only from the rows of `data`, and draw random numbers only from `seed`."""
        table = self.combination.table
        other_model = self._learner.fit(table.build(test_seed=1).take(~table.test_mask))
        assert_true(
            _are_close(other_model.scores(self._test), self._model.scores(self._test)),
            "Changing the test rows changes the model.",
        )

    def check_validates_on_held_out_rows(self) -> None:
        """Make inner folds with `matai.iter_inner_folds`, which refits the filters in each."""
        learner = insert_probes(self.combination.learner)
        _cross_validate(self._prepare(learner, with_row_ids(self._data)))


PROPERTIES = [name for name in vars(Trial) if name.startswith("check_")]


def _are_close(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first, second, rtol=1e-7, atol=1e-9))


def _cross_validate(experiment: Experiment | None) -> None:
    if experiment is None:
        return
    (learner,) = experiment.learners.values()
    if learner.overall_capabilities().releases_gil and not api.run(experiment, jobs=1).failures:
        return
    # Fitting in this process preserves an error's traceback, and starts no worker.
    (source,) = experiment.sources
    data = source.data
    for fold in make_folds(experiment)[source.name]:
        learner.fit_and_score(fold.get_training_data(data), data.take(fold.test).without_target())
    if learner.overall_capabilities().releases_gil:
        raise AssertionError(api.run(experiment, jobs=1).failures[0])


def run_property(trial: Trial, name: str) -> None:
    """Run the check `name` unless `trial` is rejected. Add the combination to any error."""
    try:
        if trial.experiment is not None:
            getattr(trial, name)()
    except Exception as error:
        error.add_note(f"Combination: {trial.combination.describe()}.")
        raise


def iter_cases(component: Component) -> Iterator[CheckCase]:
    """Yield a case for each property, over combinations of `component` with bundled ones."""

    @cache
    def get_trial(seed: int) -> Trial:
        return Trial(sample_combination(seed, component))

    for name in PROPERTIES:
        title = name.removeprefix("check_").replace("_", " ")
        hint = getattr(Trial, name).__doc__
        yield f"{title} (in combination)", hint, partial(_run_trials, get_trial, name)


def _run_trials(get_trial: Callable[[int], Trial], name: str) -> None:
    for seed in range(COMBINATIONS_PER_CHECK):
        run_property(get_trial(seed), name)
