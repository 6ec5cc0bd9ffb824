"""Rendering a `Drawing` as a matplotlib figure."""

from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from matai.plotting.drawing import Drawing, Frame


def _add_frame(figure: Figure, frame: Frame) -> None:
    x_scale, y_scale, lines = frame
    width, height = figure.get_size_inches()
    left, bottom = x_scale.start / width, y_scale.start / height
    axes = figure.add_axes((left, bottom, x_scale.length / width, y_scale.length / height))
    for line in lines:
        axes.plot(line.x_values, line.y_values, **line.style)
    axes.set_xticks(list(x_scale.ticks), list(x_scale.ticks.values()))
    axes.set_yticks(list(y_scale.ticks), list(y_scale.ticks.values()))
    axes.set(xlim=x_scale.limits, ylim=y_scale.limits)


def render_drawing_figure(drawing: Drawing) -> Figure:
    """Return a figure with the shapes of `drawing`."""
    figure = Figure((drawing.width, drawing.height))
    inches = figure.dpi_scale_trans
    if drawing.frame:
        _add_frame(figure, drawing.frame)
    if drawing.polygons:
        vertices, colours, widths = zip(*drawing.polygons, strict=True)
        figure.add_artist(
            PolyCollection(vertices, color=colours, linewidths=widths, transform=inches)
        )
    for text in drawing.texts:
        figure.text(
            text.x,
            text.y,
            text.text,
            ha=text.anchor,
            va="center",
            size=text.size,
            color=text.colour,
            rotation=90 if text.is_vertical else 0,
            rotation_mode="anchor",
            transform=inches,
        )
    return figure
