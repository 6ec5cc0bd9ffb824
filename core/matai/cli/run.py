from pathlib import Path
from typing import Annotated

from typer import Argument

from matai.cli import shared


def run_experiment(
    file: Annotated[Path, Argument(help="An experiment's YAML file.")],
    out: shared.OutOption = None,
    jobs: shared.JobsOption = None,
    no_report: shared.NoReportOption = False,
    scheduler: shared.SchedulerOption = None,
    reuse: shared.ReuseOption = None,
    plugin: shared.PluginsOption = None,
    allow: shared.AllowOption = None,
) -> None:
    """Run or resume an experiment, and print the comparison."""
    from matai.api import get_default_output_directory, prepare_experiment

    shared.load_plugins(plugin, allow)
    experiment = prepare_experiment(file)
    shared.run_and_print(
        experiment,
        out or get_default_output_directory(experiment),
        jobs,
        no_report,
        scheduler,
        reuse,
    )
