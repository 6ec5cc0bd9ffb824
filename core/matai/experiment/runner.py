"""Running the fits of an experiment that are not yet stored."""

from collections.abc import Sequence
from pathlib import Path

from matai.base.errors import StoreError
from matai.base.parallel import limit_native_threads, resolve_job_count
from matai.base.progress import open_progress_bar
from matai.base.text import format_count
from matai.base.user_warnings import log_warning
from matai.experiment.compatibility import check_compatibility
from matai.experiment.local import run_locally
from matai.experiment.plan import Plan, make_folds, make_plan
from matai.experiment.recorder import ResultRecorder
from matai.experiment.scheduling import BatchQueue
from matai.experiment.scoring import ScoreTable
from matai.experiment.spec import Experiment
from matai.experiment.store import FILE_NAME, Store, lock_directory
from matai.registry import Registry

OUTPUT_FILE_NAMES = ("scores.csv", "curves.csv", "report.html")


def run_experiment(
    experiment: Experiment,
    registry: Registry,
    output_directory: Path | None,
    jobs: int | None = None,
    scheduler: str | None = None,
    reuse: Sequence[Path] = (),
) -> ScoreTable:
    """Run `experiment` with the components in `registry`, and return its score table.

    Fits are stored in `output_directory`, or in a temporary file if it is None. They run on
    `jobs` cores, or on the Dask cluster at the address `scheduler`. Matching fits are copied from
    the output directories in `reuse`.
    """
    core_count = resolve_job_count(jobs)
    reused_stores = [Store(directory) for directory in reuse]
    folds = make_folds(experiment)
    compatibility = check_compatibility(experiment)
    if output_directory and not (output_directory / FILE_NAME).exists():
        for name in OUTPUT_FILE_NAMES:
            if (output_directory / name).exists():
                raise StoreError(
                    f"This directory has a {name} but no store, so a run would overwrite it. "
                    "Move the file, or choose another directory.",
                    output_directory,
                )
    with lock_directory(output_directory), limit_native_threads():
        store = Store(output_directory, create=True)
        with store.open_transaction():
            plan = make_plan(experiment, folds, compatibility, registry, store, reused_stores)
            store.add_run(plan.manifest)
        if reused_stores and not plan.stored_count:
            log_warning("No fit could be reused: the data, folds, seed, parameters or code differ.")
        if plan.stored_count:
            log_warning(
                f"{format_count(plan.stored_count, 'fit')} already stored, {len(plan):,} to do."
            )
        score_table = ScoreTable(store, plan.manifest, registry, experiment.evaluators)
        if len(plan):
            _run_plan(plan, score_table, core_count, scheduler)
        score_table.compute_scores(plan.manifest.metrics)
    return score_table


def _run_plan(plan: Plan, score_table: ScoreTable, core_count: int, scheduler: str | None) -> None:
    queue = BatchQueue(plan.iter_batches(), len(plan), plan.context)
    with open_progress_bar() as show_progress:
        recorder = ResultRecorder(plan, score_table, show_progress)
        if scheduler:
            from matai.experiment.cluster import run_on_cluster

            run_on_cluster(queue, plan.context, scheduler, recorder)
        else:
            run_locally(queue, plan.context, core_count, recorder)
