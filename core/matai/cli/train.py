import signal
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import matai
from matai.cli import shared


def train_model(
    data: Annotated[Path, Argument(help="A data file.")],
    learner: Annotated[
        list[str] | None,
        Option("--learner", "-l", help='Such as "adtree iterations=20". By default, a blend.'),
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Save the model to this file.")] = None,
    splitter: Annotated[
        str,
        Option(
            "--splitter",
            "-s",
            help="A splitter, training, or none. [default: 10 folds]",
            show_default=False,
        ),
    ] = "default",
    test: Annotated[Path | None, Option(help="Test on this file instead.")] = None,
    positive: shared.PositiveOption = None,
    form: shared.FormatOption = None,
    depth: shared.DepthOption = None,
    target: shared.TargetOption = None,
    ignore: shared.IgnoreOption = None,
    task: shared.TaskOption = None,
    read: shared.ReadOption = None,
    seed: shared.SeedOption = 1,
    jobs: shared.JobsOption = None,
    plugin: shared.PluginsOption = None,
    allow: shared.AllowOption = None,
) -> None:
    """Print a model and its cross-validated summary."""
    from matai.inspection.rendering import FORMAT_BY_SUFFIX, validate_format

    # Python's handler would run only after the kernel returned, and there is no state to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    validate_format(form or "text")
    if len(learner or []) > 1:
        raise matai.MataiError("Give one learner to train. Use `matai compare` for several.")
    if out and out.suffix and out.suffix.lower() in FORMAT_BY_SUFFIX:
        raise matai.MataiError(
            f"-o saves the model itself. Save it as {out.stem}.matai, and then use "
            f"`matai show {out.stem}.matai -o {out.name}`."
        )
    shared.check_output_is_not_input(out, data, test)
    shared.load_plugins(plugin, allow)
    settings = shared.parse_dataset_settings(
        read, path=data, target=target, ignore=ignore, task=task, test=test
    )
    prints_summary = form in (None, "text", "rules")
    summary_splitter = splitter if prints_summary and splitter != "none" else None
    with shared.handle_plugin_errors():
        training = matai.train(
            settings,
            learner[0] if learner else None,
            splitter=summary_splitter,
            seed=seed,
            positive=positive,
            jobs=jobs,
            out=out,
        )
        print(training.model.draw(form or "text", depth))
    if training.summary:
        print(f"\n{training.summary}")
    if training.failures:
        raise typer.Exit(1)
