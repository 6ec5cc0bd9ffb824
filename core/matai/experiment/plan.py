"""Planning an experiment: its folds, and the fits that are not yet stored."""

import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress

import numpy as np

import matai
from matai.base.arrays import Array
from matai.base.errors import MataiError, format_error
from matai.base.seeds import compute_fingerprint, derive_seed
from matai.base.user_warnings import log_warning
from matai.components.evaluator import compute_fold_baselines
from matai.components.fold_fitting import find_warm_start_learners
from matai.components.learner import order_for_warm_start
from matai.components.splitter import Fold
from matai.data.preparation import prepare_training_data, require_features
from matai.experiment.code_hash import CodeHasher
from matai.experiment.compatibility import Compatibility
from matai.experiment.fitting import Batch, RunContext, SeededFold
from matai.experiment.manifest import Cell, Manifest, Metric, Task, compute_fold_id
from matai.experiment.spec import DataSource, Experiment
from matai.experiment.store import Store
from matai.registry import Registry
from matai.registry.limits import (
    MAX_EXPERIMENT_FITS,
    MAX_EXPERIMENT_NESTED_FITS,
    MAX_FOLDS,
    check_limit,
)


@dataclass(frozen=True)
class Plan:
    """A run's manifest, and the fits that remain to be run."""

    manifest: Manifest
    context: RunContext
    folds: dict[str, list[Fold]]
    # For each cell with work to do: a mask of the pending folds.
    pending: list[tuple[Cell, Array]]
    stored_count: int

    def __len__(self) -> int:
        return sum(int(mask.sum()) for _, mask in self.pending)

    def iter_batches(self) -> Iterator[Batch]:
        """Yield the pending fits. A batch has all the folds of some cells that can share work."""
        tasks = {task.name: task for task in self.manifest.tasks}
        derive_fold_seed = cache(partial(derive_seed, self.manifest.seed))
        groups = defaultdict(list)
        for cell, mask in self.pending:
            sharing_key = self.context.get_sharing_key(cell.learner)
            groups[cell.dataset, cell.fraction, sharing_key].append((cell, mask))
        for (dataset, *_), group in groups.items():
            order = order_for_warm_start([self.context.learners[cell.learner] for cell, _ in group])
            cells, masks = zip(*(group[index] for index in order), strict=True)
            flags = find_warm_start_learners(
                [self.context.learners[cell.learner] for cell in cells]
            )
            # After an interruption, some folds are pending for only some of the cells.
            folds_by_selection = defaultdict(list)
            selections = zip(*(mask.tolist() for mask in masks), strict=True)
            for fold, fold_id, selection in zip(
                self.folds[dataset], tasks[dataset].fold_ids, selections, strict=True
            ):
                seed = derive_fold_seed(fold.repeat, fold.number)
                folds_by_selection[selection].append(SeededFold(fold_id, fold, seed))
            for selection, folds in folds_by_selection.items():
                if any(selection):
                    yield Batch([*compress(cells, selection)], [*compress(flags, selection)], folds)


def _check_fit_count(experiment: Experiment, fold_count: int) -> None:
    fits_per_learner = fold_count * (1 + len(experiment.fractions))
    hint = "Reduce `repeats`, `learners` or `learning_curve`, or split the experiment."
    fit_count = fits_per_learner * len(experiment.learners)
    check_limit("The experiment", fit_count, "fits", MAX_EXPERIMENT_FITS, hint)
    nested_count = sum(learner.count_fits() for learner in experiment.learners.values())
    nested_count *= fits_per_learner
    check_limit("The experiment", nested_count, "nested fits", MAX_EXPERIMENT_NESTED_FITS, hint)


