"""Limits on planned fits and on CPU use, and crashes on a cluster."""

import os
import subprocess
import sys

import distributed
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import matai
from matai.base.parallel import resolve_job_count
from support import DATA_DIRECTORY, IS_WINE, load_example, run_matai, write_text_file

Majority = type(matai.learner("majority"))


def make_nested_calibration(depth):
    return (
        {"use": "calibrate", "base": make_nested_calibration(depth - 1)} if depth else "naive_bayes"
    )


@pytest.mark.parametrize(
    "learner",
    ["random_forest trees=1000000000", "bagging members=1000000000", make_nested_calibration(12)],
)
def test_learner_exceeding_fit_limit_is_rejected(learner):
    with pytest.raises(matai.SpecError, match="fits, and the limit is 10,000,000"):
        matai.learner(learner)


@pytest.mark.parametrize(("fit_count", "message"), [(10**7 + 1, "10,000,001"), (10**7, "nested")])
def test_plugin_declares_its_nested_fits(fit_count, message):
    class Ensemble(Majority):
        def count_fits(self):
            return fit_count

    with pytest.raises(matai.SpecError, match=message):
        matai.compare(load_example("iris"), [Ensemble], splitter="cv repeats=101")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"splitter": "cv repeats=10000000"}, "10,000,000 repeats"),
        ({"splitter": "cv repeats=100000 folds=50"}, "1,100,000 or more folds"),
        (
            {"splitter": "cv repeats=100000", "learning_curve": [n / 20 for n in range(1, 11)]},
            "11,000,000 fits",
        ),
    ],
)
def test_experiment_exceeding_limit_is_rejected_before_any_output(settings, message, tmp_path):
    with pytest.raises(matai.SpecError, match=message):
        matai.compare(load_example("iris"), ["majority"], out=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_cli_reports_yaml_line_that_exceeds_limit(tmp_path):
    text = (
        f"datasets: ['{DATA_DIRECTORY / 'iris.arff'}']\nsplitter: {{use: cv, repeats: 10000000}}\n"
    )
    process = run_matai("run", write_text_file(tmp_path, "large.yaml", text), cwd=tmp_path)
    assert process.returncode == 2
    assert "line 2: cv plans 10,000,000 repeats" in process.stderr


def test_python_cpu_count_is_obeyed_without_importing_joblib():
    code = (
        "import sys; from matai.base.parallel import resolve_job_count; "
        "print(resolve_job_count(None), 'joblib' in sys.modules)"
    )
    environment = os.environ | {"PYTHON_CPU_COUNT": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["1", "False"]


@pytest.mark.parametrize(("quota", "expected"), [("200000 100000", 2), ("max 100000", 64)])
def test_cgroup_quota_is_obeyed(quota, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "matai.base.parallel.CPU_QUOTA_FILES", [write_text_file(tmp_path, "cpu.max", quota)]
    )
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert resolve_job_count(None) == expected


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_during_fits_and_is_restored():
    thread_counts = set()

    class Recording(Majority):
        def train(self, data, seed):
            thread_counts.update(get_blas_thread_counts())
            return super().train(data, seed)

    matai.train(load_example("iris"), "majority")
    with threadpool_limits(2, "blas"):
        matai.compare(load_example("iris"), [Recording], jobs=1, splitter="holdout repeats=1")
        matai.train(load_example("iris"), Recording, jobs=1, splitter=None)
        assert get_blas_thread_counts() == {2}
    assert thread_counts == {1}


@pytest.mark.skipif(IS_WINE, reason="A local Dask cluster hangs under Wine")
def test_only_the_learner_that_crashes_its_dask_worker_fails():
    class Crashing(Majority):
        name = "crashing"

        def train(self, data, seed):
            os._exit(3)

    settings = {"datasets": [load_example("iris")], "splitter": "cv folds=2 repeats=1"}
    with (
        distributed.client.dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
    ):
        spec = settings | {"learners": [Crashing, "majority"]}
        results = matai.run(spec, scheduler=cluster.scheduler_address)
    (failure,) = results.failures
    assert "crashing failed on 2 of 2 folds: The fit crashed" in failure
    assert results.scores.query("learner == 'majority'").accuracy.tolist() == [1 / 3, 1 / 3]
