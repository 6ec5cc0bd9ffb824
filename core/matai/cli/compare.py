from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from matai.cli import shared


def compare_learners(
    data: Annotated[list[Path], Argument(help="Data files.")],
    learner: Annotated[
        list[str] | None,
        Option(
            "--learner", "-l", help='Such as "adtree iterations=20". By default, a standard set.'
        ),
    ] = None,
    evaluator: Annotated[
        list[str] | None,
        Option("--evaluator", "--metric", "-e", help="[default: accuracy or rmse]"),
    ] = None,
    splitter: Annotated[
        str | None,
        Option("--splitter", "-s", help='Such as "cv folds=5". [default: 10 x 10 folds]'),
    ] = None,
    baseline: Annotated[str | None, Option(help="A learner's label. [default: the first]")] = None,
    positive: shared.PositiveOption = None,
    timeout: Annotated[float | None, Option(help="A fit's time limit in seconds.")] = None,
    target: shared.TargetOption = None,
    ignore: shared.IgnoreOption = None,
    task: shared.TaskOption = None,
    read: shared.ReadOption = None,
    seed: shared.SeedOption = 1,
    out: shared.OutOption = None,
    jobs: shared.JobsOption = None,
    no_report: shared.NoReportOption = False,
    scheduler: shared.SchedulerOption = None,
    reuse: shared.ReuseOption = None,
    plugin: shared.PluginsOption = None,
    allow: shared.AllowOption = None,
) -> None:
    """Compare learners without a YAML, and write one beside the results."""
    from matai.api import get_default_output_directory, prepare_experiment
    from matai.experiment.cli_spec import build_cli_spec, write_experiment_file

    shared.load_plugins(plugin, allow)
    dataset_settings = shared.parse_dataset_settings(read, target=target, ignore=ignore, task=task)
    experiment_settings = {
        "seed": seed,
        "baseline": baseline,
        "positive": positive,
        "timeout": timeout,
    }
    spec = build_cli_spec(
        data, dataset_settings, learner or [], splitter, evaluator or [], experiment_settings
    )
    experiment = prepare_experiment(spec)
    spec["learners"] = experiment.raw_spec["learners"]
    output_directory = out or get_default_output_directory(experiment)
    write_experiment_file(spec, output_directory)
    shared.run_and_print(experiment, output_directory, jobs, no_report, scheduler, reuse)
