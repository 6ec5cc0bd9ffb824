"""Options, input and output that several commands share."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import matai
from matai.base.errors import MataiError, format_error
from matai.base.text import escape_control_characters

if TYPE_CHECKING:
    from matai.experiment.spec import Experiment

PluginsOption = Annotated[
    list[Path] | None, Option("--plugin", help="Load a plugin from one file.")
]
AllowOption = Annotated[list[str] | None, Option(help="Trust a package's estimators in `sklearn`.")]
OutOption = Annotated[
    Path | None, Option("--out", "-o", help="The output directory. [default: results/NAME]")
]
JobsOption = Annotated[
    int | None, Option("--jobs", "-j", min=1, help="Cores to use. [default: every core]")
]
NoReportOption = Annotated[bool, Option("--no-report", help="Do not write report.html.")]
SchedulerOption = Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")]
ReuseOption = Annotated[
    list[Path] | None, Option(help="Reuse matching fits from this output directory.")
]
SeedOption = Annotated[int, Option(help="The random seed of the folds and of every fit.")]
TargetOption = Annotated[
    str | None, Option("--target", "-t", help="The column to predict. [default: last]")
]
PositiveOption = Annotated[str | None, Option(help="The positive class, or `rarer`.")]
IgnoreOption = Annotated[list[str] | None, Option(help="A column to exclude from the features.")]
TaskOption = Annotated[str | None, Option(help="classification or regression.")]
ReadOption = Annotated[
    list[str] | None,
    Option(
        "--read", "-r", help="A dataset setting, such as header=false or 'types={zip: nominal}'."
    ),
]
FormatOption = Annotated[
    str | None,
    Option("--format", "-f", help="text, rules, dot, svg, html, sheet, points, python or sql."),
]
DepthOption = Annotated[int | None, Option(min=0, help="Cut the tree at this depth.")]


def load_plugins(files: list[Path] | None, allow: list[str] | None = None) -> None:
    """Register the plugin `files`, and trust the estimators of the packages in `allow`."""
    for file in files or []:
        matai.register(file)
    if allow:
        matai.allow(*allow)


def parse_dataset_settings(read: list[str] | None, **options: Any) -> dict[str, Any]:
    """Return the `options` that are set, overridden by the name=value words in `read`."""
    from matai.experiment.shorthand import DATASET_KEYS, parse_settings

    provided = {key: value for key, value in options.items() if value}
    return provided | parse_settings(read or [], DATASET_KEYS)


def build_read_options(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of `matai.load` for `path` from its dataset `settings`."""
    if not settings:
        return {}
    from matai.experiment.settings import DatasetSettings, validate_settings

    return validate_settings(DatasetSettings, {**settings, "path": path}).to_read_options()


def load_data(path: Path, settings: dict[str, Any]) -> matai.Dataset:
    """Return the dataset at `path`, read with the dataset `settings`."""
    return matai.load(path, **build_read_options(path, settings))


def get_terminal_width() -> int:
    return max(40, shutil.get_terminal_size().columns)


def print_to_stderr(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


def write_output(text: str, out: Path | None) -> None:
    """Write `text` to the file `out`, or to standard output if it is None."""
    if out is not None:
        from matai.base.files import write_text

        write_text(out, text.rstrip("\n") + "\n")
        return
    if sys.stdout.isatty():
        text = "\n".join(map(escape_control_characters, text.split("\n")))
    print(text, flush=True)


def write_drawing(model: matai.Model, form: str, out: Path | None, **options: Any) -> None:
    """Render `model` in the format `form` with `options`, to `out` or standard output."""
    if out and out.suffix.lower() == f".{form}" and form in ("png", "pdf"):
        model.write_picture(out, **options)
    else:
        write_output(model.draw(form, **options), out)


@contextmanager
def handle_plugin_errors() -> Iterator[None]:
    """Report a plugin's exception as a failed fit with exit status 1, without a traceback."""
    try:
        yield
    except MataiError, MemoryError, BrokenPipeError, typer.Exit:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        print_to_stderr(f"Error: The learner failed. {format_error(error)}")
        raise typer.Exit(1) from None


def run_and_print(
    experiment: Experiment,
    out: Path,
    jobs: int | None,
    no_report: bool,
    scheduler: str | None,
    reuse: list[Path] | None,
) -> None:
    """Run `experiment` into `out` and print its table. Exits with status 1 if a fit failed.

    `jobs`, `no_report`, `scheduler` and `reuse` are the command-line options of those names.
    """
    try:
        results = matai.run(experiment, out, jobs, scheduler=scheduler, reuse=reuse or ())
    except KeyboardInterrupt:
        print_to_stderr(f"Interrupted. Completed fits are in {out}: run again to continue.")
        # A thread may be compiling a kernel, and a normal exit would have to wait for it.
        os._exit(130)
    print(results.table(width=get_terminal_width()), flush=True)
    no_report = no_report or not results.write_output_file(out, "report.html")
    print_to_stderr(f"Results: {out}" if no_report else f"Report: {out / 'report.html'}")
    if results.failures:
        raise typer.Exit(1)


def check_output_is_not_input(out: Path | None, *inputs: Path | None) -> None:
    """Raise a MataiError if `out` is the same file as one of `inputs`."""
    if (
        out
        and out.exists()
        and any(path and path.exists() and out.samefile(path) for path in inputs)
    ):
        raise MataiError("This is an input, and would be overwritten. Choose another name.", out)
