"""The SVG of a `Drawing` matches its matplotlib figure, and batching does not change a curve."""

import io
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from scipy.ndimage import gaussian_filter

from matai.components.evaluator import Predictions
from matai.metrics import curves
from matai.plotting.chart_figures import build_graphic, draw_chart
from matai.plotting.charts import Chart
from matai.plotting.figures import render_figure_svg, use_plot_style

X_VALUES = np.linspace(0.1, 0.9, 5)
CHARTS = [
    Chart(
        kind="unit",
        title="",
        x_label="Recall",
        y_label="Precision",
        learner_indices=(0, 13, 26),
        x_values=X_VALUES,
        values=np.array([X_VALUES**0.3, X_VALUES**3, [0.9, 0.8, np.nan, 0.2, 0.1]]),
        error_margins=np.full((3, 5), 0.05),
        weights=np.arange(5.0),
        markers=(".", "o", "s"),
    ),
    Chart(
        kind="box",
        title="",
        x_label="rmse",
        series_names=("<b>&amp;", "missing", "cart"),
        values=np.array([[-2, 0, 1, 3, 7], [np.nan] * 5, [1, 2, 4, 5, 6]]),
    ),
    Chart(kind="confusion", title="", labels=("first", "second"), values=np.eye(2) * 30 + 4),
    Chart(kind="confusion", title="", labels=tuple("abcdefghijklm"), values=np.eye(13)),
]


@pytest.mark.parametrize("chart", CHARTS, ids=lambda chart: chart.kind)
def test_svg_looks_like_the_matplotlib_figure(chart, browser):
    page = browser.new_page()
    images = []
    for build in (build_graphic, draw_chart):
        with use_plot_style():
            page.set_content(render_figure_svg(lambda build=build: build(chart)))
        pixels = imread(io.BytesIO(page.locator("svg").screenshot()))[..., :3]
        # Blurring removes the differences in antialiasing.
        images.append(gaussian_filter(pixels, (1.5, 1.5, 0)))
    page.close()
    np.testing.assert_allclose(*images, atol=0.15)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (50, 100, ["60", "80", "100"]),
        (-0.25, 0.25, ["\N{MINUS SIGN}0.2", "0.0", "0.2"]),
        (0, 4e9, ["0", "1.5e+09", "3e+09"]),
    ],
)
def test_box_plot_tick_labels_have_minimal_digits(low, high, expected):
    chart = Chart(kind="box", title="", values=np.linspace(low, high, 5)[np.newaxis])
    assert list(build_graphic(chart).frame.x_scale.ticks.values()) == expected


@pytest.mark.parametrize("max_batch_scores", [1, 1000])
def test_roc_area_is_the_mean_over_folds_with_both_classes(max_batch_scores, monkeypatch):
    monkeypatch.setattr(curves, "MAX_BATCH_SCORES", max_batch_scores)
    template = Predictions(None, None, None, ("no", "yes"), np.full(2, 0.5), positive=1)
    folds = [
        replace(
            template,
            truth=np.array(truth),
            scores=np.column_stack([1 - np.array(scores), scores]),
            weights=np.ones(len(truth)),
        )
        for truth, scores in [
            ([1, 0, 1, 0], [0.9, 0.5, 0.5, 0.0]),
            ([0, 1, 0], [0.8, 0.0, 0.0]),
            ([1, 1], [0.3, 0.2]),
        ]
    ]
    x_values, y_values = curves.compute_mean_curves(folds, [1, 2, 3])["roc"]
    # A tied pair counts as half. The last fold has no negative row.
    assert np.trapezoid(y_values, x_values) == pytest.approx((3.5 / 4 + 0.5 / 2) / 2)
