"""What all matplotlib figures share: style, labels, margins, legends and output."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from matai.base.arrays import Array
from matai.base.errors import MataiError
from matai.base.files import write_atomically
from matai.base.text import escape_control_characters, get_display_width
from matai.columns.schema import Attribute
from matai.plotting.drawing import (
    FONT_SIZE,
    LINE_WIDTH,
    TOP_MARGIN,
    X_LABEL_MARGIN,
    Y_LABEL_MARGIN,
    Drawing,
)
from matai.plotting.drawing_svg import render_drawing_svg
from matai.plotting.fonts import (
    assign_fallback_fonts,
    suppress_weight_warnings,
    warn_of_missing_glyphs,
)
from matai.plotting.labels import shorten_label
from matai.plotting.styles import Style

if TYPE_CHECKING:
    from matai.plotting.plot import Plot

# The width of one text column, allowing for wide letters.
CHARACTER_WIDTH_INCHES = 0.078
MAX_LABEL_COLUMNS = 26
GRID_COLUMN_COUNT = 3
FIGURE_FORMATS = ("pdf", "svg", "png")
DPI = 200
PIXELS_PER_INCH = 96
MAX_IMAGE_PIXELS = 30_000
# Maps each shortened label of the figure being drawn to its full text.
_full_label_texts: ContextVar[dict[str, str]] = ContextVar("full_label_texts")
_RC_PARAMS: dict[Any, Any] = {
    "font.family": ["DejaVu Sans"],
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "matai",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": LINE_WIDTH,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


def format_label(text: str, max_columns: int = MAX_LABEL_COLUMNS) -> str:
    """Return `text` shortened to `max_columns`, and record the full text for a tooltip."""
    full_text = escape_control_characters(text)
    label = shorten_label(full_text, max_columns)
    if label != full_text:
        _full_label_texts.get({})[label] = full_text
    return label


def format_distinct_labels(texts: Sequence[str], max_columns: int = MAX_LABEL_COLUMNS) -> list[str]:
    """Return `texts` shortened to `max_columns`, or to the width that keeps them distinct."""
    distinct_count = len({escape_control_characters(text) for text in texts})
    while True:
        labels = [format_label(text, max_columns) for text in texts]
        if len(set(labels)) >= distinct_count:
            return labels
        max_columns += 4


def measure_label_width(texts: list[str]) -> float:
    """Return the estimated width in inches of the longest of `texts`."""
    return CHARACTER_WIDTH_INCHES * max((get_display_width(text) for text in texts), default=0)


def create_axes(
    width: float, height: float, left: float = 0.65, bottom: float = 0.5, right: float = 0.2
) -> tuple[Figure, Axes]:
    """Return a figure and its axes of `width` by `height`, with the given margins, in inches.

    Fixed margins are much faster than a layout engine.
    """
    total_width = width + left + right
    total_height = height + bottom + TOP_MARGIN
    figure = Figure((total_width, total_height))
    bounds = left / total_width, bottom / total_height, width / total_width, height / total_height
    return figure, figure.add_axes(bounds)


def set_axis_labels(figure: Figure, axes: Axes, x_label: str, y_label: str = "") -> None:
    """Put the labels at the edges of `figure`, so that matplotlib need not measure each tick."""
    bounds = axes.get_position()
    width, height = figure.get_size_inches()
    figure.text(
        (bounds.x0 + bounds.x1) / 2, X_LABEL_MARGIN / height, x_label, ha="center", va="bottom"
    )
    if y_label:
        y = (bounds.y0 + bounds.y1) / 2
        figure.text(Y_LABEL_MARGIN / width, y, y_label, rotation=90, ha="left", va="center")
    axes.xaxis.set_label_coords(0, 0)
    axes.yaxis.set_label_coords(0, 0)
    axes.set_title("", y=1)


def set_date_ticks(axis: Axis) -> None:
    """Show the values of `axis`, which are milliseconds since 1970, as dates."""
    date = Attribute("", "date")
    axis.set_major_locator(MaxNLocator(3))
    axis.set_major_formatter(FuncFormatter(lambda value, _: date.format_value(value)[:10]))


def add_margins(figure: Figure, right: float, top: float) -> None:
    """Enlarge `figure` by `right` and `top` inches, keeping the size of its contents."""
    scale = figure.get_size_inches() / (figure.get_size_inches() + np.array([right, top]))
    figure.set_size_inches(*figure.get_size_inches() / scale)
    for axes in figure.axes:
        axes.set_position(tuple(np.tile(scale, 2) * axes.get_position().bounds))
    for text in figure.texts:
        if text.get_transform() is figure.transFigure:
            text.set_position(tuple(scale * text.get_position()))


def add_legend(figure: Figure, names: Sequence[str], styles: Sequence[Style]) -> None:
    """Enlarge `figure` and add a legend that pairs `names` with `styles`."""
    labels = format_distinct_labels(names)
    extra_height = max(0, 0.17 * len(labels) + 0.5 - figure.get_size_inches()[1])
    add_margins(figure, measure_label_width(labels) + 0.55, extra_height)
    legend = figure.legend(
        [Line2D([], [], **style) for style in styles[: len(labels)]],
        ["-"] * len(labels),
        loc="center right",
        frameon=False,
        labelspacing=0.3,
        handlelength=1.6,
        borderpad=0,
    )
    # Set afterwards, since a legend drops labels that begin with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply the project's matplotlib settings while figures are drawn and saved."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings(), suppress_weight_warnings():
        # An SVG viewer chooses its own fonts; for other formats `save_figures` warns once.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render_inline_svg(plot: Plot) -> str:
    """Return `plot` as an SVG element for an HTML page."""
    return render_figure_svg(plot.build_graphic)


def render_figure_svg(build_graphic: Callable[[], Figure | Drawing]) -> str:
    """Return the result of `build_graphic` as an SVG element.

    Each series has a `data-learner` attribute, and each shortened label has a tooltip.
    """
    full_texts: dict[str, str] = {}
    _full_label_texts.set(full_texts)
    graphic = build_graphic()
    svg = render_drawing_svg(graphic) if isinstance(graphic, Drawing) else _export_svg(graphic)
    svg = svg.replace('<g id="learner-', '<g data-learner="')
    for label, full_text in full_texts.items():
        escaped_label = escape(label, quote=False)
        tooltip = f"<title>{escape(full_text)}</title>"
        svg = svg.replace(f">{escaped_label}", f">{tooltip}{escaped_label}")
    return svg


def _export_svg(figure: Figure) -> str:
    stream = io.StringIO()
    empty_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(stream, format="svg", metadata=empty_metadata)
    svg = stream.getvalue()
    return re.sub(r">\s+<", "><", svg[svg.index("<svg") :])


def save_figures(figures: Sequence[Figure], path: Path) -> None:
    """Write `figures` to `path`. Several become the pages of a PDF or the tiles of a PNG."""
    file_format = path.suffix.lower()[1:]
    if file_format not in FIGURE_FORMATS:
        raise MataiError(f"Unsupported image suffix {path.suffix!r}. Use .png, .pdf or .svg.", path)
    unsupported_characters = assign_fallback_fonts(figures)
    if unsupported_characters and file_format != "svg":
        warn_of_missing_glyphs(unsupported_characters, path.name)
    with write_atomically(path) as temporary_path:
        if len(figures) == 1:
            dpi = min(DPI, MAX_IMAGE_PIXELS / figures[0].get_size_inches().max())
            # Omitting the date makes the file reproducible.
            metadata = {"CreationDate" if file_format == "pdf" else "Date": None}
            figures[0].savefig(temporary_path, format=file_format, dpi=dpi, metadata=metadata)
        elif file_format == "pdf":
            from matplotlib.backends.backend_pdf import PdfPages

            with PdfPages(temporary_path) as pages:
                for figure in figures:
                    pages.savefig(figure)
        else:
            from matplotlib.image import imsave

            imsave(temporary_path, _tile_figures(figures), format=file_format)


def _tile_figures(figures: Sequence[Figure]) -> Array:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    tiles = []
    column_count = min(GRID_COLUMN_COUNT, len(figures))
    max_inches = max(figure.get_size_inches().max() for figure in figures)
    for figure in figures:
        figure.set_dpi(min(DPI, MAX_IMAGE_PIXELS / column_count / max_inches))
        pixels, (width, height) = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
        tiles.append(np.frombuffer(pixels, np.uint8).reshape(height, width, 4))
    height, width, _ = np.max([tile.shape for tile in tiles], axis=0)
    row_count = math.ceil(len(tiles) / column_count)
    image = np.full((row_count * height, column_count * width, 4), 255, np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, column_count)
        image[row * height :, column * width :][: len(tile), : tile.shape[1]] = tile
    return image
