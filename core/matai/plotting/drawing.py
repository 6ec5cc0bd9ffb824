"""The geometry and style of a chart with a fixed layout, in inches from the bottom left.

A report has hundreds of these charts, and `drawing_svg` writes one much faster than matplotlib.
`drawing_figure` translates the same shapes into a matplotlib figure, for image files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from matai.base.arrays import Floats
from matai.plotting.styles import Style

POINTS_PER_INCH = 72
# In points.
FONT_SIZE = 9
LINE_WIDTH = 1.4
# In inches.
TOP_MARGIN = 0.12
X_LABEL_MARGIN = 0.07
Y_LABEL_MARGIN = 0.05

type Coordinates = Floats | Sequence[float]


class Text(NamedTuple):
    """One line of text. `x` and `y` are at half its height, and at the end given by `anchor`."""

    x: float
    y: float
    text: str
    anchor: Literal["left", "center", "right"] = "center"
    size: float = FONT_SIZE
    colour: str = "black"
    is_vertical: bool = False


class Polygon(NamedTuple):
    vertices: Sequence[tuple[float, float]]
    colour: str
    # An outline of the same colour, in points, hides the seam between adjacent polygons.
    outline_width: float = 0


class Line(NamedTuple):
    """A polyline in the data coordinates of a `Frame`."""

    x_values: Coordinates
    y_values: Coordinates
    # The keys are color, gid, linestyle, linewidth, marker, markersize and solid_capstyle.
    style: Style


class Scale(NamedTuple):
    """A linear axis, which maps `limits` to the `length` inches from `start`."""

    start: float
    length: float
    limits: tuple[float, float]
    # The label of each tick, by value.
    ticks: dict[float, str]

    def to_inches[T: (float, Floats)](self, values: T) -> T:
        low, high = self.limits
        return self.start + (values - low) / (high - low) * self.length


class Frame(NamedTuple):
    """A pair of axes, and the lines in them."""

    x_scale: Scale
    y_scale: Scale
    lines: list[Line]


@dataclass
class Drawing:
    """Shapes in drawing order: `frame`, `polygons`, `texts`."""

    width: float
    height: float
    frame: Frame | None = None
    polygons: list[Polygon] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)

    @staticmethod
    def from_frame(frame: Frame, right_margin: float, x_label: str, y_label: str = "") -> Drawing:
        """Return a drawing of `frame`, with `x_label` and `y_label` at its edges."""
        x_scale, y_scale, _ = frame
        half_height = FONT_SIZE / 2 / POINTS_PER_INCH
        texts = [Text(x_scale.start + x_scale.length / 2, X_LABEL_MARGIN + half_height, x_label)]
        if y_label:
            y = y_scale.start + y_scale.length / 2
            texts.append(Text(Y_LABEL_MARGIN + half_height, y, y_label, is_vertical=True))
        width = x_scale.start + x_scale.length + right_margin
        return Drawing(width, y_scale.start + y_scale.length + TOP_MARGIN, frame, texts=texts)

    def add_rectangle(
        self,
        left: float,
        bottom: float,
        size: tuple[float, float],
        colour: str,
        outline_width: float = 0,
    ) -> None:
        """Add a rectangle whose width and height are `size`."""
        right, top = left + size[0], bottom + size[1]
        vertices = (left, bottom), (right, bottom), (right, top), (left, top)
        self.polygons.append(Polygon(vertices, colour, outline_width))
