"""Random combinations of a learner, filters, a wrapper, a splitter and a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

import numpy as np

from matai import hooks
from matai.base.errors import SpecError
from matai.components.component import Component, Spec, get_field_default
from matai.components.estimator import Estimator
from matai.components.filter import Filter
from matai.components.learner import Learner
from matai.components.splitter import Splitter
from matai.data.dataset import Dataset
from matai.experiment.shorthand import format_spec
from matai.registry import get_default_registry
from matai.registry.parameters import find_component_type, get_union_members, resolve_type_hints
from matai.testing.tables import TableConfig

# Upper bounds, by conventional parameter name, that keep the sampled components fast.
MAX_VALUES = {
    "bags": 3,
    "folds": 3,
    "iterations": 6,
    "max_iterations": 6,
    "members": 3,
    "repeats": 1,
    "trees": 4,
}
# The probability of accepting a component without a compatibility check, to test rejections.
INCOMPATIBLE_PROBABILITY = 0.05


@dataclass(frozen=True)
class Combination:
    """`learner` is a spec that includes its filters and its wrapper."""

    learner: Spec
    splitter: Spec
    table: TableConfig

    def describe(self) -> str:
        splitter = format_spec(self.splitter)
        return f"{format_spec(self.learner)}, split by {splitter}, on {self.table.describe()}"


def sample_combination(seed: int, component: Component | None = None) -> Combination:
    """Return the combination for `seed`, made of bundled components and `component` if given."""
    generator = np.random.default_rng(seed)
    table = TableConfig.sample(generator, _list_class_counts(component))
    sampler = _SpecSampler(generator, table.build())
    component_spec = component.to_config() if component else {}
    learner = component_spec if isinstance(component, Learner) else sampler.sample_learner()
    learner = sampler.add_filters(learner)
    if generator.random() < 0.6:
        learner = sampler.add_filters(sampler.sample_wrapper(learner))
    if isinstance(component, Filter):
        learner = learner | {"filters": [component_spec, *learner.get("filters", [])]}
    splitter = component_spec if isinstance(component, Splitter) else sampler.sample_splitter(table)
    return Combination(learner, splitter, table)


def find_learner_parameters(component_class: type[Component]) -> dict[str, bool]:
    """Return, for each parameter that holds learners, whether it holds a list of them."""
    hints = resolve_type_hints(component_class)
    component_types = {
        name: find_component_type(hints[name]) for name in component_class.get_parameter_fields()
    }
    is_list_by_name = {}
    for name, match in component_types.items():
        if match is not None:
            component_type, is_list = match
            if issubclass(component_type, Learner):
                is_list_by_name[name] = is_list
    return is_list_by_name


def _list_class_counts(component: Component | None) -> tuple[int, ...]:
    if not isinstance(component, Estimator):
        return 0, 2, 2, 2, 3, 5
    capabilities = component.overall_capabilities()
    counts = [0] if capabilities.regression else []
    if capabilities.classification:
        counts += [2, 2, 3] if capabilities.multiclass else [2]
    return tuple(counts)


def _list_bundled_classes[Kind: Component](kind: type[Kind]) -> list[type[Kind]]:
    entries = get_default_registry().entries[kind.kind]
    prefix = f"{hooks.PROJECT_NAME}:"
    bundled = (entry.cls for _, entry in sorted(entries.items()) if entry.source.startswith(prefix))
    return [cls for cls in bundled if issubclass(cls, kind)]


class _SpecSampler:
    """Samples component specs, nearly all of which are compatible with `data`."""

    def __init__(self, generator: np.random.Generator, data: Dataset) -> None:
        self._generator = generator
        self._data = data

    def sample_learner(self) -> Spec:
        classes = _list_bundled_classes(Learner)
        return self._sample_compatible(
            Learner, [cls for cls in classes if not find_learner_parameters(cls)]
        )

    def sample_wrapper(self, base: Spec) -> Spec:
        classes = [cls for cls in _list_bundled_classes(Learner) if find_learner_parameters(cls)]
        return self._sample_compatible(Learner, classes, base)

    def add_filters(self, learner: Spec) -> Spec:
        classes = _list_bundled_classes(Filter)
        # Inner folds refit a filter that has inner folds of its own, which is slow.
        if len(self._data.features) > 3:
            classes = [cls for cls in classes if not find_learner_parameters(cls)]
        filter_count = self._generator.choice([0, 0, 1, 1, 2, 3])
        filters = [self._sample_compatible(Filter, classes) for _ in range(filter_count)]
        if self._data.schema.has_text and self._generator.random() < 0.5:
            text_filters = [cls for cls in classes if cls.capabilities.text]
            filters.insert(0, self._sample_settings(self._choose(text_filters)))
        filters += learner.get("filters", [])
        return learner | {"filters": filters} if filters else learner

    def sample_splitter(self, table: TableConfig) -> Spec:
        """Only a small table gets a splitter whose number of folds has no bound."""
        classes = [
            cls
            for cls in _list_bundled_classes(Splitter)
            if table.row_count < 20 or cls.get_parameter_fields() or cls.default_for
        ]
        return self._sample_settings(self._choose(classes))

    def _choose[Item](self, items: Sequence[Item]) -> Item:
        return items[int(self._generator.integers(len(items)))]

    def _sample_compatible(
        self, kind: type[Estimator], classes: Sequence[type[Component]], base: Spec | None = None
    ) -> Spec:
        for _ in range(20):
            spec = self._sample_settings(self._choose(classes), base)
            skips_check = self._generator.random() < INCOMPATIBLE_PROBABILITY
            if skips_check or self._is_compatible(kind, spec):
                break
        return spec

    def _is_compatible(self, kind: type[Estimator], spec: Spec) -> bool:
        try:
            estimator = get_default_registry().build(kind, spec)
            return estimator.find_unsupported_reason(self._data) is None
        except SpecError:
            return False

    def _sample_settings(self, component_class: type[Component], base: Spec | None = None) -> Spec:
        """Return a spec with some enumerated parameters at random, and `base` as its learner."""
        spec: Spec = {"use": component_class.name, **component_class.example}
        hints = resolve_type_hints(component_class)
        for name, field in component_class.get_parameter_fields().items():
            default = get_field_default(field)
            if type(default) is int and name in MAX_VALUES:
                spec[name] = min(default, MAX_VALUES[name])
            # A default mapping, such as a grid, names parameters of the default base.
            if base and isinstance(default, dict) and not find_component_type(hints[name]):
                spec[name] = {}
            choices = _list_choices(hints[name])
            if choices and name not in component_class.example and self._generator.random() < 0.4:
                spec[name] = self._choose(choices)
        if base:
            name, is_list = next(iter(find_learner_parameters(component_class).items()))
            spec[name] = [base, self.sample_learner()] if is_list else base
        return spec


def _list_choices(hint: Any) -> list[Any]:
    if hint is bool:
        return [False, True]
    literals = (choice for choice in get_union_members(hint) if get_origin(choice) is Literal)
    return [value for literal in literals for value in get_args(literal)]
