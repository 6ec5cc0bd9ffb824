"""The components that are available, by kind and name."""

import inspect
import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast

from matai.base.errors import MataiError, SpecError, quote_text, suggest_name, suggest_nearest
from matai.components.component import REQUIRED, Component, get_field_default, normalize_spec
from matai.components.criterion import Criterion
from matai.components.estimator import ADAPTER_KINDS, Estimator
from matai.components.evaluator import Evaluator
from matai.components.filter import Filter
from matai.components.learner import Learner
from matai.components.splitter import Splitter
from matai.registry.aliases import find_alias_hint
from matai.registry.limits import check_component_limits
from matai.registry.parameters import find_component_type, resolve_type_hints, validate_parameter

KINDS: dict[str, type[Component]] = {
    base.kind: base for base in (Learner, Filter, Splitter, Evaluator, Criterion)
}
RESERVED_PARAMETER_NAMES = {
    "use",
    "label",
    "name",
    "kind",
    "spec",
    "summary",
    "parts",
    "parameters",
    "example",
    "blueprint",
}
MAX_NESTING_DEPTH = 20
SESSION_SOURCE = "this session"

_nesting_depth = ContextVar("nesting", default=0)


@dataclass(frozen=True)
class RegistryEntry:
    """A component class, and the entry point, file or session that registered it."""

    cls: type[Component]
    source: str

    @property
    def is_bundled(self) -> bool:
        """Whether the component comes from a plugin of the matai distribution."""
        return self.source.startswith("matai:")


