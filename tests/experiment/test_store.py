import functools
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from typing import Any

import numpy as np
import pandas as pd
import pytest

import matai
from matai.experiment.store import lock_directory
from support import DATA_DIRECTORY, IS_WINE, MATAI_COMMAND, PROJECT_ROOT, load_example, run_matai

FOUR_FOLDS = {"splitter": "cv folds=4 repeats=1"}
PLUGIN_TEMPLATE = """
import os, time
import matai
from matai_majority import Majority

fits = []

class Mine(Majority):
    name = "mine"
    capabilities = matai.Capabilities(releases_gil={releases_gil})

    def train(self, data, seed):
        {body}
        return super().train(data, seed)
"""


def count_stored_fits(directory):
    query = """
        SELECT count(*) FROM fits, json_each(fits.metadata, '$.error') AS error
        WHERE error.value IS NULL
    """
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{directory}/results.sqlite?mode=ro", uri=True)) as store,
    ):
        return store.execute(query).fetchone()[0]
    return 0


def write_plugin_command(directory, body, *extra_arguments, releases_gil=False):
    """Write a plugin whose `train` runs `body`, and return the arguments that compare it."""
    (directory / "mine.py").write_text(PLUGIN_TEMPLATE.format(body=body, releases_gil=releases_gil))
    return [
        "compare",
        DATA_DIRECTORY / "iris.arff",
        "-l",
        "cart",
        "-l",
        "mine",
        "--plugin",
        directory / "mine.py",
        "--out",
        directory / "out",
        "--no-report",
        *extra_arguments,
    ]


def start_matai(arguments):
    # A shell's background job ignores Ctrl-C, and so would its children, unless it has a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(
        [*MATAI_COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_until_fit_count_exceeds(count, directory, process):
    while count_stored_fits(directory) <= count and process.poll() is None:
        time.sleep(0.01)


def test_rerun_fits_only_missing_folds(tmp_path):
    def run_and_count_fits(learners, data="iris", **settings):
        matai.compare(load_example(data), learners, out=tmp_path, **FOUR_FOLDS | settings)
        return count_stored_fits(tmp_path)

    assert run_and_count_fits(["cart"]) == 4
    assert run_and_count_fits(["id3", {"use": "cart", "label": "renamed"}]) == 8
    assert run_and_count_fits(["cart"], evaluators=["auc"]) == 8
    assert run_and_count_fits(["cart"], splitter="cv folds=4 repeats=2") == 12
    assert run_and_count_fits(["cart max_depth=2"]) == 16
    assert run_and_count_fits(["cart"], seed=2) == 20
    assert run_and_count_fits(["cart"], "glass") == 24
    assert matai.load_results(tmp_path, run=2).scores.learner.unique().tolist() == [
        "id3",
        "renamed",
    ]


def test_scores_csv_matches_scores_frame(tmp_path):
    results = matai.compare(
        load_example("vote"), ["stump"], out=tmp_path, evaluators=["accuracy", "auc"], **FOUR_FOLDS
    )
    assert list(results.scores) == ["dataset", "learner", "repeat", "fold", "accuracy", "auc"]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "scores.csv"), results.scores)


def test_editing_plugin_or_imported_module_invalidates_fits(tmp_path):
    def compute_brier(row_count, step):
        (tmp_path / "helper.py").write_text(f"STEP = {step}")
        body = f"import helper; data = data.take(range(0, {row_count}, helper.STEP))"
        assert (
            run_matai(
                *write_plugin_command(tmp_path, body, "-s", "cv repeats=1", "-e", "brier"),
                cwd=tmp_path,
            ).returncode
            == 0
        )
        return (
            pd.read_csv(tmp_path / "out" / "scores.csv")
            .query("learner == 'mine'")
            .brier.mean(skipna=False)
        )

    scores = [compute_brier(40, 1), compute_brier(90, 1), compute_brier(90, 30)]
    assert np.isfinite(scores).all()
    assert len(set(scores)) == 3
    assert count_stored_fits(tmp_path / "out") == 40


def test_redefining_nested_notebook_class_invalidates_fits(tmp_path):
    def compute_brier(row_count):
        class Mine(type(matai.learner("majority"))):
            name = "mine"

            def train(self, data, seed):
                return super().train(data.take(range(row_count)), seed)

        matai.register(Mine)
        results = matai.compare(
            load_example("iris"),
            ["voting members=[mine]"],
            out=tmp_path,
            evaluators=["brier"],
            **FOUR_FOLDS,
        )
        return results.scores.brier.mean(skipna=False)

    original_score = compute_brier(10)
    assert compute_brier(10) == original_score
    # Unlike `!=`, this fails if either score is NaN.
    assert compute_brier(100) < original_score
    assert count_stored_fits(tmp_path) == 8


