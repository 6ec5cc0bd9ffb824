"""Names with special characters are escaped in every output format."""

import csv
import io
import json
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import matai
from matai.report.predictions import format_predictions_csv

NAMES = ["<blink>&amp;", '"""\\', "a\nb\x1b[31m", "=1+1", "$\\x{$ |_%", "[red]'한국어"]


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def make_special_character_dataset(name):
    codes = np.random.default_rng(0).integers(len(NAMES), size=(200, len(NAMES)))
    frame = pd.DataFrame(np.array(NAMES)[codes], columns=NAMES)
    frame[NAMES[-1]] = np.where((codes[:, :-1] < 3).sum(axis=1) > 2, NAMES[0], NAMES[3])
    return matai.Dataset.from_pandas(frame, name=name)


@pytest.mark.parametrize("learner", ["cart prune=none", "adtree iterations=30"])
def test_model_outputs_escape_special_characters(learner):
    data = make_special_character_dataset(NAMES[0])
    model = matai.learner(learner).fit(data)
    explanation = model.explain(data)[0]
    svg_text = "".join(ElementTree.fromstring(model.draw("svg", 3, explanation)).itertext())
    assert NAMES[0] in svg_text
    pages = [model.draw("html"), model._repr_html_(), data._repr_html_(), explanation._repr_html_()]
    if "adtree" in learner:
        pages.append(model.draw("sheet"))
    for page in pages:
        assert "blink" not in ParsedHtml(page).tags
        assert NAMES[0] in ParsedHtml(page).text
    assert "\x1b" not in f"{model}{model.draw('rules')}{explanation}"
    namespace = {}
    exec(model.to_python(), namespace)  # noqa: S102
    rows = data.to_pandas().to_dict("records")
    assert list(map(namespace["predict"], rows)) == model.predict(data).tolist()
    csv_rows = csv.reader(
        io.StringIO(format_predictions_csv(model, data, range(6), {NAMES[3]: NAMES}))
    )
    assert not any(value.startswith("=") for row in csv_rows for value in row)
    if shutil.which("dot"):
        svg = subprocess.check_output(["dot", "-Tsvg"], input=model.draw("dot", 3).encode())
        assert NAMES[0] in "".join(ElementTree.fromstring(svg).itertext())


def test_reports_escape_special_characters(tmp_path):
    learners = [{"use": "stump", "label": name} for name in NAMES]
    datasets = [make_special_character_dataset(name) for name in NAMES[:4:3]]
    results = matai.compare(
        datasets, learners, splitter="cv repeats=1", out=tmp_path, report=True, name=NAMES[0]
    )
    for page in ((tmp_path / "report.html").read_text("utf-8"), results._repr_html_()):
        assert "blink" not in ParsedHtml(page).tags
        assert NAMES[4] in ParsedHtml(page).text
    assert "\x1b" not in results.table(tests=True)
    assert r"\$\textbackslash{}x\{\$ \textbar{}\_\%" in results.table("latex")
    assert r"\<blink\>\&amp;" in results.table("markdown")
    assert [record["learner"] for record in json.loads(results.table("json"))[0]["cells"]][
        :6
    ] == NAMES
    for text in (results.table("csv"), (tmp_path / "scores.csv").read_text("utf-8")):
        assert not any(
            value.startswith("=") for row in csv.reader(io.StringIO(text)) for value in row
        )
