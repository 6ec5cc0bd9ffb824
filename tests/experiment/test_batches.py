import os
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matai
from matai.base.seeds import compute_fingerprint, derive_seed
from matai.components.evaluator import compute_baseline, compute_fold_baselines
from matai.components.fold_fitting import FoldFitter
from matai.components.inner_folds import list_folds
from matai.data.fold_preparation import PreparedFolds
from matai.data.folds import assign_folds
from matai.data.preparation import prepare_training_data
from matai.experiment import local
from matai.experiment.batches import FitResult
from matai.experiment.executor import Executor
from matai.experiment.fitting import Batch
from matai.experiment.scheduling import BatchQueue
from matai.helpers.resampling import InnerValidation, predict_out_of_fold
from matai_majority import Majority, MajorityModel
from support import assert_batch_matches_single_fits, load_example, make_dataset

TWENTY_FOLDS = {"splitter": "cv folds=10 repeats=2"}


def make_borderline_dataset(seed):
    """Return rows whose identifiers, categories and minority class can differ by fold."""
    generator = np.random.default_rng(seed)
    row_count = 30
    codes = np.minimum(np.arange(row_count), generator.integers(21, 27))
    category_count = generator.choice([2, 9])
    return make_dataset(
        code=[f"c{code}" for code in generator.permutation(codes)],
        colour=generator.choice([*"abcdefghi"[:category_count], None], row_count),
        x=np.where(generator.random(row_count) < 0.1, np.nan, generator.normal(size=row_count)),
        y=generator.permutation(
            np.where(np.arange(row_count) < generator.integers(13, 18), "p", "q")
        ),
    )


def describe_preparation(data):
    return data.schema, data.positive, np.nan_to_num(data.X, nan=-1).tolist(), data.y.tolist()


def test_prepared_rows_are_shared_only_if_the_fold_alone_gives_the_same():
    outcomes = set()
    for seed in range(40):
        source = make_borderline_dataset(seed)
        prepared = PreparedFolds.from_dataset(source, accepts_text=False)
        for fold in list_folds(assign_folds(source, 8, seed, stratify=False)):
            rows = fold.get_training_rows(len(source))
            expected = describe_preparation(prepare_training_data(source.take(rows)))
            is_equal = describe_preparation(prepared.data.take(rows)) == expected
            assert is_equal or not prepared.is_valid_for(rows)
            outcomes.add(prepared.is_valid_for(rows))
    assert outcomes == {True, False}


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    spec=st.sampled_from(["majority", "naive_bayes", "c45", "c45 filters=[impute]"]),
    variant=st.sampled_from(["plain", "weights", "shuffled", "repeated rows"]),
)
def test_fold_fitter_matches_separate_fits(seed, spec, variant):
    data = make_borderline_dataset(seed)
    generator = np.random.default_rng(seed)
    if variant == "weights":
        data = data.with_weights(generator.uniform(0.5, 2, len(data)))
    if variant == "shuffled":
        data = data.take(generator.permutation(len(data))[:-2])
    folds = list_folds(assign_folds(data, 6, seed))
    if variant == "repeated rows":
        folds = [replace(fold, train=fold.get_training_rows(len(data)).repeat(2)) for fold in folds]
    learner = matai.learner(spec)
    outcomes = []
    FoldFitter(data).fit_folds([learner], [False], folds, range(6), outcomes.append)
    assert sorted(outcome.fold_index for outcome in outcomes) == list(range(6))
    for outcome in outcomes:
        fold = folds[outcome.fold_index]
        test = data.take(fold.test).without_target()
        expected = learner.fit_and_score(fold.get_training_data(data), test, outcome.fold_index)
        np.testing.assert_array_equal(outcome.result.scores, expected.scores)
        np.testing.assert_array_equal(outcome.result.decisions, expected.decisions)
        assert outcome.result.model_size == expected.model_size


