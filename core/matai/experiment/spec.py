"""A validated experiment, with its components built and its data loaded."""

import glob
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from matai.base.arrays import Array
from matai.base.errors import (
    DataError,
    MataiError,
    SpecError,
    quote_text,
    suggest_name,
    suggest_nearest,
)
from matai.base.files import FilePath
from matai.columns.categories import encode_categories
from matai.components.component import Component, normalize_spec, to_builtin_types
from matai.components.evaluator import Evaluator
from matai.components.filter import Filter
from matai.components.learner import Learner
from matai.components.splitter import Splitter
from matai.data.audit import audit_dataset
from matai.data.dataset import Dataset
from matai.data.positive_class import find_minority_class
from matai.data.preparation import (
    drop_identifiers,
    drop_missing_targets,
    expand_counts,
    resolve_positive_class,
)
from matai.data.roles import TEST_FILE_INDICATOR, Roles
from matai.experiment.manifest import VariantInfo
from matai.experiment.settings import DatasetSettings, ExperimentSettings, validate_settings
from matai.experiment.shorthand import expand_variants, format_spec, parse_component
from matai.io.options import ReadOptions
from matai.io.reading import load, read_verbatim
from matai.io.test_file import is_test_copy_of_training, select_training_rows, with_test_rows
from matai.io.textfile import read_text
from matai.registry import Registry

RAREST_CLASS_KEYWORD = "rarer"
FIXED_COLUMNS = ("dataset", "learner", "repeat", "fold", "fraction")


@dataclass(frozen=True)
class DataSource:
    """A dataset, and how it is to be split."""

    name: str
    path: str
    data: Dataset
    splitter: Splitter
    # The data before `expand_counts`, whose repeated rows the audit would report as duplicates.
    unexpanded_data: Dataset
    # By `keep` column: its text in each row of the file, and then of any test file.
    kept_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def build_row_metadata(self) -> tuple[Array, dict[str, list[str]]]:
        """Return each row's number in its file, from 1, and its values in the `keep` columns."""
        data = self.unexpanded_data
        test_mask = data.test_file_mask
        repeat_counts = 1 if data.counts is None else data.counts.astype(np.intp)
        row_numbers = data._row_indices + 1
        if test_mask is not None:
            row_numbers[test_mask] -= np.count_nonzero(
                data._table[TEST_FILE_INDICATOR.name].values != 1
            )
        kept_columns = {}
        if self.kept_columns:
            row_indices = data._row_indices.repeat(repeat_counts).tolist()
            for name, values in self.kept_columns.items():
                kept_columns[name] = [values[index] for index in row_indices]
        return row_numbers.repeat(repeat_counts), kept_columns

    def list_audit_warnings(self) -> list[str]:
        """Return warnings about properties of the data that may bias the scores."""
        warnings = []
        if is_test_copy_of_training(self.unexpanded_data):
            warnings.append(
                "The test file only repeats training rows, so the scores are optimistically biased."
            )
        return warnings + audit_dataset(
            drop_identifiers(select_training_rows(self.unexpanded_data))
        )

    def get_training_rows(self) -> Dataset:
        """Return `data` without the rows of any test file."""
        return select_training_rows(self.data)


@dataclass(frozen=True)
class Experiment:
    name: str
    raw_spec: dict[str, Any]
    seed: int
    sources: list[DataSource]
    learners: dict[str, Learner]
    baseline: str
    evaluators: dict[str, Evaluator]
    fractions: list[float]
    timeout: float | None
    variants: dict[str, VariantInfo]

    @property
    def accepts_text(self) -> bool:
        return _has_text_learner(self.learners)


def _has_text_learner(learners: dict[str, Learner]) -> bool:
    return any(learner.overall_capabilities().text for learner in learners.values())


@contextmanager
def _prefix_error_keys(*keys: str | int) -> Iterator[None]:
    """Prepend `keys` to the key path of an error, so that its line can be found."""
    try:
        yield
    except SpecError as error:
        error.keys = (*keys, *error.keys)
        raise
    except DataError as error:
        if error.path is None:
            raise SpecError(error.message, keys) from None
        raise


