"""A named chart that is computed on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from matai.plotting.chart_figures import build_graphic, draw_chart
from matai.plotting.charts import Chart
from matai.plotting.drawing import Drawing
from matai.plotting.figures import add_legend, save_figures
from matai.plotting.styles import get_learner_style


@dataclass(frozen=True)
class Plot:
    """A chart of a report. `build_chart` is called only if the plot is drawn."""

    name: str
    caption: str
    build_chart: Callable[[], Chart]
    # Whether only colour identifies the learners.
    needs_legend: bool = False

    def build_graphic(self) -> Figure | Drawing:
        return build_graphic(self.build_chart())

    def draw(self) -> Figure:
        return draw_chart(self.build_chart())

    def save(self, path: Path, learners: Sequence[str]) -> None:
        """Write the plot to `path`, with a legend of `learners` if it needs one."""
        figure = self.draw()
        if self.needs_legend:
            styles = [get_learner_style(index) for index in range(len(learners))]
            add_legend(figure, learners, styles)
        save_figures([figure], path)
