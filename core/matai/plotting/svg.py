"""Rendering a tree diagram as SVG, without matplotlib, which is slow to import."""

from html import escape

from matai.plotting.diagram import TreeDiagram
from matai.plotting.panels import Panel
from matai.plotting.scene import (
    CAPTION_COLOUR,
    FONT_SIZE,
    EdgeShape,
    Label,
    NodeShape,
    Rectangle,
    Stroke,
    build_scene,
)

_FONT_ATTRIBUTES = (
    f'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="{FONT_SIZE}"'
)


def render_tree_svg(diagram: TreeDiagram, depth: int | None, reached: frozenset[int]) -> str:
    """Return `diagram` as SVG, down to `depth`, with the nodes in `reached` highlighted."""
    return render_tree_panel(diagram, depth, reached).svg


def render_tree_panel(diagram: TreeDiagram, depth: int | None, reached: frozenset[int]) -> Panel:
    """Return the result of `render_tree_svg` with its size."""
    scene = build_scene(diagram, depth, reached)
    caption_attributes = f' fill="{CAPTION_COLOUR}" text-anchor="start"'
    size = f'width="{scene.width}" height="{scene.height}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {scene.width} '
        f'{scene.height}" {_FONT_ATTRIBUTES} text-anchor="middle" role="img">',
        f'<title>{escape(scene.title)}</title><rect {size} fill="#fff"/>',
        *map(_render_edge, scene.edges),
        *map(_render_node, scene.nodes),
        *(_render_label(caption, caption_attributes) for caption in scene.captions),
        "</svg>",
    ]
    return Panel("\n".join(lines), scene.width, scene.height)


def _format_stroke(stroke: Stroke) -> str:
    attributes = f' stroke="{stroke.colour}" stroke-width="{stroke.width}"'
    if stroke.dashes:
        attributes += f' stroke-dasharray="{" ".join(map(str, stroke.dashes))}"'
    return attributes


def _render_rectangle(rectangle: Rectangle, attributes: str = "") -> str:
    if rectangle.corner_radius:
        attributes = f' rx="{rectangle.corner_radius}"{attributes}'
    return (
        f'<rect x="{rectangle.left:.1f}" y="{rectangle.top}" width="{rectangle.width:.1f}" '
        f'height="{rectangle.height}" fill="{rectangle.fill_colour}"{attributes}/>'
    )


def _render_label(label: Label, attributes: str = "") -> str:
    return f'<text x="{label.x:.1f}" y="{label.baseline}"{attributes}>{escape(label.text)}</text>'


def _render_edge(edge: EdgeShape) -> str:
    points = "L".join(f"{x:.1f} {y}" for x, y in edge.points)
    path = f'<path d="M{points}" fill="none"{_format_stroke(edge.stroke)}/>'
    if not edge.label.text:
        return path
    return (
        f"{path}<g><title>{escape(edge.tooltip)}</title>"
        f"{_render_rectangle(edge.label_background)}{_render_label(edge.label)}</g>"
    )


def _render_node(node: NodeShape) -> str:
    opacity = f' opacity="{node.opacity}"' if node.opacity < 1 else ""
    rectangle = _render_rectangle(node.rectangle, _format_stroke(node.stroke))
    return (
        f"<g{opacity}><title>{escape(node.tooltip)}</title>"
        f"{rectangle}{_render_label(node.label)}</g>"
    )
