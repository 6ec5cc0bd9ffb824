"""A large tree on a model's page: navigation, printing, and an explained row's path."""

import io
import re
from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import pytest

import matai
from matai.plotting import tree_viewer
from matai.plotting.diagram import MAX_DRAWN_NODES
from support import load_example, write_text_file

GET_NODE_IDS = "elements => elements.map(element => Number(element.dataset.node))"


@pytest.fixture(scope="module")
def model():
    result = matai.learner("c45", min_leaf=1).fit(load_example("credit-g"))
    assert result.size() > MAX_DRAWN_NODES
    return result


@pytest.fixture(scope="module")
def page_path(model, tmp_path_factory):
    return write_text_file(tmp_path_factory.mktemp("tree"), "tree.html", model.draw("html"))


@pytest.fixture(scope="module")
def deepest_explanation(model):
    return max(
        model.explain(load_example("credit-g")), key=lambda explanation: len(explanation.nodes)
    )


def get_visible_nodes(page):
    return set(page.locator(".viewport [data-node]").evaluate_all(GET_NODE_IDS))


def test_subtrees_expand_and_collapse(model, page_path, open_page):
    page = open_page(page_path)
    initial = get_visible_nodes(page)
    assert page.locator(".viewport svg").bounding_box()["width"] <= 1200
    collapsed = page.locator(".viewport [aria-expanded=false]").first
    node_id = int(collapsed.get_attribute("data-node"))
    assert collapsed.locator("rect").get_attribute("stroke-dasharray") == "5 3"
    collapsed.click()
    children = {node.node_id for node in model.to_diagram().nodes if node.parent_id == node_id}
    assert get_visible_nodes(page) - initial == children
    page.keyboard.press("Enter")
    assert get_visible_nodes(page) == initial
    page.click("text=Collapse all")
    assert get_visible_nodes(page) == {
        node.node_id for node in model.to_diagram().nodes if node.depth <= 1
    }


def test_expanded_tree_has_every_node_without_overlap(model, page_path, open_page):
    page = open_page(page_path, width=375)
    page.click("text=Expand all")
    assert get_visible_nodes(page) == set(range(model.size()))
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    rectangles = page.locator(".viewport [data-node] rect").evaluate_all(
        "rects => rects.map(rect => rect.getBBox()).map(({ x, y, width }) => [y, x, width])"
    )
    for (top, left, width), (next_top, next_left, _) in pairwise(sorted(rectangles)):
        if top == next_top:
            assert left + width < next_left


def test_large_tree_prints_legibly_on_several_pages(model, page_path, open_page):
    pdf = open_page(page_path).pdf(format="A4")
    font_sizes = []

    def record_leaf_size(text, transform, text_matrix, font, size):
        if re.search(r"\(\d+\.\d", text):
            font_sizes.append(abs(size * transform[0] * text_matrix[0]))

    page_texts = []
    for page in pytest.importorskip("pypdf").PdfReader(io.BytesIO(pdf)).pages:
        page_texts.append(page.extract_text(visitor_text=record_leaf_size))
        if "In brackets" in page_texts[-1]:
            break
    text = "".join("".join(page_texts).split())
    leaves = [
        node.prediction_text.replace(" ", "")
        for node in model.to_diagram().nodes
        if not node.split_text
    ]
    assert len(page_texts) > 2
    assert min(font_sizes) > 6
    assert Counter(re.findall(r"(?:good|bad)\([\d./]+\)", text)) == Counter(leaves)
    references = re.findall(r"(?:→|arein)part(\d+)", text)
    assert sorted(references) == sorted(re.findall(r"Part(\d+)[,:]", text))


def test_page_draws_the_full_path_of_an_explained_row(
    model, deepest_explanation, open_page, tmp_path
):
    html = model.draw("html", explanation=deepest_explanation)
    page = open_page(write_text_file(tmp_path, "why.html", html))
    path = page.locator(".viewport [data-node]:has(rect[stroke-width='2.5'])")
    assert set(path.evaluate_all(GET_NODE_IDS)) == deepest_explanation.nodes
    assert path.last.locator("text").text_content().startswith(deepest_explanation.prediction)
    initial = get_visible_nodes(page)
    page.locator(".viewport [aria-expanded=false]").first.click()
    assert get_visible_nodes(page) > initial


@pytest.mark.parametrize("depth", [None, 2])
def test_static_formats_draw_the_full_path_and_mark_truncated_nodes(
    model, deepest_explanation, depth
):
    svg = ElementTree.fromstring(model.draw("svg", depth, deepest_explanation))
    nodes = [group for group in svg.iterfind(".//{*}g") if group.find("{*}rect[@rx]") is not None]
    path = [node for node in nodes if node[1].get("stroke-width") == "2.5"]
    assert len(path) == len(deepest_explanation.nodes)
    assert path[-1][2].text.startswith(deepest_explanation.prediction)
    truncated_nodes = [node for node in nodes if node[1].get("stroke-dasharray")]
    assert {node[1].get("fill") for node in truncated_nodes} == {"#ffffff"}
    hidden_count = sum(int(re.search(r"\((\d+)\)$", node[2].text)[1]) for node in truncated_nodes)
    assert len(nodes) + hidden_count == model.size()
    assert model.draw("dot", depth, deepest_explanation).count("filled,dashed") == len(
        truncated_nodes
    )


def test_page_states_its_node_limit(model, monkeypatch):
    monkeypatch.setattr(tree_viewer, "MAX_PAGE_NODES", 170)
    html = tree_viewer.render_tree_viewer(model.to_diagram(), None, frozenset())
    node_count = html.count('"parentId"')
    assert node_count <= 170
    assert f"holds {node_count} of the {model.size()} nodes" in html
