"""Training one model, and evaluating its learner."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from matai.base.arrays import Array
from matai.base.errors import MataiError
from matai.base.files import FilePath
from matai.base.parallel import limit_native_threads, resolve_job_count, use_fit_threads
from matai.base.user_warnings import suppress_warnings
from matai.components.model import Model
from matai.data.dataset import Dataset
from matai.data.preparation import prepare_training_data, require_features
from matai.experiment.runner import run_experiment
from matai.experiment.shorthand import format_spec
from matai.experiment.spec import Experiment
from matai.inspection.evaluation import build_predictions
from matai.inspection.held_out import measure_on_held_out_rows
from matai.io.test_file import is_test_copy_of_training
from matai.registry import Registry
from matai.report.summary import format_summary

RESUBSTITUTION_HEADING = "On the training rows, which flatter the model: it has seen them"


@dataclass(frozen=True)
class TrainingResult:
    """A `model` fitted to all the rows, and a `summary` of how its learner scores."""

    model: Model
    summary: str
    failures: list[str]

    def __str__(self) -> str:
        return f"{self.model}\n\n{self.summary}"


def train(
    experiment: Experiment,
    registry: Registry,
    evaluation: Any,
    jobs: int | None,
    out: FilePath | None,
) -> TrainingResult:
    """Return the experiment's one learner fitted to its one dataset, saved to `out` if given.

    `evaluation` is None for no summary, "training", or anything else for the splitter's folds.
    """
    if len(experiment.sources) > 1 or len(experiment.learners) > 1:
        raise MataiError("Training takes one dataset and one learner. Use `compare` for more.")
    (source,), ((label, learner),) = experiment.sources, experiment.learners.items()
    if out is not None and not learner.overall_capabilities().saveable:
        raise MataiError(
            f"{label} models cannot be saved without pickle, which model files never hold. "
            "Train without saving, or choose another learner."
        )
    rows = source.get_training_rows()
    require_features(prepare_training_data(rows, experiment.accepts_text))
    cpu_count = resolve_job_count(jobs)
    with use_fit_threads(cpu_count), limit_native_threads(openmp_threads=cpu_count):
        model = learner.fit(rows, experiment.seed)
        if out is not None:
            measure_on_held_out_rows(model)
    if out is not None:
        model.save(out)
    if evaluation is None or len(source.data) < 2:
        return TrainingResult(model, "", [])
    if evaluation == "training":
        with suppress_warnings():
            text = format_summary(
                [build_predictions(model, rows)], [1], _get_sampling_units(rows), registry
            )
        return TrainingResult(model, f"{RESUBSTITUTION_HEADING}\n\n{text}", [])
    score_table = run_experiment(experiment, registry, None, jobs)
    cell, task = score_table.get_cell(source.name, label), score_table.tasks[source.name]
    if issue := score_table.get_issue(cell):
        return TrainingResult(model, f"No summary: {label} {issue.message}", [issue.message])
    heading = f"On unseen rows, by {format_spec(source.splitter.spec)}"
    if task.group:
        heading += f", with each {task.group} in one fold"
    test_indices = np.concatenate(
        [fit.test_indices for fit in score_table.store.iter_fits(cell.key, task.fold_ids) if fit]
    )
    folds = [fold for fold in score_table.iter_predictions(cell) if fold]
    text = format_summary(
        folds, task.repeat_numbers, _get_sampling_units(source.data)[test_indices], registry
    )
    is_resubstitution = is_test_copy_of_training(source.data)
    return TrainingResult(
        model, f"{RESUBSTITUTION_HEADING if is_resubstitution else heading}\n\n{text}", []
    )


def _get_sampling_units(data: Dataset) -> Array:
    return np.arange(len(data)) if data.groups is None else data.groups