def _check_planned_work(experiment: Experiment) -> dict[str, tuple[list[Fold], Iterator[Fold]]]:
    """Extrapolate from each dataset's first repeat, before the other repeats are generated.

    Returns, by dataset, the folds that were generated and an iterator over the rest.
    """
    partial_folds = {}
    total_count = 0
    for source in experiment.sources:
        require_features(prepare_training_data(source.get_training_rows(), experiment.accepts_text))
        remaining = _generate_folds(source, experiment.seed)
        repeat_count = getattr(source.splitter, "repeats", 1)
        subject = f"{source.splitter.name} on {source.name}"
        folds = []
        fold_count = 0
        for fold in remaining:
            folds.append(fold)
            if fold.repeat > 1:
                break
            fold_count += repeat_count
            hint = "Reduce `repeats` or `folds`."
            check_limit(subject, fold_count, "or more folds", MAX_FOLDS, hint)
        total_count += fold_count
        partial_folds[source.name] = folds, remaining
    _check_fit_count(experiment, total_count)
    return partial_folds


def _generate_folds(source: DataSource, seed: int) -> Iterator[Fold]:
    try:
        yield from source.splitter.make_folds(source.data, seed)
    except MataiError:
        raise
    except Exception as error:
        message = f"The splitter {source.splitter.name} failed on {source.name}."
        raise MataiError(f"{message} {format_error(error)}") from error


def make_folds(experiment: Experiment) -> dict[str, list[Fold]]:
    """Return the folds of `experiment` by dataset name.

    Errors in the data or the splitter are raised here, before anything is written.
    """
    partial_folds = _check_planned_work(experiment)
    return {name: [*folds, *remaining] for name, (folds, remaining) in partial_folds.items()}


def make_plan(
    experiment: Experiment,
    folds: dict[str, list[Fold]],
    compatibility: dict[tuple[str, str], Compatibility],
    registry: Registry,
    store: Store,
    reused_stores: Sequence[Store],
) -> Plan:
    """Return the plan for `experiment`, and record its targets and `folds` in `store`.

    `compatibility` is the result of `check_compatibility`, and `registry` locates each component's
    code. Matching fits are first copied from `reused_stores`.
    """
    hasher = CodeHasher(registry)
    learner_hashes = {
        label: hasher.hash_component(learner) for label, learner in experiment.learners.items()
    }
    worker_package_hashes = dict(hasher.package_hashes)
    tasks = [
        _register_task(source, folds[source.name], experiment.seed, store)
        for source in experiment.sources
    ]
    cells: list[Cell] = []
    pending: dict[str, tuple[Cell, Array]] = {}
    stored_count = 0
    for source, task in zip(experiment.sources, tasks, strict=True):
        same_ids = {fold_id: fold_id for fold_id in task.fold_ids}
        for label in experiment.learners:
            unsupported_reason, adapter_names = compatibility[source.name, label]
            for fraction in (1.0, *experiment.fractions):
                key = compute_fingerprint(task.fingerprint, learner_hashes[label], fraction)
                cells.append(
                    Cell(source.name, label, fraction, key, unsupported_reason, adapter_names)
                )
                if unsupported_reason is None:
                    for reused_store in reused_stores:
                        store.copy_fits(reused_store, key, same_ids)
                    errors = store.read_errors(key)
                    succeeded = {fold_id for fold_id, error in errors.items() if error is None}
                    mask = np.array([fold_id not in succeeded for fold_id in task.fold_ids])
                    stored_count += int((~mask).sum())
                    pending.setdefault(compute_fingerprint(key, task.fold_ids), (cells[-1], mask))
    metrics = [
        Metric.from_evaluator(label, evaluator, hasher.hash_component(evaluator))
        for label, evaluator in experiment.evaluators.items()
    ]
    versions = {"matai": matai.__version__, "python": platform.python_version()}
    versions |= {
        f"{name} source" if name.startswith("matai") else name: package_hash
        for name, package_hash in sorted(hasher.package_hashes.items())
    }
    learners = experiment.learners
    manifest = Manifest(
        name=experiment.name,
        raw_spec=experiment.raw_spec,
        seed=experiment.seed,
        learners={label: learner.spec for label, learner in learners.items()},
        baseline=experiment.baseline,
        metrics=metrics,
        tasks=tasks,
        cells=cells,
        versions=versions,
        variants=experiment.variants,
        readable_learners=[label for label, learner in learners.items() if learner.is_readable()],
        code_hashes={
            label: hasher.hash_component(learner, include_libraries=False)
            for label, learner in learners.items()
        },
    )
    datasets = {source.name: source.data for source in experiment.sources}
    times_each_fit = any(evaluator.uses_fit_time for evaluator in experiment.evaluators.values())
    context = RunContext(
        datasets,
        learners,
        registry.plugin_files,
        worker_package_hashes,
        experiment.timeout,
        times_each_fit,
    )
    # The largest datasets go first, so that no core is left idle at the end.
    ordered = sorted(pending.values(), key=lambda item: -len(datasets[item[0].dataset]))
    return Plan(manifest, context, folds, ordered, stored_count)


