"""Bundled components pass the conformance suite, and faulty ones fail it."""

import threading
import time

import numpy as np
import pytest

import matai
from matai.helpers.resampling import assign_folds
from matai.testing import checks
from support import SMALL_LEARNER_PARAMETERS, run_matai, write_text_file

NAMES = sorted({name for names in matai.installed().values() for name in names})


@pytest.mark.parametrize("name", NAMES)
def test_bundled_component_passes_all_checks(name):
    # test_combinations.py samples many more combinations of the bundled components.
    suite = checks({"use": name, **SMALL_LEARNER_PARAMETERS.get(name, {})})
    messages = {
        str(check): check.get_failure_message()
        for check in suite
        if "in combination" not in check.title
    }
    assert {title: message for title, message in messages.items() if message} == {}


class ConstantModel(matai.Model):
    probabilities: object

    def infer(self, data):
        return np.tile(self.probabilities, (len(data), 1))


class TargetReadingModel(ConstantModel):
    def infer(self, data):
        return np.eye(3)[data.y]


class BatchDependentModel(ConstantModel):
    def infer(self, data):
        return np.eye(3)[(data.X[:, 0] > data.X[:, 0].mean()) * 2]


class NanPropagatingModel(ConstantModel):
    def infer(self, data):
        return super().infer(data) + 0 * data.X[:, :1]


class ShortLookupModel(ConstantModel):
    def infer(self, data):
        return np.eye(3)[data.X[:, -1].astype(int)]


class UnsaveableModel(ConstantModel):
    extra: object = threading.Event


SHARED_BUFFER = np.zeros(3)


def train_modifying_input(data, seed):
    data.X.base.setflags(write=True)
    data.X.base[:] = 0
    return ConstantModel(probabilities=data.prior())


def train_with_shared_buffer(data, seed):
    SHARED_BUFFER[:] = data.prior()
    return ConstantModel(probabilities=SHARED_BUFFER)


def train_with_race_condition(data, seed):
    SHARED_BUFFER[:] = np.abs(data.X[:3, 1] - 10) + 1
    time.sleep(0.02)
    return ConstantModel(probabilities=SHARED_BUFFER / SHARED_BUFFER.sum())


@pytest.mark.parametrize(
    ("train", "capabilities", "title"),
    [
        (
            lambda data, _: ConstantModel(probabilities=data.class_weights()),
            {},
            "returns valid predictions",
        ),
        (lambda data, _: TargetReadingModel(probabilities=0), {}, "returns valid predictions"),
        (
            lambda *_: ConstantModel(probabilities=np.random.default_rng().dirichlet([1] * 3)),
            {},
            "is deterministic",
        ),
        (train_modifying_input, {}, "does not modify its input"),
        (train_with_shared_buffer, {}, "keeps no state between fits"),
        (lambda *_: BatchDependentModel(probabilities=0), {}, "predicts rows independently"),
        (train_with_race_condition, {"releases_gil": True}, "is thread safe"),
        (
            lambda data, _: ConstantModel(probabilities=np.bincount(data.y) / len(data)),
            {"weights": True},
            "uses row weights",
        ),
        (
            lambda data, _: ConstantModel(probabilities=np.bincount(data.y) / len(data)),
            {},
            "accepts classes with no training rows",
        ),
        (
            lambda data, _: NanPropagatingModel(probabilities=data.prior()),
            {"missing": True},
            "accepts missing values",
        ),
        (
            lambda *_: ShortLookupModel(probabilities=0),
            {"nominal": True},
            "accepts unseen categories",
        ),
        (lambda data, _: UnsaveableModel(probabilities=data.prior()), {}, "saves and loads"),
    ],
)
def test_faulty_learner_fails_the_matching_check(train, capabilities, title):
    def run_check(method):
        members = {
            "name": "trial",
            "capabilities": matai.Capabilities(**capabilities),
            "train": staticmethod(method),
        }
        suite = checks(type("Trial", (matai.Learner,), members))
        return next(check for check in suite if check.title.startswith(title)).get_failure_message()

    assert run_check(train)
    assert run_check(lambda data, _: ConstantModel(probabilities=data.prior())) is None


def test_evaluator_with_wrong_direction_fails():
    class ErrorRate(matai.Evaluator):
        name = "error_rate"

        def score(self, fold):
            return fold.mean(fold.predicted != fold.truth)

    messages = [check.get_failure_message() for check in checks(ErrorRate)]
    (message,) = filter(None, messages)
    assert "higher_is_better" in message


def test_repeated_error_is_reported_once_with_line_number(tmp_path):
    source = (
        "import numpy, matai\n"
        "class Broken(matai.Learner):\n"
        "    name = 'broken'\n"
        "    def train(self, data, seed):\n"
        "        return numpy.linalg.inv(numpy.ones(3))\n"
    )
    process = run_matai(
        "check", "broken", "--plugin", write_text_file(tmp_path, "broken.py", source)
    )
    assert process.returncode == 1
    assert process.stdout.count("FAIL") == 1
    assert "(broken.py, line 5). This fails on a simple dataset" in process.stdout


def test_wrapper_that_validates_on_filtered_rows_fails():
    class LeakingWrapper(matai.MetaLearner):
        name = "leaking_wrapper"

        def train(self, data, seed):
            is_held_out = assign_folds(data, 2, seed) == 0
            self.base.fit(data.take(~is_held_out), seed).scores(data.take(is_held_out))
            return self.base.fit(data, seed)

    suite = checks({"use": LeakingWrapper, "base": "majority"})
    (check,) = (check for check in suite if check.title.startswith("validates on held out rows"))
    assert "Make inner folds with `matai.iter_inner_folds`" in check.get_failure_message()


def test_filter_that_raises_on_missing_values_fails():
    class FiniteOnlyFilter(matai.Filter):
        name = "finite_only"

        def train(self, data, seed):
            np.asarray_chkfinite(data.X)

    (check,) = (
        check for check in checks(FiniteOnlyFilter) if check.title.startswith("cross validates")
    )
    assert "must not contain infs or NaNs (test_conformance.py" in check.get_failure_message()
