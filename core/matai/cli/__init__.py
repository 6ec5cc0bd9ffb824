"""The command line. Commands import their work when they run, so that help is instant."""

import gc
import io
import os
import sys

import typer

import matai
from matai.base.errors import DataError, MataiError
from matai.base.text import escape_control_characters
from matai.cli import (
    check,
    compare,
    convert,
    data,
    describe,
    listing,
    new_plugin,
    predict,
    regions,
    report,
    run,
    schema,
    show,
    train,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run_experiment)
app.command("compare")(compare.compare_learners)
app.command("report")(report.report_results)
app.command("train")(train.train_model)
app.command("predict")(predict.predict_rows)
app.command("show")(show.show_model)
app.command("regions")(regions.draw_regions)
app.command("data")(data.summarize_data)
app.command("convert")(convert.convert_file)
app.command("describe")(describe.describe_component)
app.command("check")(check.check_component)
app.command("schema")(schema.print_schema)
app.command("list")(listing.list_components)
app.command("new-plugin")(new_plugin.create_plugin)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"matai {matai.__version__}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Compare learners by cross-validation, and read the models that they learn."""


def main() -> None:
    # matai uses its own threads. Idle BLAS threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing numba and SciPy makes many objects and little garbage.
    gc.set_threshold(100_000, 20, 20)
    # A notebook names its own backend, which this environment may lack. Figures need none.
    os.environ["MPLBACKEND"] = "agg"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected output is treated as a file, and matai writes files in UTF-8.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        try:
            app(prog_name="matai")
        finally:
            sys.stdout.flush()
    except MataiError as error:
        print(f"Error: {escape_control_characters(error)}", file=sys.stderr)
        if isinstance(error, DataError) and error.setting and sys.argv[1:2] != ["run"]:
            print(f"On the command line, that is --read '{error.setting}=...'.", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        # Python would flush the remaining output at exit, and fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            subject = (
                f"Cannot use {escape_control_characters(error.filename)}"
                if error.filename
                else "Cannot write the output"
            )
            print(
                f"Error: {subject}: {error.strerror}. Check the disk's free space.", file=sys.stderr
            )
        sys.exit(1)
    except MemoryError:
        print("Error: Out of memory. Use fewer --jobs, or less data.", file=sys.stderr)
        sys.exit(1)
    finally:
        # Exiting is quicker when the collector need not visit those objects once more.
        gc.freeze()
