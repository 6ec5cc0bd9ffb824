"""Timing Weka in one long-lived JVM, after JIT warm-up."""

import math
import os
import subprocess
import tempfile
import time
import zipfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import matai
from peers import ENSEMBLE_SIZES
from timing import Split, Timing

WARM_UP_SECONDS = 1.5
# A limit on rows times coefficients, which soybean, splice and letter exceed.
LOGISTIC_MAX_WORK = 1_000_000
ADD_OPENS_OPTION = "--add-opens=java.base/java.lang=ALL-UNNAMED"
# Linear algebra libraries, which some builds ship in the same directory as weka.jar.
MATRIX_JARS = ("mtj.jar", "core.jar", "arpack_combined.jar")


CLASSES = {
    "cart": "trees.SimpleCart",
    "c45": "trees.J48",
    "adaboost": "meta.AdaBoostM1",
    "random_forest": "trees.RandomForest",
    "adtree": "trees.ADTree",
    "ladtree": "trees.LADTree",
    "stump": "trees.DecisionStump",
    "one_r": "rules.OneR",
    "naive_bayes": "bayes.NaiveBayes",
    "logistic": "functions.Logistic",
    "knn": "lazy.IBk",
    "ripper": "rules.JRip",
    "part": "rules.PART",
    "model_tree": "trees.M5P",
    "svm": "functions.SMO",
    "naive_bayes filters=[discretize]": "meta.FilteredClassifier",
    "c45 filters=[cfs]": "meta.AttributeSelectedClassifier",
}


def is_logistic_slow(data: matai.Dataset) -> bool:
    """Return whether Weka's Logistic takes minutes to cross-validate on `data`."""
    column_count = sum(
        len(feature.labels) if feature.has_labels else 1 for feature in data.features
    )
    coefficient_count = (len(data.classes) - 1) * column_count
    return len(data.classes) > 2 and len(data) * coefficient_count > LOGISTIC_MAX_WORK


def _get_options(learner: str, data: matai.Dataset, size: int) -> str:
    options = {
        "cart": "-U -M 1",
        "adaboost": f"-I {size}",
        "random_forest": f"-I {size} -K {math.isqrt(len(data.features))}",
        "adtree": f"-B {size}",
        "ladtree": f"-B {size}",
        "knn": "-K 5",
        "logistic": "-R 0.5",
        "naive_bayes filters=[discretize]": "-W weka.classifiers.bayes.NaiveBayes",
    }
    return options.get(learner, "")


class Weka:
    """A JVM subprocess that runs WekaTimer.java, and times the learners in `jar`."""

    def __init__(self, jar: Path) -> None:
        self.name = f"Weka ({jar.stem})"
        with zipfile.ZipFile(jar) as archive:
            self._entries = set(archive.namelist())
        self._directory = tempfile.TemporaryDirectory()
        self._warmed_up: set[str] = set()
        timer_path = Path(__file__).with_name("WekaTimer.java")
        jars = os.pathsep.join(str(jar.with_name(name)) for name in (jar.name, *MATRIX_JARS))
        self._process = subprocess.Popen(
            [
                "java",
                "-Xss512m",
                "-Xmx6g",
                "-XX:+UseParallelGC",
                ADD_OPENS_OPTION,
                "-cp",
                jars,
                timer_path,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def supports(self, learner: str, data: matai.Dataset) -> bool:
        """Return whether the jar has an equivalent of `learner` that can be timed on `data`."""
        # On multiclass data AdaBoostM1 stops early, and ADTree is unsupported.
        if learner in ("adaboost", "adtree") and len(data.classes) != 2:
            return False
        if learner == "logistic" and is_logistic_slow(data):
            return False
        # OneR raises an exception if a numeric feature has no value.
        if learner == "one_r" and np.isnan(data.X).all(axis=0).any():
            return False
        class_path = CLASSES.get(learner, "").replace(".", "/")
        return f"weka/classifiers/{class_path}.class" in self._entries

    def time_learner(
        self,
        learner: str,
        data: matai.Dataset,
        splits: list[Split],
        size: int | None = None,
        thread_count: int = 1,
    ) -> Timing:
        """Time the equivalent of `learner` on `splits`, with `size` members if an ensemble."""
        options = _get_options(learner, data, size or ENSEMBLE_SIZES.get(learner, 1))
        command = CLASSES[learner], options
        arff_path = Path(self._directory.name, f"{data.name}.arff")
        if not arff_path.exists():
            frame = data.to_pandas()[[column.name for column in (*data.features, data.target)]]
            matai.save(matai.Dataset.from_pandas(frame), arff_path)
        send_request = partial(self._send_request, arff_path, len(data), thread_count, command)
        if learner not in self._warmed_up:
            self._warmed_up.add(learner)
            deadline = time.perf_counter() + WARM_UP_SECONDS
            repeat_count = 1
            while time.perf_counter() < deadline:
                timing = send_request(splits * repeat_count)
                if timing.seconds < WARM_UP_SECONDS / 20:
                    repeat_count *= 2
        return send_request(splits)

    def _send_request(
        self,
        file: Path,
        row_count: int,
        thread_count: int,
        command: tuple[str, str],
        splits: list[Split],
    ) -> Timing:
        """Return the seconds and the accuracy that WekaTimer.java measures on `splits`."""
        folds_path = Path(self._directory.name, "folds")
        # A line for each split, with the character "1" for a test row and "0" for a training row.
        test_masks = (
            np.bincount(test, minlength=row_count).astype(np.uint8) + ord("0") for _, test in splits
        )
        folds_path.write_bytes(b"\n".join(line.tobytes() for line in test_masks))
        class_name, options = command
        request = file, folds_path, thread_count, f"weka.classifiers.{class_name}", options
        print(*request, sep="\t", file=self._process.stdin, flush=True)
        response = self._process.stdout.readline().split()
        if not response:
            start_weka.cache_clear()
            raise RuntimeError(f"{self.name} exited while running {class_name} on {file.name}.")
        return Timing(float(response[0]), float(response[1]), len(splits))


@cache
def start_weka(jar: Path) -> Weka:
    """Return this process's JVM for `jar`. It exits when this process closes its stdin."""
    return Weka(jar)
