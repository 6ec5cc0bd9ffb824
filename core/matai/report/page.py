"""The report page, and its plots as files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from matai.analysis.comparison import Comparison
from matai.base.errors import MataiError, format_names, quote_text
from matai.base.text import escape_control_characters
from matai.experiment.manifest import Task
from matai.experiment.scoring import CellStatus, ScoreTable
from matai.experiment.shorthand import format_spec
from matai.experiment.yaml_text import dump_yaml
from matai.plotting.figures import FIGURE_FORMATS, render_inline_svg, use_plot_style
from matai.plotting.page import read_assets
from matai.plotting.plot import Plot
from matai.plotting.styles import get_learner_style
from matai.report import comparison_tables, dataset_tables
from matai.report.conclusion import describe_readability_tradeoff, format_conclusion
from matai.report.overview import iter_overview_plots
from matai.report.per_dataset import build_prediction_plots
from matai.report.score_plots import iter_score_plots

# These limits keep a page fast to write and to open. The page states what it omits.
MAX_PLOTS = 320
MAX_TESTS = 6000
# Maps a line style to a CSS border style and an SVG dash array.
_LINE_STYLES = {
    "-": ("solid", ""),
    "--": ("dashed", "5 2"),
    ":": ("dotted", "2 2"),
    "-.": ("double", "6 2 2 2"),
}


def _group_by_task_type(comparisons: list[Comparison]) -> dict[str, list[Comparison]]:
    groups = defaultdict(list)
    for comparison in comparisons:
        groups[comparison.task_type].append(comparison)
    return groups


def _list_evaluated_tasks(comparisons_by_type: dict[str, list[Comparison]]) -> list[Task]:
    tasks = []
    for comparisons in comparisons_by_type.values():
        tasks += [task for task in comparisons[0].tasks if task.fold_ids]
    return tasks


def _iter_issue_rows(score_table: ScoreTable) -> Iterator[tuple[str, ...]]:
    for cell in score_table.manifest.cells:
        issue = score_table.get_issue(cell)
        if issue and (cell.fraction == 1 or issue.status is CellStatus.FAILED):
            suffix = f" at {cell.fraction:.0%}" if cell.fraction < 1 else ""
            yield cell.dataset + suffix, cell.learner, issue.status, f"It {issue.message}"


def _read_asset(name: str) -> str:
    return (files("matai.report") / name).read_text("utf-8")


def _get_legend_style(learner_index: int) -> dict[str, str]:
    style = get_learner_style(learner_index)
    border, dashes = _LINE_STYLES[style["linestyle"]]
    return {"colour": style["color"], "border": border, "dashes": dashes}


def _escape_template_value(value: object) -> str:
    return value if isinstance(value, Markup) else escape_control_characters(value)


def render_report_html(comparisons: list[Comparison]) -> str:
    """Return the standalone HTML report of `comparisons`, which share one experiment."""
    score_table = comparisons[0].score_table
    manifest = score_table.manifest
    comparisons_by_type = _group_by_task_type(comparisons)
    tasks = _list_evaluated_tasks(comparisons_by_type)
    max_plotted_tasks = 1 + MAX_PLOTS // (4 + len(comparisons) + len(manifest.learners))
    test_count = sum(comparison.means.size for comparison in comparisons)
    spec_lines = dump_yaml(manifest.raw_spec).split("\n")
    learner_rows = [(label, format_spec(spec)) for label, spec in manifest.learners.items()]
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_template_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with use_plot_style():
        return environment.from_string(_read_asset("page.html")).render(
            style=Markup(_read_asset("page.css") + read_assets("scroll.css")),
            script=Markup(_read_asset("page.js") + read_assets("scroll.js")),
            manifest=manifest,
            comparisons_by_type=comparisons_by_type,
            plotted_tasks=tasks[:max_plotted_tasks],
            omitted_tasks=tasks[max_plotted_tasks:],
            omits_p_values=len(tasks) > max_plotted_tasks and test_count > MAX_TESTS,
            comparison_tables=comparison_tables,
            dataset_tables=dataset_tables,
            format_conclusion=format_conclusion,
            describe_readability_tradeoff=describe_readability_tradeoff,
            iter_overview_plots=iter_overview_plots,
            iter_score_plots=iter_score_plots,
            build_prediction_plots=build_prediction_plots,
            render_svg=lambda plot: Markup(render_inline_svg(plot)),
            get_legend_style=_get_legend_style,
            issue_rows=list(_iter_issue_rows(score_table)),
            spec=Markup("\n").join(map(escape_control_characters, spec_lines)),
            provenance=[
                (("Learner", "Parameters"), learner_rows),
                (("Dataset", "Hash"), [(task.name, task.fingerprint) for task in tasks]),
                (("Package", "Version or hash"), manifest.versions.items()),
            ],
        )


def _iter_plots(comparisons: list[Comparison]) -> Iterator[Plot]:
    for comparison in comparisons:
        yield from iter_overview_plots(comparison)
    comparisons_by_type = _group_by_task_type(comparisons)
    for task in _list_evaluated_tasks(comparisons_by_type):
        for comparison in comparisons_by_type[task.task_type]:
            yield from iter_score_plots(comparison, task)
        for plots in build_prediction_plots(comparisons[0].score_table, task):
            yield from plots


def write_figures(
    comparisons: list[Comparison],
    output_directory: Path,
    file_format: str,
    name_filters: Sequence[str],
) -> list[Path]:
    """Write the plots of `comparisons` to `output_directory` in `file_format`; return the paths.

    If there are `name_filters`, write only the plots whose name contains one of them.
    """
    if file_format not in FIGURE_FORMATS:
        raise MataiError(f"Figures can be pdf, svg or png, not {quote_text(file_format)}.")
    paths: dict[str, Path] = {}
    with use_plot_style():
        for plot in _iter_plots(comparisons):
            stem = re.sub(r"[^\w.-]+", "-", plot.name).strip(".-")[:90]
            is_match = any(text.casefold() in stem.casefold() for text in name_filters)
            if name_filters and not is_match:
                continue
            if stem.casefold() in paths:
                stem += f"-{len(paths)}"
            path = output_directory / f"{stem}.{file_format}"
            paths[stem.casefold()] = path
            plot.save(path, comparisons[0].learners)
    if name_filters and not paths:
        names = format_names(plot.name for plot in _iter_plots(comparisons))
        raise MataiError(
            f"No figure's name contains {format_names(name_filters)}. The names are {names}."
        )
    return list(paths.values())
