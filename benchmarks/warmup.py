"""Filling the kernel caches, so that later parts do not spend their time compiling."""

import sys

import matai
from baseline import CROSS_VALIDATED_LEARNERS, find_adult_file, run_workload
from cores import list_learner_specs, select_files
from data_files import load_small_files
from options import Options
from studies import STUDY_LEARNERS
from workloads import SLOW_DEFAULTS

SLOW_DEFAULT_SCALE = 0.02


def compile_kernels(options: Options) -> None:
    """Compiling the kernels of both installations"""
    paths = list(load_small_files(options))
    matai.compare(paths, options.select_learners(STUDY_LEARNERS), splitter="cv folds=2 repeats=1")
    for spec in options.select_learners(list_learner_specs()):
        matai.compare(select_files(spec, options), [spec], splitter="cv folds=2 repeats=1")
    if options.baseline_python is None:
        return
    specs = options.select_learners(CROSS_VALIDATED_LEARNERS)
    run_workload(options.baseline_python, "cross_validation", specs, paths[:2])
    adult_path = find_adult_file(options)
    for spec in options.select_learners(list(SLOW_DEFAULTS)):
        if adult_path or spec != "additive":
            for python in (sys.executable, options.baseline_python):
                run_workload(python, "slow_default", spec, adult_path, SLOW_DEFAULT_SCALE)