def _register_task(source: DataSource, folds: list[Fold], seed: int, store: Store) -> Task:
    data = source.data
    training_data = prepare_training_data(source.get_training_rows(), text=True)
    store.add_targets(data.fingerprint, data.y, data.weights)
    missing_count = sum(
        np.isnan(data.column(feature.name)).sum()
        for feature in training_data.find_features_with_missing()
    )
    row_hashes = [*map(_hash_fold_rows, folds)]
    # Each key is the JSON of the data's hash, the seed, the repeat, the number and the rows' hash.
    keys = (
        f'["{data.fingerprint}", {seed}, {fold.repeat}, {fold.number}, "{row_hash}"]'
        for fold, row_hash in zip(folds, row_hashes, strict=True)
    )
    fold_ids = [compute_fold_id(compute_fingerprint(key.encode())) for key in keys]
    new_folds = {
        fold_id: fold
        for fold_id, fold in zip(fold_ids, folds, strict=True)
        if not store.has_fold(fold_id)
    }
    baselines = compute_fold_baselines(data, list(new_folds.values()))
    store.add_folds(
        zip(new_folds, (fold.test for fold in new_folds.values()), baselines, strict=True)
    )
    test_row_count = sum(len(fold.test) for fold in folds)
    training_row_count = sum(
        len(data) - len(fold.test) if fold.train is None else len(fold.train) for fold in folds
    )
    requested_fold_count = getattr(source.splitter, "folds", None)
    if isinstance(requested_fold_count, int) and folds[-1].number < requested_fold_count:
        log_warning(
            f"{source.name} is too small for {requested_fold_count} folds, "
            f"and gets {folds[-1].number}."
        )
    single_split_reason = "a single split gives no variance to test" if len(folds) < 2 else None
    return Task(
        name=source.name,
        path=source.path,
        fingerprint=data.fingerprint,
        row_count=len(data),
        feature_count=len(training_data.features),
        target=data.target.name,
        classes=list(data.classes),
        positive_index=data.positive,
        splitter=source.splitter.spec,
        untestable_reason=source.splitter.untestable or single_split_reason,
        test_train_ratio=test_row_count / training_row_count,
        fold_ids=fold_ids,
        repeat_numbers=[fold.repeat for fold in folds],
        fold_numbers=[fold.number for fold in folds],
        duplicate_repeats=_find_duplicate_repeats(folds, row_hashes),
        group=data.group.name if data.group else None,
        is_weighted=bool(np.ptp(data.weights)),
        audit_warnings=source.list_audit_warnings(),
        costs=data.costs.tolist() if data._costs else None,
        nominal_count=int(training_data.schema.nominal_mask.sum()),
        missing_fraction=float(missing_count / max(len(data) * len(training_data.features), 1)),
        row_metadata_key=store.add_row_metadata(*source.build_row_metadata()),
    )


def _find_duplicate_repeats(folds: list[Fold], row_hashes: list[str]) -> list[int]:
    """Return the repeats whose set of folds, by `row_hashes`, equals that of an earlier repeat."""
    hashes_by_repeat = defaultdict(set)
    for fold, row_hash in zip(folds, row_hashes, strict=True):
        hashes_by_repeat[fold.repeat].add(row_hash)
    first_repeats: dict[frozenset[str], int] = {}
    return [
        repeat
        for repeat, hashes in hashes_by_repeat.items()
        if first_repeats.setdefault(frozenset(hashes), repeat) != repeat
    ]


def _hash_fold_rows(fold: Fold) -> str:
    return compute_fingerprint(fold.test.data, b"" if fold.train is None else fold.train.data)
