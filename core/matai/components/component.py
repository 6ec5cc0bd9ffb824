"""Components, and the one declaration of each of their parameters."""

import dataclasses
import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, Protocol, Self, dataclass_transform

from matai.base.errors import MataiError, SpecError, quote_text, suggest_name

REQUIRED: Any = dataclasses.MISSING

Spec = dict[str, Any]


def param(
    default: Any,
    help: str,  # noqa: A002
    *,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    lt: float | None = None,
) -> Any:
    """Return the declaration of a parameter, for a class attribute of a component.

    `default` may be `matai.REQUIRED`. `help` is one line for `matai describe`. `ge`, `gt`, `le` and
    `lt` are bounds on a number.
    """
    bounds = {"ge": ge, "gt": gt, "le": le, "lt": lt}
    metadata = {
        "help": help,
        "bounds": {key: bound for key, bound in bounds.items() if bound is not None},
    }
    if isinstance(default, dict | list):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def derived_field(default: Any) -> Any:
    """Return the declaration of a field that `completed` sets, and that starts as `default`."""
    return dataclasses.field(default=default, repr=False, metadata={"derived": True})


class Builder(Protocol):
    """The argument of `completed`, with which a component builds other components."""

    allowed_packages: frozenset[str]

    def build[Built: Component](self, kind: type[Built], spec: object) -> Built:
        """Return the component of class `kind` that `spec`, a name or a mapping, describes."""
        ...


@dataclass_transform(frozen_default=True, kw_only_default=True)
class FrozenDataclass:
    """Makes each subclass a frozen dataclass of its annotated fields."""

    def __init_subclass__(cls) -> None:
        _reject_unannotated_overrides(cls)
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)


def _reject_unannotated_overrides(subclass: type) -> None:
    """Raise MataiError for `field = value` on an inherited field, which a dataclass ignores."""
    if not dataclasses.is_dataclass(subclass):
        return
    annotations = get_annotations(subclass, format=Format.FORWARDREF)
    for field in dataclasses.fields(subclass):
        if field.name in vars(subclass) and field.name not in annotations:
            raise MataiError(
                f"{subclass.__name__} assigns '{field.name}' without a type annotation, so the "
                f"inherited default would stay. Write `{field.name}: TYPE = ...`."
            )


class Component(FrozenDataclass):
    """The base class of every kind of plugin: a name, and declared parameters."""

    name: ClassVar[str]
    kind: ClassVar[str]
    plural_kind: ClassVar[str]
    # What it is used for when the user names none: "experiments", "training" or "test files" for a
    # splitter, and a task for an evaluator. The first that is registered wins.
    default_for: ClassVar[tuple[str, ...]] = ()
    # Other tools' names for this same method, with any settings that make it so. A user who
    # types one is told `name`.
    known_as: ClassVar[tuple[str, ...]] = ()
    # Settings for `matai check` to use, which any required parameters need.
    example: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def get_parameter_fields(cls) -> dict[str, dataclasses.Field[Any]]:
        """Return the dataclass field of each parameter, by name."""
        fields = dataclasses.fields(cls)
        return {field.name: field for field in fields if "derived" not in field.metadata}

    @classmethod
    def get_summary(cls) -> str:
        """Return the first line of the class's docstring."""
        return cls.get_documentation().partition("\n")[0]

    @classmethod
    def get_documentation(cls) -> str:
        text = inspect.cleandoc(cls.__doc__ or "")
        return "" if text.startswith(f"{cls.__name__}(") else text

    def completed(self, builder: Builder) -> Self:
        """Return the component with its derived fields set, using `builder` for inner components.

        Override this to validate parameters against each other, raising `SpecError`.
        """
        return self

    def get_default_label(self) -> str:
        """Return its label in tables where several components have its name."""
        return self.name

    def list_lazy_dependencies(self) -> tuple[str, ...]:
        """Return the packages that it imports inside methods, whose versions affect its results."""
        return ()

    def _get_parameter_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.get_parameter_fields()}

    @cached_property
    def spec(self) -> Spec:
        """Return every parameter as JSON values, from which the registry rebuilds it."""
        return {"use": self.name, **to_builtin_types(self._get_parameter_values())}

    def to_config(self) -> Spec:
        """Return `spec` with classes in place of names, so that unregistered ones rebuild too."""
        return {
            "use": type(self),
            **to_builtin_types(self._get_parameter_values(), Component.to_config),
        }

    def iter_components(self) -> Iterator[Component]:
        """Yield this component and all those nested in it."""
        yield self
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            for item in value if isinstance(value, tuple | list) else [value]:
                if isinstance(item, Component):
                    yield from item.iter_components()

    def __repr__(self) -> str:
        settings = (f"{name}={value!r}" for name, value in self._get_parameter_values().items())
        return f"{self.name}({', '.join(settings)})"


def get_field_default(field: dataclasses.Field[Any]) -> Any:
    return (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )


def to_builtin_types(
    value: Any, convert_component: Callable[[Component], Spec] = attrgetter("spec")
) -> Any:
    """Return `value` as dicts, lists and scalars, with `convert_component` for each component."""
    if isinstance(value, Component):
        return convert_component(value)
    if isinstance(value, Mapping):
        return {key: to_builtin_types(item, convert_component) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_builtin_types(item, convert_component) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def normalize_spec(spec: object) -> Spec:
    """Return a copy of `spec` as a mapping with the key `use`."""
    return dict(spec) if isinstance(spec, Mapping) else {"use": spec}


def with_parameter(spec: object, path: str, value: object) -> Any:
    """Return `spec` with the parameter at `path`, such as `filters.select.keep`, set to `value`."""
    name, _, rest = path.partition(".")
    if isinstance(spec, list):
        uses = (normalize_spec(item).get("use") for item in spec)
        names = [str(getattr(use, "name", use)) for use in uses]
        indices = {str(index): index for index in range(len(spec))}
        indices |= {item_name: names.index(item_name) for item_name in names}
        if name not in indices:
            raise SpecError(f"The list has no {quote_text(name)}. {suggest_name(name, names)}")
        items = list(spec)
        items[indices[name]] = with_parameter(spec[indices[name]], rest, value) if rest else value
        return items
    settings = {} if spec is None else normalize_spec(spec)
    return settings | {name: with_parameter(settings.get(name), rest, value) if rest else value}