@pytest.mark.parametrize(
    ("failing_expression", "options", "expected_message"),
    [
        ("1 / 0", [], "ZeroDivisionError"),
        ("os.abort()", [], "crashed its worker process"),
        ("time.sleep(600)", ["--timeout", "3"], "timeout of 3 s"),
    ],
)
def test_failed_fit_is_reported_and_other_fits_continue(
    tmp_path, failing_expression, options, expected_message
):
    # Only the first two of four folds train on 112 rows.
    body = f"print('noise'); len(data) == 112 and {failing_expression}"
    process = run_matai(
        *write_plugin_command(tmp_path, body, "-s", "cv folds=4 repeats=1", *options), cwd=tmp_path
    )
    assert process.returncode == 1
    assert "failed on 2 of 4 folds" in " ".join(process.stdout.split())
    assert expected_message in " ".join(process.stdout.split())
    assert "noise" not in process.stdout
    assert matai.load_results(tmp_path / "out").summary()["mean"].isna().tolist() == [False, True]


@pytest.mark.skipif(IS_WINE, reason="Under Wine, taskkill does not end a process's children")
def test_timeout_kills_child_processes_of_learner(tmp_path):
    # The child holds standard error open, so the command's output ends only when it does.
    child = "[sys.executable, '-c', 'import time; time.sleep(600)']"
    body = f"import subprocess, sys; subprocess.run({child}, stdout=2)"
    arguments = write_plugin_command(tmp_path, body, "-s", "holdout repeats=1", "--timeout", "3")
    assert "timeout of 3 s" in " ".join(run_matai(*arguments, timeout=300).stdout.split())


def test_scores_are_unchanged_after_kill_and_interrupt(tmp_path):
    # While this file exists, a worker stalls after five fits, so no run ends before its signal.
    stall_marker = tmp_path / "stall"
    body = f"while len(fits) >= 5 and os.path.exists({str(stall_marker)!r}): time.sleep(0.05)"
    body += "\n        fits.append(1)"
    arguments = write_plugin_command(tmp_path, body, "-e", "brier", "--jobs", "2")
    generator = random.Random(0)
    # Windows cannot send Ctrl-C to one process.
    for sends_sigint in (False, sys.platform != "win32", False):
        stall_marker.touch()
        with start_matai(arguments) as process:
            initial_count = count_stored_fits(tmp_path / "out")
            wait_until_fit_count_exceeds(initial_count, tmp_path / "out", process)
            time.sleep(generator.random() / 10)
            if sends_sigint:
                process.send_signal(signal.SIGINT)
            else:
                process.kill()
            process.wait()
            # Except on Linux, a worker outlives a killed parent until its fit ends.
            stall_marker.unlink()
            assert "Traceback" not in process.stderr.read()
        assert matai.load_results(tmp_path / "out").table()
        assert count_stored_fits(tmp_path / "out") > initial_count
    assert run_matai(*arguments).returncode == 0
    expected = matai.compare(
        load_example("iris"), ["cart", "majority"], evaluators=["brier"]
    ).scores
    assert matai.load_results(tmp_path / "out").scores.brier.tolist() == expected.brier.tolist()


def test_concurrent_run_in_same_directory_is_rejected(tmp_path):
    with lock_directory(tmp_path):
        process = run_matai(
            "compare", DATA_DIRECTORY / "iris.arff", "-l", "majority", "--out", tmp_path
        )
    assert process.returncode == 2
    assert "Another run is using this directory" in process.stderr


def test_store_is_readable_after_disk_is_full(tmp_path):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    arguments = (
        "compare",
        DATA_DIRECTORY / "soybean.arff",
        "-l",
        "majority",
        "--out",
        tmp_path,
        "--no-report",
    )
    process = run_matai(*arguments, preexec_fn=limit_file_size)
    assert process.returncode == 2
    assert "disk may be full" in process.stderr
    assert "unfinished" in matai.load_results(tmp_path).table()
    assert run_matai(*arguments).returncode == 0


