"""The colour and line style of each series."""

import re
from collections.abc import Sequence
from typing import Any

from matai.plotting.charts import Chart
from matai.plotting.diagram import PALETTE, get_class_colour

# Keyword arguments of a matplotlib line.
type Style = dict[str, Any]

_LINE_STYLES = ("-", "--", ":", "-.")
# For the series of a classifier's chart that are not about one class.
_NEUTRAL_STYLES = (("#7d8796", "-"), ("#000000", "--"), ("#b4bbc6", ":"), ("#3d4654", "-."))
_CLASS_SERIES_PATTERN = re.compile(
    r"p\((.*)\)|(?:probability of|log-odds of|(?:score|vote) for) (.*)", re.DOTALL
)


def get_learner_style(learner_index: int) -> Style:
    """Return the style of the experiment's learner at `learner_index`, the same in every plot."""
    cycle, colour_index = divmod(learner_index, len(PALETTE))
    return {
        "color": PALETTE[colour_index],
        "linestyle": _LINE_STYLES[cycle % len(_LINE_STYLES)],
        "gid": f"learner-{learner_index}",
    }


def _find_class_index(series_name: str, classes: Sequence[str]) -> int | None:
    """Return the index of the class that a series such as "p(yes)" refers to."""
    match = _CLASS_SERIES_PATTERN.fullmatch(series_name)
    if not match:
        return None
    subject = match[1] or match[2] or ""
    # A wrapper appends a clause to an explanation's measure.
    matches = [name for name in classes if f"{subject},".startswith(f"{name},")]
    return classes.index(max(matches, key=len)) if matches else None


def get_series_styles(chart: Chart, classes: Sequence[str]) -> list[Style]:
    """Return the style of each series of `chart`. The colours of `classes` are reserved."""
    if chart.learner_indices:
        styles = [get_learner_style(index) for index in chart.learner_indices]
    else:
        series_count = max(len(chart.series_names), len(chart.values))
        styles = [_get_series_style(chart, index, classes) for index in range(series_count)]
    if chart.layout and not chart.layout.is_highlightable:
        for style in styles:
            del style["gid"]
    return styles


def _get_series_style(chart: Chart, index: int, classes: Sequence[str]) -> Style:
    name = chart.series_names[index] if index < len(chart.series_names) else ""
    style = get_learner_style(index)
    class_index = _find_class_index(name, classes)
    if class_index is not None:
        style |= {"color": get_class_colour(class_index), "linestyle": "-"}
    elif classes and len(chart.values) <= len(_NEUTRAL_STYLES):
        style["color"], style["linestyle"] = _NEUTRAL_STYLES[index]
    return style
