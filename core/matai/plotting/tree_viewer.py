"""A tree in a page: a static SVG, and the data from which `tree_viewer.js` redraws it."""

import json
from html import escape
from typing import Any

from matai.base.text import escape_control_characters
from matai.plotting import scene
from matai.plotting.diagram import DiagramNode, TreeDiagram, get_node_colours
from matai.plotting.svg import render_tree_svg

MAX_PAGE_NODES = 20_000

_DECISION_TREE_HELP = (
    "Start at the top, and follow the branch that fits the case, down to a rounded box."
)
_ALTERNATING_TREE_HELP = (
    "Start at the top. From each rounded box that you reach, take every dashed line, and answer "
    "its question. Add up all the rounded boxes that you reach. If a value is missing, skip that "
    "question and all below it."
)
_CONTROLS_HTML = (
    '<div class="controls" hidden><p>Click a node to collapse or expand its subtree. A dashed node '
    "is collapsed.</p><p>"
    '<button data-zoom="1.25">Zoom in</button> <button data-zoom="0.8">Zoom out</button> '
    '<button data-zoom="0">Fit</button> <button data-expand="all">Expand all</button> '
    '<button data-expand="root">Collapse all</button> <output></output></p></div>'
)
_GEOMETRY = {
    "columnWidth": scene.CHARACTER_WIDTH,
    "nodeHeight": scene.NODE_HEIGHT,
    "nodePadding": scene.NODE_PADDING,
    "rowHeight": scene.ROW_HEIGHT,
    "nodeSpacing": scene.NODE_SPACING,
    "margin": scene.MARGIN,
    "baseline": scene.TEXT_BASELINE,
    "edgeBaseline": scene.EDGE_BASELINE,
    "stemLength": scene.EDGE_STEM_LENGTH,
}


def _serialize_node(node: DiagramNode, is_additive: bool) -> dict[str, Any]:
    text = scene.format_node_text(node, is_additive)
    edge = scene.format_edge_text(node)
    stroke, fill = get_node_colours(None if node.split_text else node.colour_index)
    return {
        "id": int(node.node_id),
        "parentId": int(node.parent_id),
        "isSplit": bool(node.split_text),
        "text": text,
        "title": escape_control_characters(node.text),
        "edge": edge,
        "condition": escape_control_characters(node.condition),
        "textWidth": round(scene.measure_text(text)),
        "edgeWidth": round(scene.measure_text(edge)),
        "stroke": stroke,
        "fill": fill,
        "omittedCount": node.hidden_count,
    }


def render_tree_viewer(diagram: TreeDiagram, depth: int | None, reached: frozenset[int]) -> str:
    """Return HTML that shows `diagram` as `render_tree_svg` does, and can expand hidden nodes."""
    visible_nodes = diagram.truncate_for_drawing(depth, reached).nodes
    notes = [diagram.title, *diagram.notes]
    included = diagram
    if len(diagram.nodes) > MAX_PAGE_NODES:
        max_depth = diagram.find_max_depth(MAX_PAGE_NODES)
        selected = {node.node_id for node in diagram.nodes if node.depth <= max_depth}
        included = diagram.select_nodes(selected | {node.node_id for node in visible_nodes})
        notes.append(
            f"This page holds {len(included.nodes):,} of the {len(diagram.nodes):,} nodes. "
            "To include deeper ones, give --depth."
        )
    data = {
        "geometry": _GEOMETRY,
        "nodes": [_serialize_node(node, diagram.is_additive) for node in included.nodes],
        "expanded": sorted({int(node.parent_id) for node in visible_nodes}),
        "reached": sorted(map(int, reached)),
        "printsAll": depth is None and not reached,
    }
    # With "<" escaped, no name can end the script element.
    encoded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    caption = "<br>".join(escape(escape_control_characters(note)) for note in notes)
    help_text = _ALTERNATING_TREE_HELP if diagram.is_additive else _DECISION_TREE_HELP
    return (
        f'<p>{help_text}</p><div class="tree">{_CONTROLS_HTML}'
        '<div class="viewport" style="overflow:auto;max-height:85vh">'
        f'{render_tree_svg(diagram, depth, reached)}</div><div class="parts"></div>'
        f'<p class="notes" hidden>{caption}</p>'
        f'<script type="application/json">{encoded}</script></div>'
    )
