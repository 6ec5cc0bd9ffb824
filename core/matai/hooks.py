"""The plugin hooks. Each is called once, when the registry is built, and returns a list."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from matai.components.criterion import Criterion
    from matai.components.evaluator import Evaluator
    from matai.components.filter import Filter
    from matai.components.learner import Learner
    from matai.components.splitter import Splitter

PROJECT_NAME = "matai"

hookspec = pluggy.HookspecMarker(PROJECT_NAME)
hookimpl = pluggy.HookimplMarker(PROJECT_NAME)


@hookspec
def matai_learners() -> Sequence[type[Learner]]:
    """Return the plugin's subclasses of `matai.Learner`."""
    return ()


@hookspec
def matai_filters() -> Sequence[type[Filter]]:
    """Return the plugin's subclasses of `matai.Filter`."""
    return ()


@hookspec
def matai_splitters() -> Sequence[type[Splitter]]:
    """Return the plugin's subclasses of `matai.Splitter`."""
    return ()


@hookspec
def matai_evaluators() -> Sequence[type[Evaluator]]:
    """Return the plugin's subclasses of `matai.Evaluator`."""
    return ()


@hookspec
def matai_criteria() -> Sequence[type[Criterion] | Callable[..., Any]]:
    """Return functions of a node's class weights, or subclasses of `matai.Criterion`."""
    return ()
