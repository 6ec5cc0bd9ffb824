from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import matai
from matai.base.text import format_count
from matai.cli import shared

_FORMAT_BY_SUFFIX = {
    ".txt": "text",
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".json": "json",
}


def report_results(
    sources: Annotated[
        list[Path], Argument(help="Runs' output directories, and published tables of means.")
    ],
    metric: Annotated[list[str] | None, Option("--metric", "-m", help="Any evaluator.")] = None,
    baseline: Annotated[str | None, Option("--baseline", "-b", help="A learner's label.")] = None,
    learners: Annotated[list[str] | None, Option(help="Only these, as a,b,c.")] = None,
    datasets: Annotated[list[str] | None, Option(help="Only these, as a,b,c.")] = None,
    test: Annotated[str, Option(help="On each dataset: t or bayes.")] = "t",
    post_hoc: Annotated[str, Option(help="Across datasets: wilcoxon or nemenyi.")] = "wilcoxon",
    alpha: Annotated[float, Option(help="The significance level.")] = 0.05,
    rope: Annotated[
        float | None, Option(help="For bayes, the region of practical equivalence.")
    ] = None,
    form: Annotated[
        str | None, Option("--format", "-f", help="text, markdown, latex, csv or json.")
    ] = None,
    table: Annotated[
        list[str] | None,
        Option(
            help="Only this one: scores, curves, differences, ranks, control, picks, selection, "
            "datasets, wrong or bias."
        ),
    ] = None,
    brief: Annotated[bool, Option("--brief", help="Leave out p-values and ranks.")] = False,
    digits: Annotated[int | None, Option(min=0, max=15, help="Decimals in scores.")] = None,
    deviations: Annotated[bool, Option(help="Show standard deviations over folds.")] = True,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Write the tables to this file.")
    ] = None,
    predictions: Annotated[
        Path | None, Option(help="Write every row's predictions to this CSV file.")
    ] = None,
    html: Annotated[Path | None, Option(help="Write the report page to this file.")] = None,
    figures: Annotated[Path | None, Option(help="Write the plots into this directory.")] = None,
    figure: Annotated[
        list[str] | None, Option(help="Only plots whose names contain this, such as roc.")
    ] = None,
    figure_format: Annotated[str, Option(help="pdf, svg or png.")] = "pdf",
    run: Annotated[int | None, Option(help="An earlier run in the directory, from 1.")] = None,
    plugin: shared.PluginsOption = None,
) -> None:
    """Analyse stored results again, without fitting."""
    if out and not form and out.suffix.lower() not in _FORMAT_BY_SUFFIX:
        raise matai.MataiError(
            f"End the name with one of {', '.join(_FORMAT_BY_SUFFIX)}, or give --format.", out
        )
    if figure and not figures:
        raise matai.MataiError("Name a directory for the plots with --figures.")
    for output_path in (out, predictions, html):
        shared.check_output_is_not_input(
            output_path, *sources, *(source / "results.sqlite" for source in sources)
        )
    shared.load_plugins(plugin)
    results = matai.load_results(
        sources,
        run,
        learners=learners or (),
        datasets=datasets or (),
        metric=metric[0] if metric else None,
    )
    options: dict[str, Any] = {"metric": metric, "baseline": baseline, "test": test}
    options |= {"post_hoc": post_hoc, "alpha": alpha, "rope": rope}
    options |= {"digits": digits, "deviations": deviations}
    form = form or (_FORMAT_BY_SUFFIX[out.suffix.lower()] if out else "text")
    width = shared.get_terminal_width()
    tables = results.table(form, tests=not brief, width=width, tables=table or (), **options)
    if predictions:
        results.write_predictions(predictions)
    if html:
        results.write_report(html, **options)
    if figures:
        figure_count = len(
            results.write_figures(figures, figure_format, only=figure or (), **options)
        )
        shared.print_to_stderr(f"Wrote {format_count(figure_count, 'figure')} to {figures}")
    # Last, since a reader such as `head` may close the pipe.
    shared.write_output(tables, out)