@pytest.mark.parametrize("name", ["labor", "soybean", "cpu"])
def test_majority_and_baselines_match_single_folds(name):
    data = load_example(name)
    assert_batch_matches_single_fits("majority", data)
    complements = list_folds(assign_folds(data, 4, 1))
    samples = [replace(fold, train=fold.get_training_rows(len(data))[::2]) for fold in complements]
    for folds in (complements, samples):
        expected = [compute_baseline(fold.get_training_data(data)) for fold in folds]
        np.testing.assert_array_equal(compute_fold_baselines(data, folds), expected)


def test_fold_id_is_the_fingerprint_of_its_content():
    data = load_example("iris")
    results = matai.compare(data, ["majority"], splitter="cv folds=2 repeats=1", seed=5)
    (task,) = results.score_table.manifest.tasks
    test_rows, _ = results.score_table.store.read_fold(task.fold_ids[1])
    rows_hash = compute_fingerprint(test_rows.data, b"")
    assert task.fold_ids[1] == int(
        compute_fingerprint((task.fingerprint, 5, 1, 2, rows_hash))[:15], 16
    )


class Batched(Majority):
    """Records the size of its batch in each fold's details."""

    name = "batched"

    def fit_and_score_batch(self, batch):
        result = super().fit_and_score_batch(batch)
        return result._replace(details=[{"batch_size": len(batch)}] * len(batch))


def test_folds_are_fitted_together_unless_a_time_is_measured():
    data = load_example("labor")
    results = matai.compare(data, [Batched], jobs=1, **TWENTY_FOLDS)
    assert results.picks.batch_size.max() > 1
    assert "timed in batches" in " ".join(results.table(metric="fit_time").split())
    timed = matai.compare(data, [Batched], jobs=1, evaluators=["fit_time"], **TWENTY_FOLDS)
    assert set(timed.picks.batch_size) == {1}


def test_inner_folds_are_fitted_as_one_batch():
    batch_sizes = []

    class Recording(Majority):
        name = "recording"

        def fit_and_score_batch(self, batch):
            batch_sizes.append(len(batch))
            return super().fit_and_score_batch(batch)

    data = prepare_training_data(
        make_dataset(x=[1.0, 2, 3, 4, 5, 6], y=[1.0, 2, 3, 4, 5, 9], task="regression")
    )
    learner = matai.learner({"use": Recording})
    scores = predict_out_of_fold(learner, InnerValidation(data), np.array([0, 0, 1, 1, 2, 2]))
    assert scores[:, 0].tolist() == [5.25, 5.25, 4.25, 4.25, 2.5, 2.5]
    assert batch_sizes == [3]


def test_subclass_that_overrides_train_does_not_inherit_the_batch_method():
    class LastClass(Batched):
        name = "last_class"

        def train(self, data, seed):
            return MajorityModel(prior=np.array([0.0, 1.0]))

    data = make_dataset(x=np.arange(40.0) % 7, y=["a"] * 30 + ["b"] * 10)
    assert matai.compare(data, [LastClass], **TWENTY_FOLDS).scores.accuracy.mean() == 0.25


@pytest.mark.parametrize("error_type", ["exception", "invalid scores", "crash"])
def test_one_failing_fold_does_not_lose_its_batch(error_type):
    failing_seed = derive_seed(1, 2, 3)

    class Fragile(Majority):
        name = "fragile"
        capabilities = replace(matai.ANY_DATA, releases_gil=error_type != "crash")

        def train(self, data, seed):
            if seed != failing_seed:
                return super().train(data, seed)
            if error_type == "crash":
                os._exit(3)
            if error_type == "exception":
                raise ValueError("one bad fold")
            return MajorityModel(prior=np.full(2, np.nan))

        def fit_and_score_batch(self, batch):
            result = super().fit_and_score_batch(batch)
            if failing_seed in batch.seeds:
                result.scores[0] = self.train(batch.data, failing_seed).prior
            return result

    results = matai.compare(load_example("labor"), [Fragile], jobs=1, **TWENTY_FOLDS)
    assert "failed on 1 of 20 folds" in results.failures[0]
    failed = results.scores[results.scores.accuracy.isna()]
    assert failed[["repeat", "fold"]].to_numpy().tolist() == [[2, 3]]


