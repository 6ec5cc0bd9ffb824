import csv
import io
import unicodedata
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import matai
from matai.plotting.figures import format_distinct_labels
from matai.report.conclusion import format_conclusion
from matai.report.overview import iter_overview_plots
from matai.report.page import render_report_html
from matai.report.per_dataset import build_prediction_plots
from matai.report.score_plots import iter_score_plots
from support import load_example, make_dataset, write_text_file


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return matai.compare(
        [load_example(name) for name in ("vote", "iris", "cpu")],
        ["majority", "cart", "adtree"],
        splitter="cv repeats=2",
        evaluators=["accuracy", "auc"],
        learning_curve=[0.5],
        out=tmp_path_factory.mktemp("report"),
        report=True,
    )


def test_figures_are_written_as_files(results, tmp_path):
    names = {path.name for path in results.write_figures(tmp_path, "png")}
    kinds = "auc-scores", "roc", "precision-recall", "gain", "accuracy-learning", "confusion-cart"
    assert {f"vote-{kind}.png" for kind in kinds} < names
    assert {"classification-auc-critical-difference.png", "cpu-predicted-cart.png"} < names
    (figure_path,) = results.write_figures(tmp_path / "one", "svg", only=["accuracy-critical"])
    assert figure_path.name == "classification-accuracy-critical-difference.svg"
    with pytest.raises(matai.MataiError, match="No figure's name"):
        results.write_figures(tmp_path, only=["pie"])
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in names)