def read_experiment(path: FilePath, registry: Registry) -> Experiment:
    """Return the experiment in the YAML file `path`, with components from `registry`."""
    from matai.experiment.yaml_text import parse_yaml

    file = Path(path)
    try:
        raw_spec, lines = parse_yaml(read_text(file))
    except MataiError as error:
        raise MataiError(error.message, path, error.line) from None
    try:
        return build_experiment(raw_spec, registry, file.parent, file.stem)
    except SpecError as error:
        prefixes = (error.keys[:depth] for depth in range(len(error.keys), -1, -1))
        error.path = path
        error.line = next((lines[prefix] for prefix in prefixes if prefix in lines), 1)
        raise


def build_experiment(
    raw_spec: Any, registry: Registry, base_directory: Path = Path(), name: str = "experiment"
) -> Experiment:
    """Return the experiment that the mapping `raw_spec` describes, built from `registry`.

    Paths are relative to `base_directory`. `name` is used if the spec has none.
    """
    settings = validate_settings(ExperimentSettings, raw_spec)
    with _prefix_error_keys("filters"):
        chains = _expand_filter_chains(settings.filters)
        for chain in chains:
            for index, spec in enumerate(chain.specs):
                with _prefix_error_keys(index):
                    registry.build(Filter, spec)
    with _prefix_error_keys("learners"):
        default_learners = [] if settings.learners else _list_default_learners(registry)
        learners, variants = _build_labelled_components(
            Learner, settings.learners or default_learners, registry, chains
        )
    baseline = settings.baseline or next(iter(learners))
    if baseline not in learners:
        message = (
            f"No learner is labelled {quote_text(baseline)}. {suggest_name(baseline, learners)}"
        )
        raise SpecError(message, ("baseline",))
    with _prefix_error_keys("splitter"):
        splitter = registry.build(
            Splitter,
            parse_component(settings.splitter or registry.get_default(Splitter, "experiments")),
        )
    with _prefix_error_keys("evaluators"):
        evaluators, _ = _build_labelled_components(Evaluator, settings.evaluators, registry)

    sources: dict[str, DataSource] = {}
    accepts_text = _has_text_learner(learners)
    for index, entry in enumerate(settings.datasets):
        with _prefix_error_keys("datasets", index):
            for source in _load_sources(
                entry, base_directory, splitter, settings.positive, accepts_text, registry
            ):
                if sources.setdefault(source.name, source) is not source:
                    raise SpecError(
                        f"Two datasets are named {quote_text(source.name)}. Remove one, or give "
                        "it a `name`."
                    )
    datasets = [source.data for source in sources.values()]
    if default_learners:
        learners = {
            label: learner
            for label, learner in learners.items()
            if not all(map(learner.find_unsupported_reason, datasets))
        }
        learner_names = dict.fromkeys(learner.name for learner in learners.values())
        raw_spec = {**raw_spec, "learners": list(learner_names)}
    positive = settings.positive
    if positive and all(_resolve_class(data, positive) is None for data in datasets):
        classes = [class_name for data in datasets for class_name in data.classes]
        message = f"No dataset has the class {quote_text(positive)}."
        raise SpecError(f"{message} {suggest_name(positive, classes)}", ("positive",))
    task_types = sorted({data.task for data in datasets})
    for task_type in task_types:
        if not any(evaluator.supports_task(task_type) for evaluator in evaluators.values()):
            default_name = registry.get_default(Evaluator, task_type).name
            if evaluators and len(task_types) == 1:
                message = f"No evaluator supports {task_type}. Add one, such as {default_name}."
                raise SpecError(message, ("evaluators",))
            evaluators |= _build_labelled_components(Evaluator, [default_name], registry)[0]
    return Experiment(
        name=settings.name or name,
        raw_spec=_convert_to_json_types(raw_spec),
        seed=settings.seed,
        sources=list(sources.values()),
        learners=learners,
        baseline=baseline,
        evaluators=evaluators,
        fractions=sorted(set(settings.learning_curve) - {1.0}),
        timeout=settings.timeout,
        variants={
            label: _convert_to_json_types(variant)
            for label, variant in variants.items()
            if label in learners
        },
    )


def _convert_to_json_types(value: object) -> Any:
    return json.loads(json.dumps(to_builtin_types(value), default=format_spec))


def _list_default_learners(registry: Registry) -> list[str]:
    classes = (entry.cls for entry in registry.entries[Learner.kind].values())
    names = [cls.name for cls in classes if "experiments" in cls.default_for]
    return list(dict.fromkeys([registry.get_default(Learner, "baseline").name, *names]))


class _FilterChain(NamedTuple):
    """One variant of an experiment's `filters`."""

    specs: list[Any]
    label_suffix: str
    varied_values: dict[str, Any]


def _expand_filter_chains(entries: list[Any]) -> list[_FilterChain]:
    """Return a filter chain for each variant that the `each` keys in `entries` produce.

    `each` may be in a filter's parameter, or replace the entire list.
    """
    is_list_varied = len(entries) == 1 and isinstance(entries[0], Mapping) and "each" in entries[0]
    filters = entries[0] if is_list_varied else [parse_component(entry) for entry in entries]
    chains = []
    for variant, label_suffix, varied_values in expand_variants({"filters": filters}):
        specs = variant["filters"]
        if not isinstance(specs, list):
            specs = [specs]
        chains.append(_FilterChain(specs, label_suffix, varied_values))
    return chains


def _prepend_filters(chain: list[Any], spec: Any) -> Any:
    """Return the learner `spec` with the filters in `chain` before its own."""
    settings = normalize_spec(spec.to_config() if isinstance(spec, Learner) else spec)
    learner_filters = settings.get("filters") or []
    if not isinstance(learner_filters, list | tuple):
        learner_filters = [learner_filters]
    return settings | {"filters": [*chain, *learner_filters]}


def _build_labelled_components[Built: Component](
    kind: type[Built],
    entries: list[Any],
    registry: Registry,
    chains: Sequence[_FilterChain] = (_FilterChain([], "", {}),),
) -> tuple[dict[str, Built], dict[str, VariantInfo]]:
    """Return the components by label, and the variant information of those from an `each`.

    A label is the first of three that is unique: the name, the default label, or the full spec.
    """
    candidates = []
    for index, entry in enumerate(entries):
        with _prefix_error_keys(index):
            expanded = expand_variants(parse_component(entry))
            for (spec, suffix, varied_values), chain in product(expanded, chains):
                explicit_label = None
                if isinstance(spec, Mapping):
                    spec = dict(spec)
                    explicit_label = spec.pop("label", None)
                component = registry.build(kind, spec)
                filters = getattr(component, "_filters", ())
                filter_suffix = "".join(f"+{step.get_default_label()}" for step in filters)
                if explicit_label is None:
                    names = component.name, component.get_default_label()
                    labels = [name + filter_suffix for name in names]
                    # Varied filters are already named in `filter_suffix`.
                    if next(iter(varied_values), None) != "filters":
                        labels = [f"{label} {suffix}".strip() for label in labels]
                    labels.append(format_spec(component.spec if spec is component else spec))
                else:
                    labels = [f"{explicit_label} {suffix}".strip()] * 3
                labels = [f"{label} {chain.label_suffix}".strip() for label in labels]
                group_name = str(explicit_label or component.name + filter_suffix)
                if chain.specs:
                    component = registry.build(kind, _prepend_filters(chain.specs, spec))
                values = varied_values | chain.varied_values
                candidates.append((index, labels, component, group_name, values))
    label_counts = Counter(label for _, labels, *_ in candidates for label in set(labels[:2]))
    components: dict[str, Built] = {}
    variants: dict[str, VariantInfo] = {}
    first_indices: dict[str, int] = {}
    for index, labels, component, group_name, values in candidates:
        label = next((label for label in labels[:2] if label_counts[label] == 1), labels[2])
        if label in components or not label or (kind is Evaluator and label in FIXED_COLUMNS):
            raise SpecError(
                f"The label {quote_text(label)} is taken. Give this {kind.kind} its own `label`.",
                (index,),
            )
        components[label] = component
        if values:
            if first_indices.setdefault(group_name, index) != index:
                group_name = f"{group_name} ({index + 1})"
            variants[label] = group_name, values
    return components, variants