def test_conformance_detects_a_batch_that_uses_test_rows():
    class Leaky(Majority):
        name = "leaky"

        def fit_and_score_batch(self, batch):
            all_rows = np.arange(len(batch.data), dtype=np.int32)
            return super().fit_and_score_batch(
                replace(batch, training_rows=[all_rows] * len(batch))
            )

    checks = [check for check in matai.testing.checks(Leaky) if "scores a batch" in check.title]
    assert "differ from those of its folds" in checks[-1].get_failure_message()


def make_queue(fold_count, row_count=100):
    cell = SimpleNamespace(key="cell", dataset="data")
    context = SimpleNamespace(datasets={"data": range(row_count)}, times_each_fit=False)
    return BatchQueue(iter([Batch([cell], [False], list(range(fold_count)))]), fold_count, context)


@pytest.mark.parametrize(
    ("fold_seconds", "row_count", "worker_count", "expected_size"),
    [(0.0125, 100, 1, 8), (5, 100, 1, 1), (0, 100, 1, 200), (0, 100, 9, 111), (0, 250_000, 1, 4)],
)
def test_batch_size_follows_time_rows_and_workers(
    fold_seconds, row_count, worker_count, expected_size
):
    queue = make_queue(1000, row_count)
    first = queue.take_batch(worker_count)
    assert first.folds == [0]
    queue.record_results(first, [FitResult("cell", 0, None, fold_seconds, 0.0)])
    assert queue.take_batch(worker_count).folds == list(range(1, 1 + expected_size))


@pytest.mark.parametrize(("processor_seconds", "expected"), [(0.05, True), (0.099, False)])
def test_worker_is_needed_if_predicted_waiting_exceeds_its_startup(processor_seconds, expected):
    queue = make_queue(101)
    queue.take_batch(2)
    monitor = local.GilMonitor(queue)
    monitor.record_batch(0.1, processor_seconds)
    assert monitor.needs_worker() == expected


@pytest.mark.parametrize("is_picklable", [True, False])
def test_thread_learner_moves_to_a_process_if_it_can_be_sent(monkeypatch, is_picklable):
    lock = None if is_picklable else threading.Lock()

    class ProcessIdModel(MajorityModel):
        def details(self):
            return {"process": os.getpid(), "has_lock": lock is not None}

    class Movable(Majority):
        name = "movable"

        def train(self, data, seed):
            return ProcessIdModel(prior=data.prior())

    start_worker = Executor.start_worker

    def start_worker_and_wait(executor):
        worker = start_worker(executor)
        while not worker.is_ready():
            time.sleep(0.01)
        return worker

    def run_first_thread_only(run, thread_index):
        if thread_index:
            run.thread_errors.append(None)
        else:
            run_thread(run, 1)

    run_thread = local._LocalRun.run_thread
    monkeypatch.setattr(local._LocalRun, "run_thread", run_first_thread_only)
    monkeypatch.setattr(local.GilMonitor, "needs_worker", lambda _: True)
    monkeypatch.setattr(Executor, "start_worker", start_worker_and_wait)
    data = load_example("labor")
    results = matai.compare(data, [Movable], jobs=2, evaluators=["log_loss"], **TWENTY_FOLDS)
    monkeypatch.undo()
    expected = matai.compare(data, ["majority"], jobs=1, evaluators=["log_loss"], **TWENTY_FOLDS)
    pd.testing.assert_series_equal(results.scores.log_loss, expected.scores.log_loss)
    assert results.picks.process.nunique() == (2 if is_picklable else 1)
