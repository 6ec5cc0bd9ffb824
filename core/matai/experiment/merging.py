"""Merging several runs' output directories and published tables into one score table."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from matai.base.errors import MataiError, format_names, quote_text, suggest_name
from matai.base.user_warnings import log_warning
from matai.experiment.manifest import PUBLISHED_LEARNER, Cell, Manifest, Metric, Task
from matai.experiment.migration import is_same_code
from matai.experiment.published import PublishedMean, read_means
from matai.experiment.scoring import ScoreTable
from matai.experiment.store import Store
from matai.registry import Registry

LabelPredicate = Callable[[str], bool]

NOT_RUN_REASON = "has no result in these sources"
# The metric of a published table, if neither a run nor an option names one.
DEFAULT_METRIC = Metric("score", {"use": "score"}, "", "any", True, False, False)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or name


class _Merger:
    def __init__(self) -> None:
        self.store = Store(None)
        self.manifests: list[Manifest] = []
        self.learners: dict[str, dict[str, Any]] = {}
        self.code_hashes: dict[str, str] = {}
        self.tasks: dict[str, Task] = {}
        self.cells: dict[tuple[str, str, float], Cell] = {}
        self.cell_tasks: dict[tuple[str, str], Task] = {}
        # By dataset name: its record in each run so far.
        self.earlier_tasks: dict[str, list[Task]] = defaultdict(list)
        self.published_means: dict[tuple[str, str], PublishedMean] = {}

    def _assign_label(
        self, label: str, spec: dict[str, Any], source: Path, is_compatible: LabelPredicate
    ) -> str:
        """Return `label`, suffixed with the name of `source` if a different learner has it."""
        names = label, f"{label} ({source.resolve().stem})", f"{label} ({source})"
        return next(
            name
            for name in names
            if self.learners.setdefault(name, spec) == spec and is_compatible(name)
        )

    def _is_same_learner(
        self, run: Manifest, run_label: str, tasks: dict[str, Task], merged_label: str
    ) -> bool:
        """Return whether the two labels have the same code, and the same folds on shared data."""
        code_hash = run.code_hashes.get(run_label, "")
        cell_pairs = []
        for cell in run.cells:
            merged_cell = self.cells.get((cell.dataset, merged_label, cell.fraction))
            if cell.learner == run_label and merged_cell:
                cell_pairs.append((cell, merged_cell))
        merged_hash = self.code_hashes.setdefault(merged_label, code_hash)
        return is_same_code(code_hash, merged_hash, cell_pairs) and all(
            self.cell_tasks[cell.dataset, merged_label].fold_ids == tasks[cell.dataset].fold_ids
            for cell, _ in cell_pairs
        )

    def _has_same_data(self, first: Task, second: Task) -> bool:
        if first.fingerprint_version == second.fingerprint_version:
            return first.fingerprint == second.fingerprint
        get_attributes = attrgetter(
            "row_count", "feature_count", "target", "classes", "positive_index", "costs"
        )
        return get_attributes(first) == get_attributes(second) and np.array_equal(
            self.store.read_targets(first.fingerprint), self.store.read_targets(second.fingerprint)
        )

    def _has_same_folds(self, first: Task, second: Task) -> bool:
        """Fold IDs derive from the fingerprint, so across its versions the rows are compared."""
        get_attributes = attrgetter("repeat_numbers", "fold_numbers", "test_train_ratio")
        fold_ids = [*first.fold_ids, *second.fold_ids]
        if get_attributes(first) != get_attributes(second) or not all(
            map(self.store.has_fold, fold_ids)
        ):
            return False
        for first_id, second_id in zip(first.fold_ids, second.fold_ids, strict=True):
            first_test, first_baseline = self.store.read_fold(first_id)
            second_test, second_baseline = self.store.read_fold(second_id)
            if not np.array_equal(first_test, second_test):
                return False
            if not np.allclose(first_baseline, second_baseline):
                return False
        return True

    def _align_task(self, task: Task, directory: Path) -> Task:
        """Check `task` against earlier runs, and reuse their fold IDs for equal folds."""
        earlier_tasks = self.earlier_tasks[task.name]
        if not all(self._has_same_data(earlier, task) for earlier in earlier_tasks):
            raise MataiError(
                f"The dataset {quote_text(task.name)} has other rows, roles or settings than in an "
                "earlier source, so their scores cannot be compared. Exclude it with --datasets, "
                "or run both on one file.",
                directory,
            )
        for earlier in earlier_tasks:
            if earlier.fingerprint_version != task.fingerprint_version:
                log_warning(
                    f"The runs on {quote_text(task.name)} hash data differently. Their targets, "
                    "weights and sizes match, but their feature values cannot be compared."
                )
                if self._has_same_folds(earlier, task):
                    task = replace(task, fold_ids=earlier.fold_ids)
                    break
        earlier_tasks.append(task)
        return task

    def add_run(self, directory: Path, run: int | None, datasets: Sequence[str]) -> None:
        source = Store(directory)
        manifest = source.read_manifest(run)
        tasks: dict[str, Task] = {}
        fold_ids: dict[str, dict[int, int]] = {}
        for stored_task in manifest.tasks:
            name = stored_task.name
            self.tasks.setdefault(name, stored_task)
            if datasets and name not in _split_names(datasets, [name]):
                continue
            self.store.copy_dataset(source, stored_task)
            tasks[name] = self._align_task(stored_task, directory)
            fold_ids[name] = dict(zip(stored_task.fold_ids, tasks[name].fold_ids, strict=True))
        labels = {}
        for run_label, spec in manifest.learners.items():
            is_compatible = partial(self._is_same_learner, manifest, run_label, tasks)
            labels[run_label] = self._assign_label(run_label, spec, directory, is_compatible)
        for cell in manifest.cells:
            if cell.dataset not in tasks:
                continue
            label = labels[cell.learner]
            self.cell_tasks.setdefault((cell.dataset, label), tasks[cell.dataset])
            merged_cell = self.cells.setdefault(
                (cell.dataset, label, cell.fraction), replace(cell, learner=label)
            )
            if merged_cell.key == cell.key:
                self.store.copy_fits(source, cell.key, fold_ids[cell.dataset])
        variants = {labels[label]: variant for label, variant in manifest.variants.items()}
        readable = [labels[label] for label in manifest.readable_learners]
        self.manifests.append(replace(manifest, variants=variants, readable_learners=readable))

    def add_published_table(self, path: Path, metric: Metric) -> None:
        names = {_normalize_name(name): name for name in self.tasks}
        for learner, means in read_means(path, metric.is_rate).items():
            label = self._assign_label(
                learner, {"use": PUBLISHED_LEARNER, "in": str(path)}, path, lambda _: True
            )
            for dataset, mean in means.items():
                name = names.setdefault(_normalize_name(dataset), dataset)
                self.tasks.setdefault(name, _make_placeholder_task(name, metric))
                self.cells[name, label, 1.0] = Cell(name, label, 1.0, "", None)
                self.published_means[name, label] = mean


def _make_placeholder_task(name: str, metric: Metric) -> Task:
    classes = [] if metric.task == "regression" else [""]
    return Task(name, "", "", 0, 0, "", classes, None, {}, None, 0.0, [], [], [], [])


def _split_names(requested: Sequence[str], available: Sequence[str]) -> list[str]:
    """Split each item of `requested` at commas, unless it is itself an available name."""
    names = []
    for item in requested:
        parts = [item] if item in available else item.split(",")
        names += [part.strip() for part in parts]
    return names


def _select_names(requested: Sequence[str], available: Sequence[str], noun: str) -> list[str]:
    for name in _split_names(requested, available):
        if name not in available:
            raise MataiError(
                f"There is no {noun} {quote_text(name)}. {suggest_name(name, available)}"
            )
    return list(dict.fromkeys(_split_names(requested, available) or available))


def merge_results(
    sources: Sequence[Path],
    registry: Registry,
    run: int | None,
    learners: Sequence[str],
    datasets: Sequence[str],
    metric: str | None,
) -> ScoreTable:
    """Return one score table from `sources`: runs' output directories, and published tables.

    `run` is the run number in each directory, by default the latest. `learners` and `datasets`
    select by name, if not empty. `metric` is the metric of the published tables, by default the
    first run's first. Evaluators are built from `registry`.
    """
    merger = _Merger()
    table_paths = [source for source in sources if source.is_file()]
    for source in sources:
        if source not in table_paths:
            merger.add_run(source, run, datasets)
    manifests = merger.manifests
    metrics_by_label: dict[str, Metric] = {}
    variants = {}
    readable_labels = set()
    for manifest in manifests:
        metrics_by_label |= {run_metric.label: run_metric for run_metric in manifest.metrics}
        variants.update(manifest.variants)
        readable_labels.update(manifest.readable_learners)
    metrics = list(metrics_by_label.values())
    empty_name = table_paths[0].stem if table_paths else ""
    empty_manifest = Manifest(empty_name, {}, 0, {}, "", metrics, [], [], {})
    if metric and table_paths:
        table_metric = ScoreTable(merger.store, empty_manifest, registry).resolve_metric(metric)
    else:
        table_metric = metrics[0] if metrics else DEFAULT_METRIC
    for path in table_paths:
        merger.add_published_table(path, table_metric)

    labels = _select_names(learners, list(merger.learners), "learner")
    names = _select_names(datasets, list(merger.tasks), "dataset")
    fractions = sorted(
        {cell.fraction for cell in merger.cells.values()},
        key=lambda fraction: (fraction < 1, fraction),
    )
    first = manifests[0] if manifests else empty_manifest
    raw_spec = first.raw_spec
    if len(sources) != 1:
        raw_spec = {str(number): manifest.raw_spec for number, manifest in enumerate(manifests, 1)}
    source_names = [manifest.name for manifest in manifests] + [path.stem for path in table_paths]
    merged_manifest = replace(
        first,
        name=" + ".join(dict.fromkeys(source_names)),
        raw_spec=raw_spec,
        learners={label: merger.learners[label] for label in labels},
        baseline=first.baseline if first.baseline in labels else labels[0],
        metrics=[table_metric, *(other for other in metrics if other.label != table_metric.label)],
        tasks=[merger.tasks[name] for name in names],
        cells=[
            merger.cells.get((name, label, fraction))
            or Cell(name, label, fraction, "", NOT_RUN_REASON)
            for name, label, fraction in product(names, labels, fractions)
        ],
        variants={label: variant for label, variant in variants.items() if label in labels},
        readable_learners=[label for label in labels if label in readable_labels],
    )
    published = merger.published_means.items()
    means = {(*key, table_metric.label): mean.value for key, mean in published}
    resolutions = {key: mean.resolution for key, mean in published}
    score_table = ScoreTable(
        merger.store, merged_manifest, registry, {}, merger.cell_tasks, means, resolutions
    )
    score_table.refresh_metrics()
    if table_paths:
        _check_units(score_table, table_paths)
    return score_table


def _check_units(score_table: ScoreTable, table_paths: list[Path]) -> None:
    """Reject published means on another scale, such as percentages against fractions."""
    metric = score_table.manifest.metrics[0]
    ratios = []
    for name in score_table.tasks:
        run_means = []
        published_means = []
        for label in score_table.manifest.learners:
            cell = score_table.get_cell(name, label)
            mean = score_table.get_mean(cell, metric)
            if mean == 0 or np.isnan(mean):
                continue
            if cell.key:
                run_means.append(mean)
            else:
                published_means.append(mean)
        if run_means and published_means:
            ratios.append(abs(np.median(published_means) / np.median(run_means)))
    if ratios and not 1 / 20 < np.median(ratios) < 20:
        file_names = format_names(path.name for path in table_paths)
        raise MataiError(
            f"The values in {file_names} are about {np.median(ratios):.3g} "
            f"times the runs' {metric.label}. Put them in the same units, or name their --metric."
        )
