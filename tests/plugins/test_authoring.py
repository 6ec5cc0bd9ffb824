"""Scaffolds, plugin loading errors, and the manual's plugin examples."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile

import pytest

from support import DATA_DIRECTORY, PROJECT_ROOT, run_matai


def write_dist_info(site_directory, name, entry_points):
    """Write a package's entry-point metadata, and return an environment that discovers it."""
    dist_info = site_directory / f"{name.replace('-', '_')}-1.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    lines = "".join(f"{key} = {module}\n" for key, module in entry_points.items())
    (dist_info / "entry_points.txt").write_text(f"[matai]\n{lines}")
    return os.environ | {"PYTHONPATH": str(site_directory)}


def count_code_lines(source):
    lines = [line.strip() for line in source.splitlines()]
    return sum(1 for line in lines if line and not line.startswith("#"))


@pytest.mark.parametrize(
    ("kind", "max_lines", "arguments"),
    [
        ("learner", 25, ["-l", "my_trial", "-l", "adaboost base=my_trial iterations=3"]),
        ("splitter", 10, ["-l", "cart", "-s", "my_trial train_fraction=0.8"]),
        ("evaluator", 10, ["-l", "cart", "-e", "my_trial"]),
        ("criterion", 10, ["-l", "cart criterion=my_trial"]),
    ],
)
def test_scaffold_passes_its_tests_and_runs(tmp_path, kind, max_lines, arguments):
    assert run_matai("new-plugin", "my-trial", "--kind", kind, cwd=tmp_path).returncode == 0
    directory = tmp_path / "matai-my-trial"
    project = tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    environment = write_dist_info(directory, project["name"], project["entry-points"]["matai"])
    source = (directory / "matai_my_trial" / "__init__.py").read_text()
    assert count_code_lines(source) <= max_lines
    pytest_process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert pytest_process.returncode == 0, pytest_process.stdout
    process = run_matai(
        "compare",
        DATA_DIRECTORY / "iris.arff",
        *arguments,
        "--no-report",
        cwd=tmp_path,
        env=environment,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert run_matai("new-plugin", "my-trial", cwd=tmp_path).returncode == 2


def test_broken_and_duplicate_plugins_are_reported_and_do_not_affect_others(tmp_path):
    (tmp_path / "broken.py").write_text("raise SystemExit('no licence')")
    (tmp_path / "duplicate.py").write_text(
        "import matai\n"
        "class Duplicate(matai.Learner):\n    name = 'cart'\n"
        "@matai.hookimpl\ndef matai_learners():\n    return [Duplicate]\n"
    )
    environment = write_dist_info(tmp_path, "aardvark", {"broken": "broken", "cart": "duplicate"})
    output = " ".join(run_matai("list", env=environment).stdout.split())
    assert "aardvark:broken failed to load. SystemExit: no licence" in output
    assert "aardvark:cart: The learner 'cart' duplicates one from matai:cart" in output
    process = run_matai("train", DATA_DIRECTORY / "iris.arff", "-l", "cart", env=environment)
    assert "cart tree" in process.stdout


def test_plugin_file_error_reports_line_number(tmp_path):
    (tmp_path / "faulty.py").write_text("import matai\n\nmatai.Lerner\n")
    process = run_matai("list", "--plugin", tmp_path / "faulty.py")
    assert process.returncode == 2
    assert "faulty.py, line 3" in process.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Its commands are run by bash")
def test_tutorial_runs_as_written(tmp_path):
    (tmp_path / "experiments").symlink_to(PROJECT_ROOT / "experiments")
    blocks = re.findall(
        r"```(\w+)\n(.*?)```", (PROJECT_ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.DOTALL
    )
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # noqa: PTH120
    output = ""
    for language, text in blocks:
        match = re.match(r"# (\w+\.(?:py|yaml))\n", text)
        if match:
            (tmp_path / match[1]).write_text(text)
        elif language in ("sh", "python"):
            runner = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
            output = subprocess.check_output(
                [*runner, text], cwd=tmp_path, env=os.environ | {"PATH": path}, text=True
            )
        elif language == "text":
            assert text.strip() in output


def test_generated_pages_are_current():
    process = subprocess.run([sys.executable, PROJECT_ROOT / "docs" / "generate.py", "--check"])
    assert process.returncode == 0


def test_wheel_has_every_plugin_and_its_entry_point(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=PROJECT_ROOT, check=True, capture_output=True)
    (wheel_path,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel_path) as wheel:
        names = set(wheel.namelist())
        (entry_points_name,) = (name for name in names if name.endswith("/entry_points.txt"))
        entry_points = wheel.read(entry_points_name).decode()
    packages = {path.parent.name for path in PROJECT_ROOT.glob("plugins/*/matai_*/__init__.py")}
    assert "matai_cart" in packages
    assert {f"{package}/__init__.py" for package in ["matai", *packages]} <= names
    assert set(re.findall(r"= (matai_\w+)", entry_points)) == packages
    assert not [name for name in names if name.endswith(".pyc")]


def test_documented_wrapper_fits_in_ten_lines_and_passes_checks(tmp_path):
    manual = (PROJECT_ROOT / "docs" / "plugins.md").read_text("utf-8")
    source = re.search(r"### Wrappers.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    assert count_code_lines(source) <= 10
    (tmp_path / "ratio.py").write_text(source)
    process = run_matai("check", "ratio base=c45", "--plugin", tmp_path / "ratio.py")
    assert process.returncode == 0, process.stdout
