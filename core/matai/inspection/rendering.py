"""A model in each of the formats that `Model.draw` offers."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape
from pathlib import Path

from matai.base.errors import MataiError, quote_text, suggest_name
from matai.base.tables import format_html_table
from matai.base.text import escape_control_characters
from matai.components.metadata import get_metadata
from matai.components.model import Model
from matai.components.record import get_field_values
from matai.components.wrapper import get_innermost_model
from matai.inspection.explanation import Explanation
from matai.inspection.held_out import build_held_out_charts, fit_risks, tabulate_importances
from matai.inspection.risk_calibration import render_points_scorecard
from matai.plotting.charts import Chart
from matai.plotting.diagram import TreeDiagram
from matai.plotting.dot import render_tree_dot
from matai.plotting.page import render_page
from matai.plotting.panels import join_panels
from matai.plotting.scorecard import render_scorecard
from matai.plotting.svg import render_tree_panel, render_tree_svg
from matai.plotting.text import render_tree_rules, render_tree_text
from matai.plotting.tree_viewer import render_tree_viewer

OUTPUT_FORMATS = ("text", "rules", "dot", "svg", "html", "sheet", "points", "python", "sql")
IMAGE_FORMATS = ("png", "pdf")
FORMAT_BY_SUFFIX = {
    "": "text",
    ".txt": "text",
    ".svg": "svg",
    ".dot": "dot",
    ".gv": "dot",
    ".html": "html",
    ".py": "python",
    ".sql": "sql",
    ".png": "png",
    ".pdf": "pdf",
}


def validate_format(output_format: str) -> None:
    """Raise MataiError unless `output_format` is one that renders as text."""
    if output_format in IMAGE_FORMATS:
        raise MataiError(
            f"Write {output_format} to a file, as in `matai show MODEL -o tree.{output_format}`."
        )
    if output_format not in OUTPUT_FORMATS:
        suggestion = suggest_name(output_format, OUTPUT_FORMATS)
        raise MataiError(f"There is no format {quote_text(output_format)}. {suggestion}")


def infer_format(path: Path | None) -> str:
    """Return the format for the suffix of `path`, or "text" if there is no path."""
    if path is None:
        return "text"
    if path.suffix.lower() not in FORMAT_BY_SUFFIX:
        suffixes = ", ".join(filter(None, FORMAT_BY_SUFFIX))
        raise MataiError(f"End the name with one of {suffixes}, or give --format.", path)
    return FORMAT_BY_SUFFIX[path.suffix.lower()]


def describe_model(model: Model) -> str:
    """Return the default text of `model`: its tree, or else its fields."""
    if (diagram := model.to_diagram()) is not None:
        return render_tree_text(diagram)
    lines = [f"{name}: {value}" for name, value in get_field_values(model).items()]
    return "\n".join([f"{model.spec['use']} model", *lines])


def render_model(
    model: Model, output_format: str, depth: int | None, explanation: Explanation | None
) -> str:
    """Return `model` in `output_format`. See `Model.draw` for `depth` and `explanation`."""
    validate_format(output_format)
    if output_format == "rules" and get_innermost_model(model).prints_rules:
        output_format = "text"
    if output_format == "python":
        return model.to_python()
    if output_format == "sql":
        return model.to_sql()
    if output_format == "html":
        title = f"{model.spec['use']} model"
        if dataset_name := get_metadata(model).dataset_name:
            title += f" of {dataset_name}"
        return render_page(title, render_html_fragment(model, depth, explanation))
    diagram = None if output_format == "text" and depth is None else model.to_diagram()
    if output_format == "text" and diagram is None:
        return model.describe()
    if output_format == "svg":
        return _render_svg(model, diagram, depth, explanation)
    if diagram is None:
        hint = "Choose one of its members" if model.members() else "Use text or html"
        raise MataiError(f"This {model.spec['use']} model is not a single tree. {hint}.")
    if output_format == "points":
        return render_points_scorecard(model, diagram, fit_risks(model))
    if output_format == "sheet":
        return render_scorecard(diagram, False)
    if output_format == "text":
        return render_tree_text(diagram, depth)
    if output_format == "rules":
        return render_tree_rules(diagram, depth)
    if explanation:
        diagram = replace(diagram, notes=(explanation.to_chart().title, *diagram.notes))
    return render_tree_dot(diagram, depth, _get_reached_nodes(explanation))


def _get_reached_nodes(explanation: Explanation | None) -> frozenset[int]:
    return explanation.nodes if explanation else frozenset()


def _render_svg(
    model: Model, diagram: TreeDiagram | None, depth: int | None, explanation: Explanation | None
) -> str:
    if diagram and not explanation:
        return render_tree_svg(diagram, depth, frozenset())
    from matai.plotting.chart_figures import render_panel
    from matai.plotting.figures import GRID_COLUMN_COUNT

    panels = [render_panel(chart, model.classes) for chart in _select_charts(model, explanation)]
    if diagram:
        tree = render_tree_panel(diagram, depth, _get_reached_nodes(explanation))
        return join_panels([*panels, tree], column_count=1)
    return join_panels(panels, GRID_COLUMN_COUNT)


def write_model_image(
    model: Model, path: Path, depth: int | None, explanation: Explanation | None
) -> None:
    """Write the tree or the plots of `model` to `path`, as PNG or PDF."""
    from matai.plotting.chart_figures import draw_titled_chart
    from matai.plotting.figures import save_figures, use_plot_style
    from matai.plotting.scene import build_scene
    from matai.plotting.tree_figure import draw_tree

    with use_plot_style():
        diagram = model.to_diagram()
        figures = []
        if explanation or not diagram:
            charts = _select_charts(model, explanation)
            figures = [draw_titled_chart(chart, model.classes) for chart in charts]
        if diagram:
            figures.append(draw_tree(build_scene(diagram, depth, _get_reached_nodes(explanation))))
        save_figures(figures, path)


def _select_charts(model: Model, explanation: Explanation | None) -> Sequence[Chart]:
    charts = [explanation.to_chart()] if explanation else model.charts()
    if not charts:
        charts = [chart for section in build_held_out_charts(model).values() for chart in section]
    if not charts:
        raise MataiError(f"This {model.spec['use']} model has no picture. Use text or html.")
    return charts


def render_html_fragment(
    model: Model, depth: int | None = None, explanation: Explanation | None = None
) -> str:
    """Return the sections of the page of `model`, without the enclosing document."""
    from matai.plotting.chart_figures import render_charts_html

    diagram = model.to_diagram()
    sections = {}
    if explanation:
        chart = render_charts_html([explanation.to_chart()], model.classes)
        sections["Why this row gets its prediction"] = chart + explanation._repr_html_()
    if diagram:
        sections["The tree"] = render_tree_viewer(diagram, depth, _get_reached_nodes(explanation))
    if term_charts := model.charts():
        heading = "Each term's contribution, with one standard deviation over bags, and row counts"
        sections[heading] = render_charts_html(term_charts, model.classes)
    for heading, charts in build_held_out_charts(model).items():
        sections[heading] = render_charts_html(charts, model.classes)
    headers, rows = tabulate_importances(model)
    if rows and "Importance" not in sections:
        sections["Importance"] = format_html_table(headers, rows)
    html = "".join(
        f"<h2>{escape(escape_control_characters(heading))}</h2>{body}"
        for heading, body in sections.items()
    )
    open_attribute = "" if diagram or term_charts else " open"
    return (
        f"{html}<details{open_attribute}><summary>The model as text</summary>"
        f"<pre>{escape(model.describe())}</pre></details>"
    )