def test_unrecognized_files_are_not_overwritten(tmp_path):
    matai.compare(load_example("iris"), ["majority"], out=tmp_path, **FOUR_FOLDS)
    with closing(sqlite3.connect(tmp_path / "results.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(matai.MataiError, match="version 99"):
        matai.load_results(tmp_path)
    (tmp_path / "results.sqlite").write_text("my notes " * 99)
    with pytest.raises(matai.MataiError, match="not matai's"):
        matai.compare(load_example("iris"), ["majority"], out=tmp_path, **FOUR_FOLDS)
    (tmp_path / "results.sqlite").unlink()
    with pytest.raises(matai.MataiError, match="would overwrite"):
        matai.compare(load_example("iris"), ["majority"], out=tmp_path, **FOUR_FOLDS)


def test_cached_function_is_part_of_code_hash(tmp_path):
    def compute_brier(helper):
        class Mine(type(matai.learner("majority"))):
            def train(self, data, seed):
                return super().train(data.take(range(helper())), seed)

        return matai.compare(
            load_example("iris"), [Mine], out=tmp_path, evaluators=["brier"], **FOUR_FOLDS
        ).scores.brier.mean(skipna=False)

    assert compute_brier(functools.cache(lambda: 10)) > compute_brier(functools.cache(lambda: 100))


def test_module_edited_after_import_is_rejected(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_steps.py").write_text("STEP = 1")
    (tmp_path / "mine.py").write_text(
        "import my_steps" + PLUGIN_TEMPLATE.format(body="pass", releases_gil=True)
    )
    matai.register(tmp_path / "mine.py")
    (tmp_path / "my_steps.py").write_text("STEP = 2")
    with pytest.raises(matai.MataiError, match="my_steps was edited"):
        matai.compare(load_example("iris"), ["mine"], **FOUR_FOLDS)


def test_report_uses_current_evaluator_code(tmp_path):
    def register_evaluator(value):
        @matai.register
        class Constant(matai.Evaluator):
            name = "constant"

            def score(self, fold):
                return value

    register_evaluator(0.25)
    matai.compare(
        load_example("iris"), ["majority"], out=tmp_path, evaluators=["constant"], **FOUR_FOLDS
    )
    register_evaluator(0.75)
    assert set(matai.load_results(tmp_path).scores.constant) == {0.75}


def test_changing_positive_class_invalidates_fits(tmp_path):
    class AlwaysPositive(type(matai.learner("majority"))):
        def train(self, data, seed):
            return super().train(data.take(data.y == data.positive), seed)

    for positive, accuracy in ((None, 0.3), ("good", 0.7)):
        results = matai.compare(
            load_example("credit-g"),
            [AlwaysPositive],
            out=tmp_path,
            positive=positive,
            **FOUR_FOLDS,
        )
        assert results.scores.accuracy.mean() == pytest.approx(accuracy)


class RowSelecting(type(matai.learner("majority"))):
    name = "row_selecting"
    select_rows: Any = matai.param(None, "Returns the training rows.")

    def train(self, data, seed):
        return super().train(data.take(self.select_rows(data)), seed)


def test_function_parameter_is_hashed_by_code_or_not_reused(tmp_path, caplog):
    def run_with_selector(select_rows):
        results = matai.compare(
            load_example("credit-g"),
            [RowSelecting(select_rows=select_rows)],
            out=tmp_path,
            **FOUR_FOLDS,
        )
        return round(results.scores.accuracy.mean(), 9), count_stored_fits(tmp_path)

    assert run_with_selector(lambda data: data.y == 0) == (0.7, 4)
    assert run_with_selector(lambda data: data.y == 1) == (0.3, 8)
    assert run_with_selector(lambda data: data.y == 1) == (0.3, 8)
    lock = threading.Lock()
    assert [run_with_selector(lambda data: data.y == lock.locked())[1] for _ in range(2)] == [
        12,
        16,
    ]
    assert "cannot be fingerprinted" in caplog.text


def test_learner_defined_in_script_resumes_in_new_process(tmp_path):
    body = "assert 'a' in {'a', 'b', 'c', 'd', 'e'}"
    script = PLUGIN_TEMPLATE.format(body=body, releases_gil=True) + (
        f"matai.compare({str(DATA_DIRECTORY / 'iris.arff')!r}, [Mine], out='.', **{FOUR_FOLDS})"
    )
    for hash_seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, env=environment)
    assert count_stored_fits(tmp_path) == 4


def test_only_fitting_code_invalidates_stored_fits(tmp_path):
    core_copy = shutil.copytree(PROJECT_ROOT / "core" / "matai", tmp_path / "matai")
    script = """
import matai
from matai.experiment.code_hash import CodeHasher
from matai.jit.cache import get_cache_directory
from matai.registry import get_default_registry
print(CodeHasher(get_default_registry()).hash_component(matai.learner("cart")))
print(get_cache_directory("matai").name)
"""
    environment = os.environ | {"MATAI_CACHE_DIR": str(tmp_path / "cache")}

    def edit_and_hash(*packages):
        """Edit every module of `packages`. Return the key of a fit's code, and of the kernels."""
        for package in packages:
            paths = list((core_copy / package).rglob("*.py"))
            assert paths
            for path in paths:
                with path.open("a") as source:
                    source.write("# A comment.\n")
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, cwd=tmp_path, env=environment).split()

    original_hashes = edit_and_hash()
    assert len(original_hashes) == 2
    non_fitting_packages = "plotting", "export", "inspection", "persistence", "cli", "report"
    assert edit_and_hash(*non_fitting_packages) == original_hashes
    assert set(edit_and_hash("trees")).isdisjoint(original_hashes)