@pytest.mark.parametrize(
    ("source", "splitter"),
    [
        ("vote", "cv repeats=2"),
        ("glass", "cv repeats=2"),
        ("labor", "cv"),
        ("segment", "cv folds=3 repeats=1"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_area_under_each_drawn_curve_equals_its_metric(source, splitter, weighted):
    data = load_example(source)
    if weighted:
        data = data.with_weights(np.random.default_rng(0).exponential(size=len(data)) ** 2)
    metrics = {"roc": "auc", "precision-recall": "average_precision"}
    learners = ["majority", "stump", "naive_bayes"]
    results = matai.compare(data, learners, splitter=splitter, evaluators=[*metrics.values()])
    curve_plots, _ = build_prediction_plots(results.score_table, results.score_table.tasks[source])
    plots = {plot.name: plot for plot in curve_plots}

    def compute_areas(name):
        lines = [line for line in plots[f"{source}-{name}"].draw().axes[0].lines if line.get_gid()]
        return [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]

    # Folds of five and of six rows have equal weight in a mean, but not when pooled.
    tolerance = 0.003 if source == "labor" else 1e-6
    for name, metric in metrics.items():
        expected = results.summary(metric=metric)["mean"]
        np.testing.assert_allclose(compute_areas(name), expected, atol=tolerance)
    assert compute_areas("gain")[0] == pytest.approx(0.5)


def test_overview_charts_match_the_comparison(results):
    comparison = results.build_comparisons("accuracy")[0]
    ranks, wins, _, sizes = (plot.build_chart() for plot in iter_overview_plots(comparison))
    expected_ranks = dict(zip(comparison.ranked_learners, comparison.mean_ranks, strict=True))
    assert dict(zip(ranks.series_names, ranks.values[:, 0], strict=True)) == expected_ranks
    assert ranks.series_names[-1] == "majority"
    assert ranks.learner_indices[-1] == 0
    assert ranks.cliques == ((0, 2),)
    assert wins.values[:, 0].tolist() == [0, 2, 2]
    assert wins.value_range == (0, 2)
    np.testing.assert_allclose(sizes.values[:, 0], 100 * comparison.complete_means.mean(axis=0))


def test_box_plot_spans_the_fold_scores(results):
    comparison = results.build_comparisons("accuracy")[0]
    plot = next(iter_score_plots(comparison, comparison.tasks[0]))
    whisker, _, median = plot.draw().axes[0].lines[:3]
    scores = results.score_table.get_fold_scores(
        results.score_table.get_cell("vote", "majority"), comparison.metric
    )
    np.testing.assert_allclose(whisker.get_xdata(), [100 * scores.min(), 100 * scores.max()])
    np.testing.assert_allclose(median.get_xdata(), 100 * np.median(scores))


def test_conclusion_matches_the_significance_tests(results):
    classification, regression = results.build_comparisons(["accuracy", "rmse"])
    best_learner = classification.ranked_learners[classification.mean_ranks.argmin()]
    verdicts = results.summary(metric="accuracy").query("learner == @best_learner").verdict
    assert verdicts.tolist() == ["better", "better"]
    expected = "is significantly better than majority on 2 of 2 datasets, and worse on none"
    assert f"{best_learner} {expected}" in format_conclusion(classification)
    assert "too few datasets" in format_conclusion(classification)
    assert "cart is significantly better than majority" in format_conclusion(regression)


@pytest.mark.parametrize(("dataset_count", "is_significant"), [(9, False), (10, True)])
def test_six_learners_need_ten_datasets(tmp_path, dataset_count, is_significant):
    lines = ["dataset,a,b,c,d,e,f"]
    for index in range(dataset_count):
        scores = np.arange(6) * (index + 1)
        lines.append(f"d{index},{','.join(map(str, scores))}")
    path = write_text_file(tmp_path, "t.csv", "\n".join(lines))
    (comparison,) = matai.load_results(path).build_comparisons()
    conclusion = format_conclusion(comparison)
    assert comparison.significance_mask.any() == is_significant
    assert ("f is significantly better than a, b, c, d and e" in conclusion) == is_significant
    assert ("need at least 10" in conclusion) != is_significant


def test_scatter_deduplication_preserves_outliers():
    x = np.linspace(0, 1, 3000)
    data = make_dataset(x=np.where(np.arange(3000) == 1501, 50, x), y=x)
    score_table = matai.compare(data, ["linear"], splitter="cv repeats=1").score_table
    _, (plot,) = build_prediction_plots(score_table, score_table.manifest.tasks[0])
    diagonal, points = plot.draw().axes[0].lines
    assert diagonal.get_ydata() == pytest.approx([0, 1], abs=0.02)
    assert points.get_linestyle() == "None"
    assert points.get_ydata().max() > 40
    assert len(points.get_ydata()) < 300


def test_shortened_labels_are_distinct_and_have_tooltips():
    names = [f"a rather long name with depth={depth} in the very middle of it" for depth in (1, 2)]
    assert len(set(format_distinct_labels(names))) == 2
    results = matai.compare(
        load_example("iris"), [{"use": "stump", "label": names[0]}], splitter="cv repeats=1"
    )
    assert f"<title>{names[0]}</title>" in render_report_html(results.build_comparisons())


def test_report_works_offline_in_a_browser(results, browser):
    url = (results.output_directory / "report.html").as_uri()
    messages = []
    requests = []
    page = browser.new_page()
    page.on("console", messages.append)
    page.on("pageerror", messages.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    assert "accuracy (%)" in page.locator(".scores:visible").first.inner_text()
    page.locator("select").first.select_option("auc")
    page.reload()
    assert "auc, higher is better" in page.locator(".scores:visible").first.inner_text()
    assert "mean rank by auc" in page.locator(".conclusion:visible").first.inner_text()
    assert "accuracy" not in " ".join(page.locator("figcaption:visible").all_inner_texts())
    assert "does not do regression" in page.inner_text("body")

    page.click("nav >> text=iris")
    assert page.locator(".dataset[open] > summary").all_inner_texts() == ["iris (1 to check)"]
    page.locator(".dataset[open] .legend button", has_text="cart").click()
    lines = page.locator("[data-name=iris-roc] [data-learner]")
    opacities = lines.evaluate_all("lines => lines.map(line => line.style.opacity)")
    assert opacities == ["0.12", "", "0.12"]

    with page.expect_download() as figure:
        page.click("[data-name=iris-roc] .download")
    texts = {element.text for element in ElementTree.parse(figure.value.path()).iter()}
    assert {"majority", "cart", "adtree", "True positive rate"} < texts
    with page.expect_download() as table:
        page.locator(".scores:visible .download").first.click()
    rows = list(csv.reader(Path(table.value.path()).read_text("utf-8-sig").splitlines()))
    assert rows[0] == ["Dataset", "majority", "cart", "adtree"]
    assert rows[1][:2] == ["vote", "0.500 ± 0.000"]

    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    container = page.locator(".scores:visible .scroll").first
    assert container.evaluate("node => { node.scrollLeft = 999; return node.scrollLeft }") > 0
    assert container.locator("tbody th").first.bounding_box()["x"] >= 0
    assert messages == []
    assert {request.partition("#")[0] for request in requests} == {url}


def test_metric_selector_stays_in_the_viewport(results, open_page):
    page = open_page(results.output_directory / "report.html", width=375)
    page.click("nav >> text=iris")
    select = page.locator("select.metric").first
    bounds = select.bounding_box()
    heading = page.locator(".dataset[open] > summary")
    assert page.evaluate("scrollY") > 1000
    assert 0 <= bounds["y"] < 40
    assert (
        page.evaluate(
            "([x, y]) => document.elementFromPoint(x + 5, y + 5).name", [bounds["x"], bounds["y"]]
        )
        == "classification"
    )
    last_bounds = page.locator("select.metric").last.bounding_box()
    assert heading.bounding_box()["y"] >= last_bounds["y"] + last_bounds["height"]
    select.select_option("auc")
    assert "auc over folds" in page.locator(".dataset[open] figcaption:visible").first.inner_text()
    assert 0 < heading.bounding_box()["y"] < 200


def test_only_an_overflowing_table_has_a_scroll_hint(results, open_page):
    page = open_page(results.output_directory / "report.html", width=375)
    table = page.locator(".scores:visible .scroll").first
    get_hint = "element => getComputedStyle(element, '::before').content"
    page.wait_for_selector(".scores .overflows.clipped")
    assert "Scroll sideways" in table.evaluate(get_hint)
    table.evaluate("element => element.scrollTo(9999, 0)")
    page.wait_for_function("element => !element.matches('.clipped')", arg=table.element_handle())
    page.set_viewport_size({"width": 1200, "height": 700})
    page.wait_for_function("element => !element.matches('.overflows')", arg=table.element_handle())
    assert table.evaluate(get_hint) == "none"


def print_to_pdf(browser, path):
    """Return the text within the printed pages' width, without spaces, and the page count."""
    pypdf = pytest.importorskip("pypdf")
    page = browser.new_page()
    page.goto(path.as_uri())
    pdf_pages = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    texts = []

    def collect_visible_text(text, transform, text_matrix, *_):
        if text_matrix[4] * transform[0] + transform[4] < pdf_pages[0].mediabox.width:
            texts.append(text)

    for pdf_page in pdf_pages:
        pdf_page.extract_text(visitor_text=collect_visible_text)
    return "".join(unicodedata.normalize("NFKC", "".join(texts)).split()), len(pdf_pages)


def test_printed_report_has_every_learner_and_dataset(browser, tmp_path):
    labels = [f"boosted_learner_{letter}" for letter in "abcdefghijkl"]
    learners = [
        {"use": "cart", "max_depth": depth, "label": label} for depth, label in enumerate(labels, 1)
    ]
    results = matai.compare(
        [load_example("iris"), load_example("vote")],
        learners,
        splitter="cv repeats=1",
        out=tmp_path,
        report=True,
    )
    text, _ = print_to_pdf(browser, tmp_path / "report.html")
    assert "Dataset" + "".join(labels) in text
    assert all(f"{100 * mean:.2f}" in text for mean in results.summary()["mean"])
    assert "435rows" in text


def test_tree_page_opens_at_the_root_and_prints_every_node(browser, tmp_path):
    model = matai.learner("c45").fit(load_example("soybean"))
    path = write_text_file(tmp_path, "tree.html", model.draw("html"))
    page = browser.new_page(viewport={"width": 375, "height": 700})
    page.goto(path.as_uri())
    root = page.locator(".tree g:has(rect[rx='2']) text").first
    initial_bounds = root.bounding_box()
    assert 0 < initial_bounds["x"] < 375
    assert initial_bounds["height"] >= 12
    page.click("text=Zoom in")
    assert root.bounding_box()["width"] > 1.2 * initial_bounds["width"]
    text = print_to_pdf(browser, path)[0].partition("Importance")[0]
    expected_counts = Counter("".join(node.text.split()) for node in model.to_diagram().nodes)
    for node_text, expected_count in expected_counts.items():
        assert text.count(node_text) >= expected_count


@pytest.mark.parametrize("source", ["credit-g", "vote", "labor"])
def test_default_scorecard_fits_one_page(browser, tmp_path, source):
    model = matai.learner("adtree").fit(load_example(source))
    path = write_text_file(tmp_path, "scorecard.html", model.draw("points"))
    _, page_count = print_to_pdf(browser, path)
    assert page_count == 1
