"""Each learner in the manual and the example experiments runs on each bundled dataset."""

import json
import re
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest

import matai
from matai.base.user_warnings import suppress_warnings
from matai.experiment.yaml_text import parse_yaml
from matai.testing.scaffold import write_plugin
from support import DATA_DIRECTORY, PROJECT_ROOT

PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").glob("*.md"))]
DATA_PATHS = sorted(DATA_DIRECTORY.glob("*.arff*"))
MAX_ROWS = 200
SPLITTER = "cv folds=2 repeats=1"
# By page: the learners that its Python defines or, for a filter, uses.
DOCUMENTED_LEARNERS = {
    "tutorial": ["neighbours"],
    "paper": ["centroid"],
    "engine": ["cautious", "thrifty"],
    "plugins": ["ratio base=cart", "cart filters=[centre]"],
}


def list_code_blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text("utf-8"), re.DOTALL)


def register_documented_components(page, directory):
    blocks = list_code_blocks(PROJECT_ROOT / "docs" / f"{page}.md", "python")
    path = directory / f"{page}.py"
    path.write_text("\n".join(block for block in blocks if "\nclass " in block), "utf-8")
    matai.register(path)


def list_example_experiments():
    texts = [block for page in PAGES for block in list_code_blocks(page, "yaml")]
    texts += [
        path.read_text("utf-8") for path in sorted((PROJECT_ROOT / "experiments").glob("*.yaml"))
    ]
    experiments = [parse_yaml(text)[0] for text in texts]
    distinct = {
        json.dumps({"learners": [learner], "filters": experiment.get("filters", [])})
        for experiment in experiments
        for learner in experiment.get("learners", [])
    }
    return sorted(text for text in distinct if "lightgbm" not in text or find_spec("lightgbm"))


@cache
def load_sample(path):
    data = matai.load(path)
    return data.take(np.sort(np.random.default_rng(0).permutation(len(data))[:MAX_ROWS]))


def with_numeric_feature(data, name):
    return data.with_columns({matai.Attribute(name): np.random.default_rng(0).random(len(data))})


def run_on_bundled_data(settings):
    """Cross-validate on the bundled datasets, and return the number that have scores."""
    # A run is rejected if a dataset has only text and no learner reads it.
    reads_text = "words" in json.dumps(settings)
    datasets = [load_sample(path) for path in DATA_PATHS]
    datasets = [data for data in datasets if data.schema.has_text == reads_text]
    # An example that constrains a column by name needs datasets that have that column.
    for name in re.findall(r'"monotone\w*": \{"(\w+)"', json.dumps(settings)):
        datasets = [with_numeric_feature(data, name) for data in datasets]
    with suppress_warnings():
        results = matai.run({"datasets": datasets, "splitter": SPLITTER} | settings, jobs=1)
    assert results.failures == []
    return results.summary().dropna(subset="mean").dataset.nunique()


@pytest.mark.parametrize("settings", list_example_experiments())
def test_example_learner_runs_on_every_compatible_dataset(settings, tmp_path):
    for page in ("tutorial", "paper"):
        register_documented_components(page, tmp_path)
    assert run_on_bundled_data(json.loads(settings)) >= 1


@pytest.mark.parametrize("page", DOCUMENTED_LEARNERS)
def test_documented_plugin_runs_on_every_classification_dataset(page, tmp_path):
    register_documented_components(page, tmp_path)
    assert run_on_bundled_data({"learners": DOCUMENTED_LEARNERS[page]}) >= 8


@pytest.mark.parametrize(
    ("kind", "learner"), [("learner", "trial"), ("filter", "cart filters=[trial]")]
)
def test_scaffold_runs_on_every_classification_dataset(kind, learner, tmp_path):
    write_plugin("trial", kind, tmp_path)
    matai.register(tmp_path / "matai-trial" / "matai_trial" / "__init__.py")
    assert run_on_bundled_data({"learners": [learner]}) >= 8
