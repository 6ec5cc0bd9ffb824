"""A tree's scene as a matplotlib figure, for PNG and PDF."""

from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from matai.plotting.figures import PIXELS_PER_INCH
from matai.plotting.scene import CAPTION_COLOUR, FONT_SIZE, Label, Rectangle, Scene, Stroke

POINTS_PER_PIXEL = 72 / PIXELS_PER_INCH


def _convert_stroke(stroke: Stroke) -> dict[str, Any]:
    # matplotlib measures dashes in line widths.
    dashes = tuple(length / stroke.width for length in stroke.dashes)
    return {
        "linewidth": stroke.width * POINTS_PER_PIXEL,
        "linestyle": (0, dashes) if dashes else "-",
    }


def _draw_rectangle(axes: Axes, rectangle: Rectangle, **style: Any) -> None:
    patch = FancyBboxPatch(
        (rectangle.left, rectangle.top),
        rectangle.width,
        rectangle.height,
        f"round,pad=0,rounding_size={rectangle.corner_radius}",
        facecolor=rectangle.fill_colour,
        # Above lines and below text.
        zorder=2.5,
        **style,
    )
    axes.add_artist(patch)


def _draw_label(axes: Axes, label: Label, **style: Any) -> None:
    family = ["DejaVu Sans Mono", *rcParams["font.family"]]
    size = FONT_SIZE * POINTS_PER_PIXEL
    axes.text(label.x, label.baseline, label.text, family=family, size=size, **style)


def draw_tree(scene: Scene) -> Figure:
    """Return `scene` as a figure."""
    figure = Figure((scene.width / PIXELS_PER_INCH, scene.height / PIXELS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, scene.width), ylim=(scene.height, 0))
    axes.set_axis_off()
    for edge in scene.edges:
        x, y = zip(*edge.points, strict=True)
        axes.plot(x, y, color=edge.stroke.colour, **_convert_stroke(edge.stroke))
        if edge.label.text:
            _draw_rectangle(axes, edge.label_background, linewidth=0)
            _draw_label(axes, edge.label, ha="center")
    for node in scene.nodes:
        stroke = _convert_stroke(node.stroke) | {"edgecolor": node.stroke.colour}
        _draw_rectangle(axes, node.rectangle, alpha=node.opacity, **stroke)
        _draw_label(axes, node.label, ha="center", alpha=node.opacity)
    for caption in scene.captions:
        _draw_label(axes, caption, color=CAPTION_COLOUR)
    return figure
