"""Limits on the work that a component or an experiment may plan."""

from matai.base.errors import SpecError
from matai.components.component import Component
from matai.components.learner import Learner
from matai.components.splitter import Splitter

# Models that one fit of a learner trains, by `Learner.count_fits`.
MAX_LEARNER_FITS = 10**7
MAX_REPEATS = 10**5
# Folds of one dataset, over all repeats.
MAX_FOLDS = 10**6
# Fits whose results an experiment stores, and the models that those fits train.
MAX_EXPERIMENT_FITS = 10**7
MAX_EXPERIMENT_NESTED_FITS = 10**10


def check_limit(subject: str, count: int, unit: str, limit: int, hint: str) -> None:
    """Raise a SpecError that names `subject`, `unit` and `hint` if `count` exceeds `limit`."""
    if count > limit:
        # Nested counts multiply, and can exceed the digits that Python converts to text.
        planned = f"{count:,}" if count < 10**18 else "over 10^18"
        raise SpecError(f"{subject} plans {planned} {unit}, and the limit is {limit:,}. {hint}")


def check_component_limits(component: Component) -> None:
    """Raise a SpecError if `component` plans too many fits or repeats."""
    if isinstance(component, Learner):
        hint = "Reduce its members, iterations, inner folds or nesting."
        check_limit(component.name, component.count_fits(), "fits", MAX_LEARNER_FITS, hint)
    elif isinstance(component, Splitter):
        repeat_count = getattr(component, "repeats", 1)
        check_limit(component.name, repeat_count, "repeats", MAX_REPEATS, "Reduce `repeats`.")
