"""The functions behind the command line. Each imports what it needs only when called."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matai.base.files import FilePath
from matai.components.component import normalize_spec
from matai.components.learner import Learner
from matai.components.model import Model
from matai.components.splitter import Splitter
from matai.data.dataset import Dataset
from matai.registry import get_default_registry, load_plugin_file
from matai.registry.catalogue import SESSION_SOURCE

if TYPE_CHECKING:
    from matai.experiment.spec import Experiment
    from matai.results import Results
    from matai.training import TrainingResult

DatasetLike = FilePath | Dataset | Mapping[str, Any]


def learner(
    use: str | Mapping[str, Any] | type[Learner] | Learner, /, **parameters: Any
) -> Learner:
    """Return the learner `use` with validated `parameters`.

    `use` is a name, a string such as "cart max_depth=3", a mapping, a class or a learner.
    """
    from matai.experiment.shorthand import parse_component

    spec = parse_component(use)
    if parameters:
        spec = spec.to_config() if isinstance(spec, Learner) else spec
        spec = normalize_spec(spec) | parameters
    return get_default_registry().build(Learner, spec)


def filtered(data: Dataset, filters: Sequence[Any], seed: int = 1) -> Dataset:
    """Return the features and target of `data` after `filters`, fitted to all rows with `seed`.

    This is for use in other tools. To cross-validate, give a learner the `filters` instead.
    """
    from matai.base.user_warnings import log_warning
    from matai.components.filter import Filter
    from matai.components.filter_chain import fit_filters
    from matai.data.preparation import prepare_training_data
    from matai.experiment.shorthand import parse_component

    registry = get_default_registry()
    encoders = [registry.get_default(Filter, "ordinal")] if data.schema.has_ordinal else []
    components = [
        registry.build(Filter, parse_component(component)) for component in (*encoders, *filters)
    ]
    rows = fit_filters(components, prepare_training_data(data, text=True), seed)[1]
    if supervised := [component.name for component in components if component.is_supervised()]:
        log_warning(
            f"{' and '.join(supervised)} used every row's target, so this output must not be "
            "cross-validated: the scores would be too good. Give a learner the `filters` instead."
        )
    return rows.drop_unused_columns()


def register[Registered](component: Registered) -> Registered:
    """Make `component` usable by name, and return it, so that this also works as a decorator.

    `component` is a class, a criterion function or a plugin file's path.
    """
    if isinstance(component, str | os.PathLike):
        from matai.experiment.code_hash import track_imports

        track_imports(load_plugin_file(get_default_registry(), component))
    else:
        get_default_registry().add(component, SESSION_SOURCE)
    return component


def allow(*packages: str) -> None:
    """Let the `sklearn` learner and filter take estimators from `packages` too."""
    get_default_registry().allowed_packages |= set(packages)


def installed() -> dict[str, list[str]]:
    """Return the names of the available components, by kind."""
    return {kind: sorted(entries) for kind, entries in get_default_registry().entries.items()}


def describe(name: str) -> str:
    """Return the method, capabilities and parameters of the component `name`, as text."""
    from matai.registry.reference import describe_component

    registry = get_default_registry()
    registry.find(None, name)
    return "\n\n".join(
        describe_component(entries[name])
        for entries in registry.entries.values()
        if name in entries
    )


def load_model(path: FilePath) -> Model:
    """Return the model saved at `path`. No code in the file is run."""
    from matai.persistence.loading import read_model

    get_default_registry()
    # Importing these registers the bundled record classes.
    import matai.ensembles
    import matai.linear.model  # noqa: F401

    return read_model(path)


def prepare_experiment(experiment: FilePath | Mapping[str, Any]) -> Experiment:
    """Return `experiment` validated, with its data loaded."""
    from matai.experiment.spec import build_experiment, read_experiment

    if isinstance(experiment, Mapping):
        return build_experiment(experiment, get_default_registry())
    return read_experiment(experiment, get_default_registry())


def _to_paths(paths: FilePath | Sequence[FilePath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]


def get_default_output_directory(experiment: Experiment) -> Path:
    return Path("results", re.sub(r"[^\w.-]+", "-", experiment.name).strip(".-")[:60] or "run")


def run(
    experiment: FilePath | Mapping[str, Any] | Experiment,
    out: FilePath | None = None,
    jobs: int | None = None,
    report: bool = False,
    scheduler: str | None = None,
    reuse: Sequence[FilePath] = (),
) -> Results:
    """Run or resume `experiment`, a YAML file's path or a mapping, and return its results.

    Files are written only if `out`, a directory, or `report` is given. `jobs` is the number of
    cores, and `scheduler` the address of a Dask cluster. Fits that are stored in the directories
    `reuse` are copied.
    """
    from matai.experiment.runner import run_experiment
    from matai.experiment.spec import Experiment
    from matai.results import Results

    if not isinstance(experiment, Experiment):
        experiment = prepare_experiment(experiment)
    output_directory = None if out is None else Path(out)
    if output_directory is None and report:
        output_directory = get_default_output_directory(experiment)
    score_table = run_experiment(
        experiment, get_default_registry(), output_directory, jobs, scheduler, _to_paths(reuse)
    )
    results = Results(score_table, output_directory)
    if output_directory:
        results.write_output_file(output_directory, "scores.csv")
        results.write_output_file(output_directory, "curves.csv")
        if report:
            results.write_output_file(output_directory, "report.html")
    return results


def compare(
    datasets: DatasetLike | Sequence[DatasetLike],
    learners: Sequence[Any] = (),
    *,
    out: FilePath | None = None,
    jobs: int | None = None,
    report: bool = False,
    **settings: Any,
) -> Results:
    """Cross-validate `learners` on `datasets`, and return the results.

    `settings` are an experiment's other keys. `out`, `jobs` and `report` are as for `run`.
    """
    return run({"datasets": datasets, "learners": learners, **settings}, out, jobs, report)


def load_results(
    folder: FilePath | Sequence[FilePath],
    run: int | None = None,
    *,
    learners: Sequence[str] = (),
    datasets: Sequence[str] = (),
    metric: str | None = None,
) -> Results:
    """Return the results stored in `folder`: the latest run, or the run numbered `run`.

    A list of directories and published tables is merged, and `learners` and `datasets` select from
    it. `metric` is what the published tables hold: by default, the first run's first.
    """
    from matai.experiment.merging import merge_results
    from matai.experiment.scoring import ScoreTable
    from matai.experiment.store import Store
    from matai.results import Results

    sources = _to_paths(folder)
    if len(sources) > 1 or sources[0].is_file() or learners or datasets:
        return Results(
            merge_results(sources, get_default_registry(), run, learners, datasets, metric)
        )
    store = Store(sources[0])
    score_table = ScoreTable(store, store.read_manifest(run), get_default_registry())
    score_table.refresh_metrics()
    return Results(score_table, sources[0])


def draw_regions(model: Model, data: Dataset, across: str, up: str, out: FilePath) -> None:
    """Write to `out` (.png, .pdf or .svg) the decision regions of `model`, with the rows of `data`.

    `across` and `up` name the features on the x and y axes.
    """
    from matai.plotting.chart_figures import save_chart
    from matai.report.regions import build_regions_chart

    save_chart(build_regions_chart(model, data, across, up), Path(out))


def train(
    data: DatasetLike,
    learner: Any = None,
    *,
    splitter: Any = "default",
    seed: int = 1,
    positive: str | None = None,
    jobs: int | None = None,
    out: FilePath | None = None,
) -> TrainingResult:
    """Fit `learner` to `data`, and return its `.model` and a cross-validated `.summary`.

    The default learner is `auto`. The default `splitter` is one ten-fold cross-validation;
    "training" scores the training rows, and None skips the summary. `positive` names the positive
    class, `jobs` is the number of cores, and the model is saved to `out` if that is given.
    """
    from matai import training

    splitter_spec = splitter
    if splitter in ("default", "training"):
        default_splitter = get_default_registry().get_default(Splitter, "training")
        splitter_spec = {
            "use": default_splitter.name,
            **default_splitter.get_single_run_parameters(seed),
        }
    spec = {
        "datasets": [data],
        "learners": [learner or get_default_registry().get_default(Learner, "training").name],
        "splitter": splitter_spec,
        "seed": seed,
    }
    experiment = prepare_experiment(spec | {"positive": positive})
    return training.train(experiment, get_default_registry(), splitter, jobs, out)
