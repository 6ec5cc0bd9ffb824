"""The manual's commands and Python examples run as written, and its links resolve.

The tutorial, the paper guide and the learners that the manual defines have tests of their own.
"""

import re
import shlex
import shutil
import sys

import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV

import matai
from support import DATA_DIRECTORY, PROJECT_ROOT, run_matai

DOCS = PROJECT_ROOT / "docs"
PAGES = [PROJECT_ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def list_code_blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    """A directory with the files that the manual's commands name."""
    directory = tmp_path_factory.mktemp("manual")
    shutil.copytree(DATA_DIRECTORY, directory / "experiments" / "data")
    for name in ("vote.arff", "in.arff"):
        shutil.copy(DATA_DIRECTORY / "vote.arff", directory / name)
    loans = matai.load(DATA_DIRECTORY / "labor.arff").to_pandas()
    loans = loans.rename(columns={"class": "default"}).assign(id=range(len(loans)))
    for name in ("loans.csv", "new.csv"):
        loans.to_csv(directory / name, index=False)
    datasets = [DATA_DIRECTORY / f"{name}.arff" for name in ("iris", "vote", "glass")]
    for name, learners in {
        "uci": ["c45", "adtree"],
        "mine": ["c45"],
        "yours": [{"use": "stump", "label": "mine"}],
    }.items():
        output_directory = directory / "results" / name
        matai.compare(datasets, learners, splitter="cv folds=3 repeats=1", out=output_directory)
    (directory / "published.csv").write_text("Dataset,Theirs\niris,95.1\nvote,94.2\nglass,70.3\n")
    return directory


@pytest.mark.skipif(sys.platform == "win32", reason="The commands have POSIX quoting")
@pytest.mark.parametrize(
    "page", ["README.md", "docs/filters.md", "docs/models.md", "docs/statistics.md"]
)
def test_commands_succeed(page, project_directory):
    lines = "".join(list_code_blocks(PROJECT_ROOT / page, "sh")).splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("matai ")]
    assert commands
    for arguments in commands:
        process = run_matai(*arguments, cwd=project_directory)
        assert process.returncode == 0, (arguments, process.stderr)


def test_readme_python_example_prints_a_model_and_a_table(project_directory, monkeypatch, capsys):
    monkeypatch.chdir(project_directory)
    (source,) = list_code_blocks(PROJECT_ROOT / "README.md", "python")
    exec(source, {})  # noqa: S102
    output = capsys.readouterr().out
    assert "physician-fee-freeze" in output
    assert "random_forest" in output


def test_scikit_learn_example_selects_from_its_grid():
    X, y = load_iris(return_X_y=True)
    namespace = {"GridSearchCV": GridSearchCV, "X": X, "y": y}
    (source,) = list_code_blocks(DOCS / "api.md", "python")
    exec(source, namespace)  # noqa: S102
    assert namespace["search"].best_score_ > 0.9


def test_ensemble_guide_passes_the_conformance_checks(tmp_path):
    path = tmp_path / "patches.py"
    path.write_text("\n".join(list_code_blocks(DOCS / "ensembles.md", "python")), "utf-8")
    process = run_matai("check", "random_patches", "--plugin", path)
    assert process.returncode == 0, process.stdout


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_resolve(page):
    broken = []
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in list_anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []
