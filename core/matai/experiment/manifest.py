"""The stored description of a run. A report needs only this and the predictions."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from matai.base.seeds import compute_fingerprint
from matai.base.stored_names import get_stored_names
from matai.components.evaluator import Evaluator

# The `use` value in the spec of a learner whose means come from a published table.
PUBLISHED_LEARNER = "published"

# The label that the variants of an `each` share, and one variant's parameter values.
VariantInfo = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Metric:
    """The stored description of an evaluator."""

    stored_field_names: ClassVar = {"code_hash": "stamp"}

    label: str
    spec: dict[str, Any]
    code_hash: str
    task: str
    higher_is_better: bool
    is_rate: bool
    uses_positive_class: bool
    uses_fit_time: bool = False

    @staticmethod
    def from_evaluator(label: str, evaluator: Evaluator, code_hash: str) -> Metric:
        """Return the description of `evaluator`, with its `label` and `code_hash`."""
        return Metric(
            label=label,
            spec=evaluator.spec,
            code_hash=code_hash,
            task=evaluator.task,
            higher_is_better=evaluator.higher_is_better,
            is_rate=evaluator.is_rate,
            uses_positive_class=evaluator.uses_positive_class,
            uses_fit_time=evaluator.uses_fit_time,
        )

    def supports_task(self, task: str) -> bool:
        """Return whether the metric applies to `task`: classification or regression."""
        return self.task in ("any", task)


@dataclass(frozen=True)
class Task:
    """A dataset and its folds."""

    stored_field_names: ClassVar = {
        "row_count": "rows",
        "feature_count": "features",
        "positive_index": "positive",
        "untestable_reason": "untestable",
        "test_train_ratio": "test_to_train",
        "repeat_numbers": "repeats",
        "fold_numbers": "numbers",
        "is_weighted": "weighted",
        "audit_warnings": "audit",
        "nominal_count": "nominal",
        "missing_fraction": "missing",
        "row_metadata_key": "row_facts",
    }

    name: str
    path: str
    fingerprint: str
    row_count: int
    feature_count: int
    target: str
    classes: list[str]
    positive_index: int | None
    splitter: dict[str, Any]
    untestable_reason: str | None
    test_train_ratio: float
    # Each fold's ID in the store, its repeat and its number.
    fold_ids: list[int]
    repeat_numbers: list[int]
    fold_numbers: list[int]
    # Repeats with the same folds as an earlier repeat. Significance tests exclude them.
    duplicate_repeats: list[int]
    group: str | None = None
    is_weighted: bool = False
    # Possible defects of the data, such as target leakage, that need the user's judgement.
    audit_warnings: list[str] = field(default_factory=list)
    costs: list[list[float]] | None = None
    # The number of nominal features, and the fraction of feature values that are missing.
    nominal_count: int | None = None
    missing_fraction: float = 0.0
    # The key of the record that holds the row numbers and the `keep` columns.
    row_metadata_key: str = ""
    # Increment this whenever `Dataset.fingerprint` changes: only equal versions can be compared.
    fingerprint_version: int = 2

    @cached_property
    def folds_hash(self) -> str:
        return compute_fingerprint(self.fold_ids, self.positive_index)

    @property
    def task_type(self) -> str:
        return "classification" if self.classes else "regression"


@dataclass(frozen=True)
class Cell:
    """A learner on a dataset. `key` covers the data, the parameters and the code."""

    stored_field_names: ClassVar = {"unsupported_reason": "objection", "adapter_names": "adapters"}

    dataset: str
    learner: str
    fraction: float
    key: str
    unsupported_reason: str | None
    # The filters that were inserted to adapt the data to the learner's capabilities.
    adapter_names: str = ""


@dataclass(frozen=True)
class Manifest:
    """A run's learners, metrics, tasks and cells, and the versions of its code."""

    stored_field_names: ClassVar = {
        "raw_spec": "written",
        "tasks": "problems",
        "variants": "varied",
        "readable_learners": "readable",
        "code_hashes": "code",
    }

    name: str
    raw_spec: dict[str, Any]
    seed: int
    learners: dict[str, dict[str, Any]]
    baseline: str
    metrics: list[Metric]
    tasks: list[Task]
    cells: list[Cell]
    versions: dict[str, str]
    # By label, for the learners that were expanded from an `each`.
    variants: dict[str, VariantInfo] = field(default_factory=dict)
    readable_learners: list[str] = field(default_factory=list)
    # By label: a hash of its parameters and code, without the versions of libraries.
    code_hashes: dict[str, str] = field(default_factory=dict)

    def to_json(self) -> str:
        """Return the manifest as JSON, with each field under its stored name."""
        return json.dumps(self, default=_encode_value)

    @staticmethod
    def from_json(text: str | bytes) -> Manifest:
        """Return the manifest that `to_json` encoded as `text`."""
        values = json.loads(text)
        for name, item_class in (("metrics", Metric), ("problems", Task), ("cells", Cell)):
            values[name] = [_build_dataclass(item_class, item) for item in values[name]]
        manifest: Manifest = _build_dataclass(Manifest, values)
        return manifest


def _build_dataclass(data_class: type, values: dict[str, Any]) -> Any:
    """Unknown keys are ignored, so that a later matai can add some in the same format version."""
    names = get_stored_names(data_class).items()
    return data_class(
        **{name: values[stored_name] for name, stored_name in names if stored_name in values}
    )


def _encode_value(value: object) -> object:
    """Return a manifest class's fields under their stored names, or any other value as text."""
    if not isinstance(value, Manifest | Metric | Task | Cell):
        return str(value)
    return {
        stored_name: getattr(value, name)
        for name, stored_name in get_stored_names(type(value)).items()
    }


def compute_fold_id(fold_hash: str) -> int:
    """Return the first 60 bits of `fold_hash`, so that a fold has the same ID in every store."""
    return int(fold_hash[:15], 16)


def compute_score_key(cell_key: str, task: Task, metric_hash: str) -> str:
    """Return the cache key for the scores of `cell_key` on `task` by the code `metric_hash`."""
    return compute_fingerprint((cell_key, task.folds_hash, metric_hash))
