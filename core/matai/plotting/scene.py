"""The geometry and style of a tree diagram, in pixels from the top left.

`build_scene` computes every coordinate. `svg` and `tree_figure` only translate the shapes.
"""

from typing import NamedTuple

from matai.base.text import escape_control_characters, get_display_width
from matai.plotting.diagram import DiagramNode, TreeDiagram, format_hidden_count, get_node_colours
from matai.plotting.labels import shorten_label, wrap_text
from matai.plotting.tree_layout import compute_tree_layout

FONT_SIZE = 12
CHARACTER_WIDTH = 7.3
NODE_HEIGHT = 26
NODE_PADDING = 18
NODE_SPACING = 10
ROW_HEIGHT = 72
MARGIN = 12
LINE_HEIGHT = 17
MIN_WIDTH = 420
MAX_TEXT_COLUMNS = 40
# The baselines of a node's text and of its edge's label, relative to the top of the node.
TEXT_BASELINE = 17
EDGE_BASELINE = -13
# The vertical segment below a parent, which its children's edges share.
EDGE_STEM_LENGTH = 12
CAPTION_COLOUR = "#444"

type Point = tuple[float, float]


class Stroke(NamedTuple):
    colour: str
    width: float
    # The lengths of a dash and of the space after it. Empty for a solid line.
    dashes: tuple[int, ...] = ()


class Rectangle(NamedTuple):
    left: float
    top: float
    width: float
    height: float
    fill_colour: str
    corner_radius: int = 0


class Label(NamedTuple):
    text: str
    x: float
    baseline: float


class NodeShape(NamedTuple):
    rectangle: Rectangle
    stroke: Stroke
    label: Label
    tooltip: str
    opacity: float


class EdgeShape(NamedTuple):
    points: list[Point]
    stroke: Stroke
    label: Label
    # Hides the line behind the label.
    label_background: Rectangle
    tooltip: str


class Scene(NamedTuple):
    """Shapes in drawing order. Labels are centred on `x`, and captions start at it."""

    title: str
    width: int
    height: int
    edges: list[EdgeShape]
    nodes: list[NodeShape]
    captions: list[Label]


def format_node_text(node: DiagramNode, is_additive: bool) -> str:
    """Return the text of `node`. If `is_additive`, a prediction's scores are never shortened."""
    text = escape_control_characters(node.text)
    if is_additive and not node.split_text:
        return text
    return shorten_label(text, MAX_TEXT_COLUMNS)


def format_edge_text(node: DiagramNode) -> str:
    """Return the label of the edge into `node`."""
    return shorten_label(escape_control_characters(node.edge_label), MAX_TEXT_COLUMNS)


def measure_text(text: str) -> float:
    """Return the width of `text` in pixels."""
    return CHARACTER_WIDTH * get_display_width(text)


def _build_node_shape(
    node: DiagramNode, text: str, position: Point, reached: frozenset[int]
) -> NodeShape:
    x, top = position
    width = measure_text(text) + NODE_PADDING
    is_reached = node.node_id in reached
    stroke_colour, fill_colour = get_node_colours(None if node.split_text else node.colour_index)
    corner_radius = 2 if node.split_text else NODE_HEIGHT // 2
    return NodeShape(
        Rectangle(x - width / 2, top, width, NODE_HEIGHT, fill_colour, corner_radius),
        Stroke(stroke_colour, 2.5 if is_reached else 1.2, (5, 3) if node.hidden_count else ()),
        Label(text, x, top + TEXT_BASELINE),
        tooltip=escape_control_characters(node.text),
        opacity=0.4 if reached and not is_reached else 1,
    )


def _build_edge_shape(
    node: DiagramNode, positions: dict[int, Point], reached: frozenset[int]
) -> EdgeShape:
    x, top = positions[node.node_id]
    parent_x, parent_top = positions[node.parent_id]
    start_y = parent_top + NODE_HEIGHT
    bend_y = start_y + EDGE_STEM_LENGTH
    baseline = top + EDGE_BASELINE
    dashes = () if node.edge_label else (4, 3)
    return EdgeShape(
        [(parent_x, start_y), (parent_x, bend_y), (x, bend_y), (x, top)],
        Stroke("#000", 2.5, dashes) if node.node_id in reached else Stroke("#888", 1, dashes),
        Label(format_edge_text(node), x, baseline),
        Rectangle(x - 6, baseline - FONT_SIZE, 12, 16, "#fff"),
        tooltip=escape_control_characters(node.condition),
    )


def build_scene(diagram: TreeDiagram, depth: int | None, reached: frozenset[int]) -> Scene:
    """Return the shapes of `diagram` down to `depth`, with the nodes in `reached` highlighted."""
    diagram = diagram.truncate_for_drawing(depth, reached)
    texts = {}
    widths = {}
    for node in diagram.nodes:
        text = format_node_text(node, diagram.is_additive) + format_hidden_count(node.hidden_count)
        texts[node.node_id] = text
        edge_width = measure_text(format_edge_text(node))
        widths[node.node_id] = max(measure_text(text) + NODE_PADDING, edge_width) + NODE_SPACING
    layout = compute_tree_layout(diagram, widths)
    tree_width = max(centre + widths[node_id] / 2 for node_id, (centre, _) in layout.items())
    width = max(tree_width, MIN_WIDTH)
    positions: dict[int, Point] = {
        node_id: (MARGIN + centre + (width - tree_width) / 2, MARGIN + level * ROW_HEIGHT)
        for node_id, (centre, level) in layout.items()
    }
    bottom = max(top for _, top in positions.values()) + NODE_HEIGHT + MARGIN
    captions = []
    for note in (diagram.title, *diagram.notes):
        for line in wrap_text(escape_control_characters(note), int(width / CHARACTER_WIDTH)):
            bottom += LINE_HEIGHT
            captions.append(Label(line, MARGIN, bottom))
    # Highlighted edges are drawn last, since siblings' edges share a stem.
    children = sorted(diagram.nodes[1:], key=lambda node: node.node_id in reached)
    return Scene(
        title=escape_control_characters(diagram.title),
        width=round(width + 2 * MARGIN),
        height=round(bottom + MARGIN),
        edges=[_build_edge_shape(node, positions, reached) for node in children],
        nodes=[
            _build_node_shape(node, texts[node.node_id], positions[node.node_id], reached)
            for node in diagram.nodes
        ],
        captions=captions,
    )