@dataclass
class Registry:
    """The available components. `entries` is indexed by kind, and then by name."""

    entries: dict[str, dict[str, RegistryEntry]] = field(
        default_factory=lambda: {kind: {} for kind in KINDS}
    )
    load_errors: list[str] = field(default_factory=list)
    # The text of each single-file plugin, by path, for workers to run too.
    plugin_files: dict[str, str] = field(default_factory=dict)
    allowed_packages: frozenset[str] = frozenset()

    def add(self, component_class: Any, source: str, kind: str | None = None) -> type[Component]:
        """Register `component_class`, or a function as a criterion, and return the class.

        `source` names its origin, and may replace only its own entries. `kind`, if set, is the
        required kind.
        """
        cls = (
            Criterion.from_function(component_class)
            if inspect.isfunction(component_class)
            else component_class
        )
        base_classes = KINDS[kind] if kind else tuple(KINDS.values())
        if not (isinstance(cls, type) and issubclass(cls, base_classes)):
            bases = " or ".join(KINDS[key].__name__ for key in ([kind] if kind else KINDS))
            raise MataiError(
                f"{quote_text(component_class)} is not a subclass of matai.{bases}. Give the class."
            )
        name = getattr(cls, "name", None)
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][\w.-]*", name)):
            raise MataiError(f'{cls.__name__} needs a name without spaces: name = "my_{cls.kind}".')
        reserved = (
            RESERVED_PARAMETER_NAMES | {"filters"}
            if issubclass(cls, Learner)
            else RESERVED_PARAMETER_NAMES
        )
        if reserved_in_use := reserved.intersection(cls.get_parameter_fields()):
            raise MataiError(
                f"{name} has a parameter called {quote_text(min(reserved_in_use))}, "
                "which matai uses itself. "
                "Rename it, or remove its annotation if it is not a parameter."
            )
        existing = self.entries[cls.kind].get(name)
        if existing and existing.source != source and existing.cls is not cls:
            raise MataiError(
                f"The {cls.kind} {quote_text(name)} duplicates one from {existing.source}, "
                "which is kept. Give it another name."
            )
        if not existing or existing.source == source:
            self.entries[cls.kind][name] = RegistryEntry(cls, source)
        return cls

    def find(self, kind: str | None, name: object) -> RegistryEntry:
        """Return the entry for `name`, of `kind` or of any kind, or raise a SpecError."""
        candidates: dict[str, RegistryEntry] = {}
        for searched_kind in reversed([kind] if kind else KINDS):
            candidates |= self.entries[searched_kind]
        if isinstance(name, str) and name in candidates:
            return candidates[name]
        classes = {entry_name: entry.cls for entry_name, entry in candidates.items()}
        if alias_hint := find_alias_hint(str(name), classes):
            raise SpecError(f"There is no {kind or 'component'} {quote_text(name)}. {alias_hint}")
        nearest = suggest_nearest(name, candidates)
        hint = nearest or "`matai list` shows those installed."
        if str(name).endswith(".py"):
            hint = "Give the component's name, and its file with --plugin."
        elif "=" in str(name):
            hint = "Inside another component, write it as a mapping: {use: cart, prune: none}."
        elif not nearest and kind == "learner":
            hint += " For Weka's names, see docs/weka.md."
        if self.load_errors:
            hint += " Some plugins failed to load: see `matai list`."
        raise SpecError(f"There is no {kind or 'component'} {quote_text(name)}. {hint}")

    def get_default[Built: Component](self, kind: type[Built], purpose: str) -> type[Built]:
        """Return the first class of `kind` that lists `purpose` in its `default_for`."""
        for entry in self.entries[kind.kind].values():
            if purpose in entry.cls.default_for:
                return cast("type[Built]", entry.cls)
        raise SpecError(
            f"No {kind.kind} for {purpose} is installed. Name one, or see `matai list`."
        )

    def build[Built: Component](self, kind: type[Built], spec: object) -> Built:
        """Return a component of `kind` from `spec`, with its parameters validated.

        `spec` is a name, a mapping with `use`, a class or an instance.
        """
        if isinstance(spec, kind):
            check_component_limits(spec)
            return spec
        if _nesting_depth.get() >= MAX_NESTING_DEPTH:
            raise SpecError(f"Components may be nested only {MAX_NESTING_DEPTH} deep.")
        cls, settings = self._parse_spec(kind, spec)
        token = _nesting_depth.set(_nesting_depth.get() + 1)
        try:
            implicit_fields = self._build_implicit_fields(cls, settings)
            component = cls(**self._resolve_parameters(cls, settings), **implicit_fields).completed(
                self
            )
            check_component_limits(component)
            return cast("Built", component)
        finally:
            _nesting_depth.reset(token)

    def _build_implicit_fields(
        self, cls: type[Component], settings: dict[Any, Any]
    ) -> dict[str, Any]:
        """Return the adapters and a learner's `filters`, which are removed from `settings`."""
        if not issubclass(cls, Estimator):
            return {}
        filter_classes = [entry.cls for entry in self.entries[Filter.kind].values()]
        adapters = []
        for purpose in ADAPTER_KINDS:
            matches = [
                candidate for candidate in filter_classes if purpose in candidate.default_for
            ]
            if matches and matches[0] is not cls:
                adapters.append(matches[0]())
        implicit_fields = {"_adapters": tuple(adapters)}
        filter_specs = settings.pop("filters", None) if issubclass(cls, Learner) else None
        if filter_specs:
            if not isinstance(filter_specs, list | tuple):
                filter_specs = [filter_specs]
            try:
                implicit_fields["_filters"] = self._build_nested(Filter, True, filter_specs)
            except SpecError as error:
                raise SpecError(error.message, ("filters", *error.keys)) from None
        return implicit_fields

    def _parse_spec(
        self, kind: type[Component], spec: object
    ) -> tuple[type[Component], dict[Any, Any]]:
        if not isinstance(spec, Mapping):
            if isinstance(spec, type) and issubclass(spec, kind):
                return spec, {}
            if not isinstance(spec, str):
                raise SpecError(f"Write a {kind.kind} as its name, or as {{use: name, ...}}.")
            return self.find(kind.kind, spec).cls, {}
        settings = dict(spec)
        if "use" not in settings:
            raise SpecError(f"Say which {kind.kind} this is with `use`, as {{use: name, ...}}.")
        try:
            return self._parse_spec(kind, settings.pop("use"))[0], settings
        except SpecError as error:
            raise SpecError(error.message, ("use",)) from None

    def _resolve_parameters(self, cls: type[Component], settings: dict[Any, Any]) -> dict[str, Any]:
        parameters = cls.get_parameter_fields()
        hints = resolve_type_hints(cls)
        for name in settings:
            if name not in parameters:
                valid_names = (
                    [*parameters, "filters"] if issubclass(cls, Learner) else [*parameters]
                )
                suggestion = suggest_name(name, valid_names)
                message = f"{cls.name} has no parameter {quote_text(name)}. {suggestion}"
                raise SpecError(message, (name,))
        values = {}
        for name, parameter in parameters.items():
            value = settings.get(name, get_field_default(parameter))
            if value is REQUIRED:
                help_text = parameter.metadata.get("help", "")
                raise SpecError(f"{cls.name} needs the parameter {quote_text(name)}. {help_text}")
            try:
                if component_type := find_component_type(hints[name]):
                    default = get_field_default(parameter)
                    if isinstance(value, Mapping) and isinstance(default, str | Mapping):
                        value = value if "use" in value else normalize_spec(default) | dict(value)
                    if component_type == (Splitter, False):
                        value = self._inherit_repeats(value, default)
                    is_unset = default is None and value is None
                    value = None if is_unset else self._build_nested(*component_type, value)
                elif name in settings:
                    value = validate_parameter(
                        f"{cls.name}'s {name}", parameter, hints[name], value
                    )
            except SpecError as error:
                raise SpecError(error.message, (name, *error.keys)) from None
            values[name] = value
        return values

    def _inherit_repeats(self, spec: Any, default: Any) -> Any:
        """Return the splitter `spec`, with the `repeats` of `default` if `spec` omits it."""
        has_default_repeats = isinstance(default, Mapping) and "repeats" in default
        if not has_default_repeats or spec is None or isinstance(spec, Splitter):
            return spec
        splitter_class, settings = self._parse_spec(Splitter, spec)
        if "repeats" not in splitter_class.get_parameter_fields():
            return spec
        return {"use": splitter_class, "repeats": default["repeats"]} | settings

    def _build_nested(self, kind: type[Component], is_list: bool, value: object) -> Any:
        if not is_list:
            return self.build(kind, value)
        if not isinstance(value, list | tuple) or not value:
            raise SpecError(f"Give a list of one or more {kind.kind}s.")
        components = []
        for index, item in enumerate(value):
            try:
                components.append(self.build(kind, item))
            except SpecError as error:
                raise SpecError(error.message, (index, *error.keys)) from None
        return tuple(components)
