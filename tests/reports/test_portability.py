"""Interoperability with shells, notebooks and spreadsheets."""

import os
import subprocess
from pathlib import Path

import pytest

import matai
from support import DATA_DIRECTORY, MATAI_COMMAND, load_example, run_matai, write_text_file


def test_redirected_output_is_utf8_in_any_locale(tmp_path):
    data = write_text_file(tmp_path, "a.csv", "x,y\n" + "1,grün\n2,≥5\n" * 5)
    matai.learner("cart").fit(matai.load(data)).save(tmp_path / "a.matai")
    output = subprocess.check_output(
        [*MATAI_COMMAND, "predict", tmp_path / "a.matai", data],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "≥5" in output.decode("utf-8")


def test_report_ignores_an_unavailable_matplotlib_backend(tmp_path):
    environment = os.environ | {"MPLBACKEND": "inline_backend_of_another_environment"}
    arguments = "-l", "majority", "-l", "cart", "-s", "cv repeats=1", "--out", tmp_path
    process = run_matai("compare", DATA_DIRECTORY / "iris.arff", *arguments, env=environment)
    assert process.returncode == 0
    assert "<svg" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="/dev/full does not exist")
@pytest.mark.parametrize("arguments", [["list"], ["data", DATA_DIRECTORY / "iris.arff"]])
def test_full_stdout_gives_a_one_line_error(arguments):
    with Path("/dev/full").open("w") as full_device:
        process = subprocess.run(
            [*MATAI_COMMAND, *arguments], stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert process.returncode == 1
    assert process.stderr.startswith("Error: Cannot write the output")
    assert len(process.stderr.splitlines()) == 1


def test_locked_scores_file_does_not_fail_the_run(tmp_path, monkeypatch, caplog):
    def replace_unless_locked(source, target, original_replace=os.replace):
        if Path(target).name == "scores.csv":
            raise PermissionError(13, "Access is denied")
        original_replace(source, target)

    matai.compare(load_example("iris"), ["stump"], out=tmp_path)
    write_text_file(tmp_path, "scores.csv", "old")
    monkeypatch.setattr(os, "replace", replace_unless_locked)
    results = matai.compare(load_example("iris"), ["majority"], out=tmp_path)
    assert len(results.scores) == 100
    assert len(matai.load_results(tmp_path).scores) == 100
    assert (tmp_path / "scores.csv").read_text() == "old"
    assert "scores.csv is out of date" in caplog.text
