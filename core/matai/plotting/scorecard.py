"""A printable form for computing an alternating tree's score by hand."""

import math
from collections.abc import Callable
from html import escape

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import MataiError
from matai.base.tables import format_html_table
from matai.base.text import escape_control_characters, format_rounded
from matai.plotting.diagram import DiagramNode, TreeDiagram
from matai.plotting.page import render_page

# The largest line is worth about this many points, or up to 2.5 times as many.
TARGET_MAX_POINTS = 20
RISK_LEVELS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
_INSTRUCTIONS = (
    "Tick every line that is true of the case, copy its points, and add them up. "
    "A line about a missing value is not true."
)


def _compute_point_scale(diagram: TreeDiagram) -> float:
    min_scale = TARGET_MAX_POINTS / (max(abs(node.score) for node in diagram.nodes) or 1)
    power = 10.0 ** math.floor(math.log10(min_scale))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= min_scale)


def _compute_total_range(diagram: TreeDiagram, scale: float) -> tuple[int, int]:
    """Return bounds on the total in integer points. A missing value skips its test."""
    lower_bounds = dict.fromkeys((node.node_id for node in diagram.nodes), 0)
    upper_bounds = dict(lower_bounds)
    for node in reversed(diagram.nodes):
        if not node.split_text:
            lower_bounds[node.node_id] += round(node.score * scale)
            upper_bounds[node.node_id] += round(node.score * scale)
        if node.parent_id not in lower_bounds:
            continue
        if node.split_text:
            lower_bounds[node.parent_id] += lower_bounds[node.node_id]
            upper_bounds[node.parent_id] += upper_bounds[node.node_id]
        else:
            lower_bounds[node.parent_id] = min(
                lower_bounds[node.parent_id], lower_bounds[node.node_id]
            )
            upper_bounds[node.parent_id] = max(
                upper_bounds[node.parent_id], upper_bounds[node.node_id]
            )
    root = diagram.nodes[0].node_id
    return lower_bounds[root], upper_bounds[root]


def _format_risk(risk: float) -> str:
    """Return an integer percentage, or one decimal where that would round to 0% or 100%."""
    if 0.0095 <= risk < 0.995:
        return f"{risk:.0%}"
    return f"{risk:.1%}"


def _format_risk_table(
    diagram: TreeDiagram, scale: float, compute_risks: Callable[[Floats], Floats]
) -> str:
    """Tabulate the risk at the extreme totals, and at those nearest to the `RISK_LEVELS`."""
    min_total, max_total = _compute_total_range(diagram, scale)
    totals = np.arange(min_total, max_total + 1)
    risks = compute_risks(totals / scale)
    nearest = np.abs(risks - np.array(RISK_LEVELS)[:, None]).argmin(axis=1)
    indices = np.union1d(nearest, [0, len(totals) - 1])
    label = f"Chance of {diagram.classes[diagram.positive_index]}"
    return format_html_table(
        ["Total", *map(str, totals[indices])], [[label, *map(_format_risk, risks[indices])]]
    )


def _format_scores(node: DiagramNode, scale: float | None) -> list[str]:
    """Return a line's points: one for each class, or a single one."""
    if node.class_scores:
        return [format_rounded(score) for score in node.class_scores]
    return [node.prediction_text if scale is None else str(round(node.score * scale))]


def _format_score_table(diagram: TreeDiagram, scale: float | None) -> str:
    """Tabulate the lines, with an empty column to fill in beside each column of points."""
    headers = ["Points", "Score"]
    if diagram.nodes[0].class_scores:
        headers = [
            header
            for label in diagram.classes
            for header in (f"Points for {label}", f"Score for {label}")
        ]
    rows = [
        [
            "☐" if path else "☑",
            " and ".join(path) or "Start with",
            *(text for score in _format_scores(node, scale) for text in (score, "")),
        ]
        for path, node in diagram.list_rules()
    ]
    return format_html_table(["", "If", *headers], [*rows, ["", "Total", *[""] * len(headers)]])


def render_scorecard(
    diagram: TreeDiagram,
    has_integer_points: bool,
    compute_risks: Callable[[Floats], Floats] | None = None,
    risk_note: str = "",
) -> str:
    """Return an HTML page with a line for each prediction node of `diagram`.

    With `has_integer_points`, the scores are scaled and rounded. `compute_risks` then returns the
    positive class's probability for unscaled totals, and `risk_note` is printed below its table.
    """
    if not diagram.is_additive:
        raise MataiError("Only an alternating tree has a score sheet. Use the rules format.")
    notes = [*diagram.notes[:1], *diagram.caveats]
    scale = _compute_point_scale(diagram)
    body = _format_score_table(diagram, scale if has_integer_points else None)
    if has_integer_points:
        if not diagram.log_odds_per_point or diagram.threshold is None:
            raise MataiError(
                "The points format needs one total that decides between two classes. Use the "
                "sheet format."
            )
        if math.isfinite(diagram.threshold):
            min_total = math.floor(diagram.threshold * scale) + 1
            notes[0] = (
                f"A total of {min_total} or more means {diagram.classes[diagram.positive_index]}; "
                f"otherwise {diagram.classes[1 - diagram.positive_index]}. Points are rounded, "
                "so the model itself may decide otherwise within a few points of that."
            )
        if compute_risks is not None:
            body += _format_risk_table(diagram, scale, compute_risks)
            notes.append(risk_note)
    body += "".join(f"<p>{escape(escape_control_characters(note))}</p>" for note in notes)
    if diagram.known_values:
        body += "<p>Any other label is a missing value. Letter case and spacing do not matter.</p>"
        body += format_html_table(["Attribute", "Known values"], diagram.known_values)
    return render_page(
        f"Score sheet: {diagram.title}", f'<div class="sheet"><p>{_INSTRUCTIONS}</p>{body}</div>'
    )
