"""Selecting and running a component's conformance checks."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from matai.base.errors import MataiError, SpecError, format_error
from matai.base.text import escape_control_characters
from matai.base.user_warnings import suppress_warnings
from matai.components.component import Component, FrozenDataclass, normalize_spec
from matai.components.filter import Filter
from matai.components.learner import Learner
from matai.components.splitter import Splitter
from matai.experiment.shorthand import parse_component
from matai.registry import KINDS, get_default_registry
from matai.testing import filters, learners, others, properties
from matai.testing.samples import CheckCase


class Failure(NamedTuple):
    """`key` is equal for failures that have the same cause."""

    key: object
    message: str


@dataclass(frozen=True)
class Check:
    """One conformance check. Calling it raises `AssertionError`, with `hint`, if it fails."""

    title: str
    hint: str
    function: Callable[[], None]

    def __str__(self) -> str:
        return self.title

    def run(self) -> Failure | None:
        """Return the failure, or None if the component passes."""
        try:
            with suppress_warnings():
                self.function()
        except Exception as error:
            key, description = _describe_error(error)
            notes = getattr(error, "__notes__", [])
            return Failure(
                key, escape_control_characters(" ".join([description, self.hint, *notes]))
            )
        return None

    def get_failure_message(self) -> str | None:
        """Run the check, and return its failure message, or None if it passes."""
        failure = self.run()
        return failure.message if failure else None

    def __call__(self) -> None:
        message = self.get_failure_message()
        if message is not None:
            raise AssertionError(message)


def _describe_error(error: Exception) -> tuple[object, str]:
    """Return a key for the error's cause, and a message with its location in the plugin."""
    if isinstance(error, AssertionError):
        return str(error), str(error)
    frames = traceback.extract_tb(error.__traceback__)
    plugin_files = _list_plugin_files()
    frame = next(
        (frame for frame in reversed(frames) if frame.filename in plugin_files), frames[-1]
    )
    key = type(error), frame.filename, frame.lineno
    message = format_error(error).rstrip(".")
    if isinstance(error, MataiError):
        return key, f"{message}."
    return key, f"{message} ({Path(frame.filename).name}, line {frame.lineno})."


def _list_plugin_files() -> set[str | None]:
    """Return the source files that define components, models or transforms outside the core."""
    files = set()
    pending: list[type] = [FrozenDataclass]
    while pending:
        declared_class = pending.pop()
        pending += declared_class.__subclasses__()
        if declared_class.__module__.partition(".")[0] != "matai":
            files.add(getattr(sys.modules.get(declared_class.__module__), "__file__", None))
    return files


def run_checks(suite: Iterable[Check]) -> Iterator[tuple[Check, Failure | None, bool]]:
    """Yield each check, its failure, and whether an earlier check failed for the same cause."""
    reported = set()
    for check in suite:
        failure = check.run()
        yield check, failure, failure is not None and failure.key in reported
        if failure:
            reported.add(failure.key)


def _build_components(component: Any) -> list[Component]:
    registry = get_default_registry()
    spec = parse_component(component)
    if isinstance(spec, Component):
        return [spec]
    settings = normalize_spec(spec)
    use = settings.get("use")
    if isinstance(use, type) and issubclass(use, Component):
        classes = [use]
    else:
        registry.find(None, use)
        classes = [entries[use].cls for entries in registry.entries.values() if use in entries]
    # Components of two kinds can share a name, and `settings` may be valid for only one.
    instances = []
    errors = []
    for cls in classes:
        try:
            instances.append(registry.build(KINDS[cls.kind], {**cls.example, **settings}))
        except SpecError as error:
            errors.append(error)
    if not instances:
        raise errors[0]
    return instances


def _iter_cases(component: Component) -> Iterator[CheckCase]:
    if isinstance(component, Learner):
        yield from learners.iter_cases(component)
    elif isinstance(component, Filter):
        yield from filters.iter_cases(component)
    else:
        yield from others.iter_cases(component)
    if isinstance(component, Learner | Filter | Splitter):
        yield from properties.iter_cases(component)


def checks(component: Any) -> list[Check]:
    """Return the checks that apply to `component`: a name, a spec, a class or an instance."""
    suite = []
    for instance in _build_components(component):
        suite += [Check(*case) for case in _iter_cases(instance)]
    return suite