def _load_sources(
    entry: Any,
    base_directory: Path,
    splitter: Splitter,
    positive: str | None,
    accepts_text: bool,
    registry: Registry,
) -> Iterator[DataSource]:
    if hasattr(entry, "columns"):
        raise SpecError("Make a dataset of the DataFrame with matai.Dataset.from_pandas.")
    if isinstance(entry, Dataset):
        yield _build_source(entry.name, "", entry, splitter, positive)
        return
    settings = validate_settings(
        DatasetSettings, {"path": entry} if isinstance(entry, str | PathLike) else entry
    )
    if settings.splitter or settings.test:
        with _prefix_error_keys("splitter"):
            test_file_splitter = (
                registry.get_default(Splitter, "test files").name if settings.test else None
            )
            if test_file_splitter and settings.splitter not in (None, test_file_splitter):
                raise SpecError("A dataset with a `test` file is not split. Remove one of the two.")
            splitter = registry.build(
                Splitter, parse_component(settings.splitter or test_file_splitter)
            )
    for path in _expand_glob(base_directory, settings.path, "path"):
        data = load(path, **settings.to_read_options())
        with _prefix_error_keys("keep"):
            kept_columns = {}
            for attribute in map(data.get_attribute, settings.keep):
                kept_columns[attribute.name] = [
                    "" if math.isnan(value) else attribute.format_value(value)
                    for value in data.column(attribute.name).tolist()
                ]
        if settings.test:
            test_path, *other_matches = _expand_glob(base_directory, settings.test, "test")
            if other_matches:
                raise SpecError("`test` matches several files. Name one.", ("test",))
            roles = Roles(target=settings.target, weight=settings.weight, count=settings.count)
            # The columns' types and missing codes come with the training file's attributes.
            read_options = ReadOptions(
                separator=settings.separator, encoding=settings.encoding, decimal=settings.decimal
            )
            with _prefix_error_keys("keep"):
                if kept_columns:
                    names = list(kept_columns)
                    test_columns = read_verbatim(test_path, data.schema, names, read_options)
                    for name, test_values in zip(names, test_columns.values(), strict=True):
                        kept_columns[name] += test_values
            data = with_test_rows(data, test_path, read_options, roles, accepts_text)
        if settings.positive and _resolve_class(data, settings.positive) is None:
            message = f"{data.name} has no class {quote_text(settings.positive)}."
            raise SpecError(
                f"{message} {suggest_name(settings.positive, data.classes)}", ("positive",)
            )
        source = _build_source(
            settings.name or data.name, str(path), data, splitter, settings.positive or positive
        )
        yield replace(source, kept_columns=kept_columns)


def _expand_glob(base_directory: Path, pattern: str, key: str) -> list[Path]:
    literal_path = base_directory / Path(pattern).expanduser()
    try:
        if literal_path.exists():
            return [literal_path]
        expanded = str(Path(pattern).expanduser())
        matches = glob.glob(expanded, root_dir=base_directory, recursive=True)  # noqa: PTH207
        sibling_names = (
            [path.name for path in literal_path.parent.iterdir()]
            if literal_path.parent.is_dir()
            else []
        )
    except (OSError, ValueError) as error:
        raise SpecError(f"Cannot look for {quote_text(pattern)}: {error}.", (key,)) from None
    if not matches:
        hint = suggest_nearest(literal_path.name, sibling_names) or "Check the path."
        if not literal_path.suffix:
            hint += ' Each learner needs its own -l, in quotes: -l "cart max_depth=3".'
        raise SpecError(f"No file matches {quote_text(literal_path, 200)}. {hint}", (key,))
    return [base_directory / match for match in sorted(matches)]


def _resolve_class(data: Dataset, text: str) -> str | None:
    code = encode_categories([text], data.target)[0]
    if np.isnan(code) and text == RAREST_CLASS_KEYWORD and data.classes:
        code = find_minority_class(select_training_rows(data).class_weights())
    return None if np.isnan(code) else data.classes[int(code)]


def _build_source(
    name: str, path: str, data: Dataset, splitter: Splitter, positive: str | None
) -> DataSource:
    unexpanded_data = splitter.prepare(drop_missing_targets(data))
    data = expand_counts(unexpanded_data)
    positive_class = _resolve_class(data, positive) if positive else None
    if positive_class is not None:
        data = data.with_positive(positive_class)
    return DataSource(name, path, resolve_positive_class(data), splitter, unexpanded_data)
