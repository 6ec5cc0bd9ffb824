"""Rendering a `Drawing` as SVG, with the appearance that matplotlib gives it.

SVG coordinates are in points from the top left. Lines are not clipped to their frame.
"""

from collections.abc import Iterator
from html import escape

import numpy as np
from matplotlib.path import Path

from matai.base.arrays import Floats
from matai.plotting.drawing import (
    FONT_SIZE,
    LINE_WIDTH,
    POINTS_PER_INCH,
    Drawing,
    Frame,
    Line,
    Polygon,
    Text,
)

# The distance from the middle of a line of text to its baseline, as a fraction of the font size.
BASELINE_OFFSET = 0.26
# In inches. The offsets are from an axis to the position of a tick's `Text`.
TICK_LENGTH = 3.5 / POINTS_PER_INCH
X_TICK_LABEL_OFFSET = 2 * TICK_LENGTH + FONT_SIZE / 2 / POINTS_PER_INCH
Y_TICK_LABEL_OFFSETS = 2 * TICK_LENGTH, 0.12 * FONT_SIZE / POINTS_PER_INCH
_TEXT_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
# In line widths.
_DASH_PATTERNS = {"--": (3.7, 1.6), ":": (1, 1.65), "-.": (6.4, 1.6, 1, 1.6)}


def _format_point(x: float, y: float, height: float) -> str:
    return f"{POINTS_PER_INCH * x:.2f} {POINTS_PER_INCH * (height - y):.2f}"


def _render_text(text: Text, height: float) -> str:
    rotation = " rotate(-90)" if text.is_vertical else ""
    return (
        f'<text transform="translate({_format_point(text.x, text.y, height)}){rotation}" '
        f'y="{BASELINE_OFFSET * text.size:.2f}" font-size="{text.size}" fill="{text.colour}" '
        f'text-anchor="{_TEXT_ANCHORS[text.anchor]}">{escape(text.text, quote=False)}</text>'
    )


def _render_polygon(polygon: Polygon, height: float) -> str:
    points = "L".join(_format_point(x, y, height) for x, y in polygon.vertices)
    outline = ""
    if polygon.outline_width:
        outline = f' stroke="{polygon.colour}" stroke-width="{polygon.outline_width}"'
    return f'<path d="M{points}z" fill="{polygon.colour}"{outline}/>'


def _format_path(points: Floats) -> str:
    """Return path data for `points`, without redundant vertices, and with a gap at each NaN."""
    path = Path(points)
    path = path.cleaned(remove_nans=True, simplify=path.should_simplify)
    # The last vertex only terminates the path.
    codes = np.asarray(path.codes)[:-1]
    template = "".join(np.where(codes == Path.MOVETO, "M%.2f %.2f", "L%.2f %.2f").tolist())
    return template % tuple(np.asarray(path.vertices)[:-1].ravel().tolist())


def _render_marker(x: float, y: float, marker: str, size: float) -> str:
    if marker == "s":
        return f'<path d="M{x - size / 2:.2f} {y - size / 2:.2f}h{size}v{size}h{-size}z"/>'
    return f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{size / (4 if marker == "." else 2)}"/>'


def _render_line(line: Line, frame: Frame, height: float) -> str:
    x_values = frame.x_scale.to_inches(np.asarray(line.x_values, np.float64))
    y_values = frame.y_scale.to_inches(np.asarray(line.y_values, np.float64))
    points = POINTS_PER_INCH * np.column_stack([x_values, height - y_values])
    style = line.style
    colour = style["color"]
    width = style.get("linewidth", LINE_WIDTH)
    # Presentation attributes would lose to the style sheet of a matplotlib figure on the page.
    css = f"fill:none;stroke:{colour};stroke-width:{width};stroke-linejoin:round"
    if pattern := _DASH_PATTERNS.get(style.get("linestyle", "-")):
        css += f";stroke-dasharray:{','.join(f'{width * length:.3g}' for length in pattern)}"
    elif style.get("solid_capstyle") != "butt":
        css += ";stroke-linecap:square"
    svg = f'<path d="{_format_path(points)}" style="{css}"/>'
    if marker := style.get("marker"):
        markers = "".join(
            _render_marker(x, y, marker, style["markersize"])
            for x, y in points[np.isfinite(points).all(axis=1)].tolist()
        )
        svg += f'<g fill="{colour}" stroke="{colour}">{markers}</g>'
    return f'<g id="{style["gid"]}">{svg}</g>' if "gid" in style else svg


def _iter_frame_elements(frame: Frame, height: float) -> Iterator[str]:
    x_scale, y_scale, lines = frame
    left, bottom = x_scale.start, y_scale.start
    tick_length = POINTS_PER_INCH * TICK_LENGTH
    ticks = ""
    for value, label in x_scale.ticks.items():
        x = x_scale.to_inches(value)
        ticks += f"M{_format_point(x, bottom, height)}v{tick_length:g}"
        yield _render_text(Text(x, bottom - X_TICK_LABEL_OFFSET, label), height)
    x_offset, y_offset = Y_TICK_LABEL_OFFSETS
    for value, label in y_scale.ticks.items():
        y = y_scale.to_inches(value)
        ticks += f"M{_format_point(left, y, height)}h{-tick_length:g}"
        yield _render_text(Text(left - x_offset, y - y_offset, label, "right"), height)
    css = "fill:none;stroke:#000;stroke-width:0.8"
    yield f'<path d="{ticks}" style="{css}"/>'
    for line in lines:
        yield _render_line(line, frame, height)
    origin = _format_point(left, bottom, height)
    x_length, y_length = POINTS_PER_INCH * x_scale.length, POINTS_PER_INCH * y_scale.length
    spines = f"M{origin}v{-y_length:.2f}M{origin}h{x_length:.2f}"
    yield f'<path d="{spines}" style="{css};stroke-linecap:square"/>'


def render_drawing_svg(drawing: Drawing) -> str:
    """Return an SVG element with the shapes of `drawing`."""
    width, height = (f"{POINTS_PER_INCH * size:g}" for size in (drawing.width, drawing.height))
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
        f'viewBox="0 0 {width} {height}" font-family="DejaVu Sans, sans-serif">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        *(_iter_frame_elements(drawing.frame, drawing.height) if drawing.frame else ()),
        *(_render_polygon(polygon, drawing.height) for polygon in drawing.polygons),
        *(_render_text(text, drawing.height) for text in drawing.texts),
        "</svg>",
    ]
    return "".join(elements)
