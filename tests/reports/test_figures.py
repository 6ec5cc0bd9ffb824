"""Figure contents: counts, class colours, numbers, fonts, geometry and explanation context."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.image import imread

import matai
from matai.cli import predict, show
from matai.inspection.held_out import build_held_out_charts
from matai.plotting import fonts
from matai.plotting.chart_figures import draw_chart, draw_titled_chart
from matai.plotting.charts import MAX_BARS, Chart, pad_series
from matai.plotting.diagram import get_class_colour
from matai.plotting.figures import use_plot_style
from matai.plotting.labels import shorten_label, wrap_text
from matai.plotting.scene import build_scene
from matai.plotting.svg import render_tree_svg
from matai.plotting.tree_figure import draw_tree
from matai.report.regions import build_regions_chart
from support import DATA_DIRECTORY, load_example, make_dataset, make_small_learner, write_text_file

NUMBER = r"-?\d+(?:\.\d+)?%?"


def get_svg_text(svg):
    return " ".join(
        "".join(text.itertext()).strip()
        for text in ElementTree.fromstring(svg).iterfind(".//{*}text")
    )


def test_report_has_counts_and_a_scale_for_nineteen_classes(open_page, tmp_path):
    data = load_example("soybean")
    matai.compare(data, ["naive_bayes"], splitter="cv folds=2 repeats=1", out=tmp_path, report=True)
    page = open_page(tmp_path / "report.html")
    texts = page.locator("[data-name=soybean-confusion-naive_bayes] text").all_text_contents()
    assert sum(int(text) for text in texts if text.isdigit()) == len(data)
    assert {"0%", "25%", "100%", "Fraction of the actual class"} < set(texts)


@pytest.mark.parametrize("class_count", [31, 120])
def test_very_large_confusion_matrix_has_a_scale_and_names(class_count):
    classes = tuple(f"c{index}" for index in range(class_count))
    figure = draw_chart(
        Chart(kind="confusion", title="", labels=classes, values=np.eye(class_count))
    )
    assert {"c0", "c30", "100%"} < {text.get_text() for text in figure.texts}


@pytest.mark.parametrize("positive", ["good", "bad"])
def test_class_has_one_colour_on_a_page(positive, open_page, tmp_path):
    model = matai.train(
        DATA_DIRECTORY / "credit-g.arff", "c45", splitter=None, positive=positive
    ).model
    page = open_page(write_text_file(tmp_path, "model.html", model.draw("html")))
    leaf = page.locator(".viewport [data-node]", has_text=f"{positive} (").first
    get_stroke = "element => getComputedStyle(element).stroke"
    expected = leaf.locator("rect").evaluate(get_stroke)
    for caption in ("duration", "ROC for", "Calibration for"):
        line = page.locator(f"figure:has(figcaption:has-text('{caption}')) [data-learner] > path")
        assert line.first.evaluate(get_stroke) == expected
    importance = page.locator("figure:has-text('Rise in squared error')").inner_html()
    assert get_class_colour(0) not in importance


def test_class_colours_are_distinct_and_independent_of_series_order():
    classes = [f"class {index}" for index in range(40)]
    assert len({get_class_colour(index) for index in range(40)}) == 40
    series = ("p(class 3)", "score for class 30, before calibrate")
    chart = Chart(
        kind="lines", title="", series_names=series, x_values=np.arange(2.0), values=np.eye(2)
    )
    figure = draw_chart(chart, classes)
    expected = [get_class_colour(3), get_class_colour(30)]
    assert [line.get_color() for line in figure.axes[0].lines] == expected
    assert [line.get_color() for line in figure.legends[0].get_lines()] == expected


def test_regions_use_the_models_class_colours():
    frame = load_example("iris").to_pandas()
    model = matai.learner("cart").fit(load_example("iris"))
    last_class = frame.tail(50).assign(**{"class": model.classes[2]})
    data = matai.Dataset.from_pandas(last_class)
    chart = build_regions_chart(model, data, "petallength", "petalwidth")
    points = draw_chart(chart).axes[0].collections[1]
    assert {to_hex(colour) for colour in points.get_facecolors()} == {get_class_colour(2)}


def test_saved_models_page_names_its_dataset(open_page, tmp_path):
    make_small_learner("random_forest").fit(load_example("labor")).save(tmp_path / "model.matai")
    for member in (None, [1]):
        show.show_model(tmp_path / "model.matai", member=member, out=tmp_path / "model.html")
        assert open_page(tmp_path / "model.html").inner_text("h1").endswith("model of labor")


def test_wide_table_on_a_models_page_has_a_scroll_hint(open_page, tmp_path):
    html = matai.learner("adtree").fit(load_example("vote")).draw("points")
    page = open_page(write_text_file(tmp_path, "scorecard.html", html), width=320)
    assert page.wait_for_selector(".scroll.overflows").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_series_of_unequal_length_are_drawn_without_padding():
    series = [[0, 0.5, 1], [0, 1]]
    chart = Chart(
        kind="unit",
        title="",
        learner_indices=(3, 1),
        x_values=pad_series(series),
        values=pad_series(series),
        has_diagonal=False,
    )
    lines = draw_chart(chart).axes[0].lines
    assert [line.get_xdata().tolist() for line in lines] == series
    assert [line.get_gid() for line in lines] == ["learner-3", "learner-1"]


def test_svg_and_matplotlib_trees_have_the_same_geometry():
    diagram = matai.learner("adtree iterations=3").fit(load_example("vote")).to_diagram()
    svg = ElementTree.fromstring(render_tree_svg(diagram, None, frozenset()))
    axes = draw_tree(build_scene(diagram, None, frozenset())).axes[0]
    rectangles = [
        [float(rectangle.get(name)) for name in ("x", "y", "width", "height")]
        for rectangle in svg.iterfind("{*}g/{*}rect")
    ]
    patches = [
        [patch.get_x(), patch.get_y(), patch.get_width(), patch.get_height()]
        for patch in axes.patches
    ]
    np.testing.assert_allclose(patches, rectangles, atol=0.06)
    paths = [re.findall(NUMBER, path.get("d")) for path in svg.iterfind("{*}path")]
    lines = [line.get_xydata().ravel() for line in axes.lines]
    np.testing.assert_allclose(lines, np.array(paths, float), atol=0.06)
    assert len(lines) == len(diagram.nodes) - 1


def test_logistic_effects_are_lines():
    model = matai.learner("logistic").fit(load_example("credit-g"))
    charts = [chart for section in build_held_out_charts(model).values() for chart in section]
    (chart,) = (chart for chart in charts if chart.title == "duration")
    (line,) = draw_chart(chart, model.classes).axes[0].lines
    assert line.get_drawstyle() == "default"
    assert np.all(np.diff(line.get_xdata()) > 0)
    assert np.all(np.diff(line.get_ydata()) > 0)


@pytest.mark.parametrize("max_columns", range(4, 40, 3))
def test_shortening_and_wrapping_never_split_a_number(max_columns):
    text = "Confusion 12345.678 matrix:76.7% right, 東京-0.0625 of 1000"
    numbers = re.findall(NUMBER, text)
    assert set(re.findall(NUMBER, shorten_label(text, max_columns))) <= set(numbers)
    assert re.findall(NUMBER, "\n".join(wrap_text(text, max_columns))) == numbers


def test_titled_chart_wraps_its_full_title():
    title = "Confusion matrix: 76.7% right"
    chart = Chart(kind="confusion", title=title, labels=("a", "b"), values=np.eye(2))
    with use_plot_style():
        figure = draw_titled_chart(chart)
        figure.draw_without_rendering()
        assert figure.texts[-1].get_text().split() == title.split()
        assert figure.texts[-1].get_window_extent().x1 < figure.bbox.x1


def test_multiclass_alternating_tree_has_every_score():
    model = matai.learner("adtree iterations=3").fit(load_example("glass"))
    predictions = [node.prediction_text for node in model.to_diagram().nodes if not node.split_text]
    text = get_svg_text(model.draw("svg"))
    assert max(map(len, predictions)) > 40
    assert [prediction for prediction in predictions if prediction not in text] == []


def fit_stump(name):
    return matai.learner("stump").fit(make_dataset(**{name: [0.5, 1.5] * 10, "y": ["a", "b"] * 10}))


@pytest.mark.parametrize("names", [("年齢", "年収"), ("나이", "나라")])
def test_cjk_text_uses_an_installed_font(names, tmp_path, caplog, monkeypatch):
    if "Noto Sans CJK KR" not in fonts.list_font_families():
        pytest.skip("Noto Sans CJK is not installed")
    # Any family with the glyphs will do, not only the preferred sans-serif one.
    monkeypatch.setattr(fonts, "list_font_families", lambda: ["DejaVu Serif", "Noto Serif CJK SC"])
    for index, name in enumerate(names):
        fit_stump(name).write_picture(tmp_path / f"{index}.png")
    # Placeholders for two characters of one script are identical.
    assert not np.array_equal(imread(tmp_path / "0.png"), imread(tmp_path / "1.png"))
    assert caplog.messages == []


def test_characters_without_a_font_give_one_warning(tmp_path, caplog, monkeypatch, open_page):
    monkeypatch.setattr(fonts, "list_font_families", lambda: ["DejaVu Serif"])
    model = fit_stump("年齢")
    page = open_page(write_text_file(tmp_path, "tree.html", model.draw("html")))
    assert page.locator(".viewport [data-node] text").first.text_content() == "年齢"
    assert caplog.messages == []
    model.write_picture(tmp_path / "tree.pdf")
    (message,) = caplog.messages
    assert "tree.pdf: no installed font has some characters (年 齢)" in message


@pytest.fixture(scope="module")
def ordinal_data():
    generator = np.random.default_rng(0)
    ranks = generator.integers(4, size=200)
    count = generator.integers(1, 5, size=200)
    frame = pd.DataFrame(
        {
            "count": count,
            "size": np.array(["tiny", "low", "high", "top"])[ranks],
            "y": np.where((ranks > 1) & (count > 1), "p", "q"),
        }
    )
    frame.loc[0, "size"] = None
    return matai.Dataset.from_pandas(frame, types={"size": "ordinal tiny < low < high < top"})


@pytest.mark.parametrize(
    ("learner", "reason", "value"),
    [
        ("c45", "size > low", "high"),
        ("adtree iterations=2", "(1) size >= high", "high"),
        ("ripper", "Rule 1: size > low and count > 1.5", "high, 3"),
        ("logistic", "size", "high"),
        ("calibrate base=logistic", "size", "high"),
    ],
)
def test_explanations_name_ordinal_levels(ordinal_data, learner, reason, value):
    rows = pd.DataFrame({"count": [3, 3], "size": ["high", None]})
    explanation, missing = matai.learner(learner).fit(ordinal_data).explain(rows)
    assert (reason, value) in [(step.reason, step.value) for step in explanation.steps]
    assert "high" not in [step.value for step in missing.steps]


@pytest.mark.parametrize("learner", ["c45", "logistic"])
def test_drawn_explanation_has_its_context_and_baseline(learner, open_page, tmp_path):
    data = load_example("labor")
    model = matai.learner(learner).fit(data)
    model.save(tmp_path / "model.matai")
    (explanation,) = model.explain(data.take([4]))
    probability = model.predict_proba(data)[4].max()
    baseline = explanation.steps[0]
    for name in ("why.html", "why.svg"):
        paths = tmp_path / "model.matai", DATA_DIRECTORY / "labor.arff"
        predict.predict_rows(*paths, explain=True, row=5, out=tmp_path / name)
    figure = open_page(tmp_path / "why.html").locator("figure").first
    for text in (figure.text_content(), get_svg_text((tmp_path / "why.svg").read_text("utf-8"))):
        assert "Row 5 of labor.arff" in text
        assert f"probability {probability:.1%}" in text
        assert baseline.reason in text
        assert f"{baseline.contribution:+.4g}" in text


def test_explanations_bars_sum_to_its_total():
    data = load_example("ionosphere")
    (explanation,) = matai.learner("logistic").fit(data).explain(data.take([0]))
    bars = draw_chart(explanation.to_chart(), data.classes).axes[0].patches
    assert len(explanation.steps) > MAX_BARS + 2
    assert bars[0].get_width() == explanation.steps[0].contribution
    assert sum(bar.get_width() for bar in bars) == pytest.approx(explanation.total)
