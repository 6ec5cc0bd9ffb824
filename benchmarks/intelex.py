"""scikit-learn-intelex's forests, and a check that they run accelerated on one thread."""

import importlib.util
import logging
import time
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np

ESTIMATOR_NAMES = {"random_forest": "RandomForestClassifier", "extra_trees": "ExtraTreesClassifier"}
MAX_OTHER_THREAD_FRACTION = 0.1


def is_installed() -> bool:
    return importlib.util.find_spec("sklearnex") is not None


def make_forest(learner: str, tree_count: int) -> Any:
    from sklearnex import ensemble

    return getattr(ensemble, ESTIMATOR_NAMES[learner])(tree_count, n_jobs=1)


def check_acceleration(learner: str, X: np.ndarray, y: np.ndarray) -> None:
    """Raise RuntimeError unless oneDAL fits and predicts `X`, on the calling thread alone.

    The library falls back to scikit-learn without a warning, but logs which code it runs.
    """
    forest = make_forest(learner, 4)
    logger = logging.getLogger("sklearnex")
    original_state = logger.handlers, logger.level
    handler = BufferingHandler(capacity=1000)
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    process_start_time = time.process_time()
    thread_start_time = time.thread_time()
    try:
        forest.fit(X, y).predict(X)
    finally:
        logger.handlers = original_state[0]
        logger.setLevel(original_state[1])
    thread_seconds = time.thread_time() - thread_start_time
    other_seconds = time.process_time() - process_start_time - thread_seconds
    messages = [record.getMessage() for record in handler.buffer]
    for method in ("fit", "predict"):
        if not any(f".{method}: running accelerated" in message for message in messages):
            raise RuntimeError(f"sklearnex did not accelerate {method} of {learner}: {messages}")
    if other_seconds > MAX_OTHER_THREAD_FRACTION * thread_seconds + 0.002:
        raise RuntimeError(
            f"sklearnex used {other_seconds:.3f} s on other threads, "
            f"and {thread_seconds:.3f} s on the calling thread."
        )
