import os
import signal
import threading
import time

import distributed
import pandas as pd
import pytest

import matai
from support import IS_WINE, load_example

LEARNERS = ["cart", "random_forest trees=5", "gradient_boosting iterations=5 sample=0.5"]
SETTINGS = {"splitter": "cv folds=5 repeats=2", "evaluators": ["accuracy", "log_loss"]}


def compute_scores(names=("labor", "glass"), learners=LEARNERS, **settings):
    results = matai.compare([load_example(name) for name in names], learners, **SETTINGS | settings)
    assert not results.failures
    return results.scores.set_index(["dataset", "learner", "repeat", "fold"])


@pytest.fixture
def cluster():
    if IS_WINE:
        pytest.skip("A local Dask cluster hangs under Wine")
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        yield client


def run_on_cluster(client, learners):
    spec = {
        "datasets": [load_example("labor"), load_example("glass")],
        "learners": learners,
        **SETTINGS,
    }
    return matai.run(spec, scheduler=client.scheduler.address)


def test_scores_are_independent_of_executor_and_order():
    expected = compute_scores(jobs=1)
    for actual in (
        compute_scores(jobs=2),
        compute_scores(jobs=2, timeout=600),
        compute_scores(("iris", "glass", "labor"), ["id3", *LEARNERS[::-1]]),
    ):
        pd.testing.assert_frame_equal(actual.loc[expected.index], expected, check_exact=True)


def test_gil_holding_learner_runs_in_subprocesses():
    class ProcessIdModel(matai.Model):
        process: int

        def infer(self, data):
            return [[0.5, 0.5]] * len(data)

        def details(self):
            return {"process": self.process}

    class GilHolder(matai.Learner):
        name = "gil_holder"

        def train(self, data, seed):
            return ProcessIdModel(process=os.getpid())

    matai.register(GilHolder)
    processes = set(matai.compare(load_example("ionosphere"), ["gil_holder"], jobs=2).picks.process)
    assert len(processes) == 2
    assert os.getpid() not in processes


def test_cluster_scores_match_local_scores_after_worker_is_killed(cluster, tmp_path):
    started_marker = tmp_path / "started"

    class Slow(type(matai.learner("majority"))):
        name = "slow"

        def train(self, data, seed):
            started_marker.touch()
            time.sleep(0.1)
            return super().train(data, seed)

    def kill_worker(worker_pid):
        while not started_marker.exists():
            time.sleep(0.01)
        os.kill(worker_pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    worker_pid = min(cluster.run(os.getpid).values())
    threading.Thread(target=kill_worker, args=[worker_pid], daemon=True).start()
    results = run_on_cluster(cluster, [*LEARNERS, Slow])
    assert worker_pid not in cluster.run(os.getpid).values()
    assert (
        results.scores.log_loss.tolist()
        == compute_scores(learners=[*LEARNERS, "majority"]).log_loss.tolist()
    )


def test_worker_with_different_code_is_rejected(cluster, tmp_path):
    (tmp_path / "matai_cart.py").write_text("")
    worker = min(cluster.nthreads())

    def shadow_plugin(directory):
        import sys

        sys.path.insert(0, directory)
        sys.modules.pop("matai_cart", None)

    cluster.run(shadow_plugin, str(tmp_path), workers=[worker])
    with pytest.raises(matai.MataiError, match=f"{worker} has other code for matai_cart"):
        run_on_cluster(cluster, ["cart"])


def test_scheduler_without_matai_is_rejected(cluster, monkeypatch):
    monkeypatch.setattr(distributed.Client, "run_on_scheduler", lambda *_: False)
    with pytest.raises(matai.MataiError, match="scheduler lacks matai"):
        run_on_cluster(cluster, ["cart"])


def test_run_warns_without_workers_and_resumes_on_new_worker(cluster, tmp_path, caplog):
    started_marker = tmp_path / "started"
    resume_marker = tmp_path / "resumed"

    class Waiting(type(matai.learner("majority"))):
        name = "waiting"

        def train(self, data, seed):
            started_marker.touch()
            while not resume_marker.exists():
                time.sleep(0.05)
            return super().train(data, seed)

    def replace_workers():
        while not started_marker.exists():
            time.sleep(0.05)
        cluster.cluster.scale(0)
        for _ in range(1200):
            if "no workers left" not in caplog.text:
                time.sleep(0.05)
        resume_marker.touch()
        cluster.cluster.scale(1)

    threading.Thread(target=replace_workers, daemon=True).start()
    assert len(run_on_cluster(cluster, [Waiting]).scores) == 20
    assert "no workers left" in caplog.text
