"""The base class of split criteria."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any, ClassVar

from matai.base.arrays import Floats
from matai.components.component import Component


class Criterion(Component):
    """A split criterion. Subclasses implement either `impurity` or `gain`.

    numba compiles the method, so `self` has nothing but the parameters. It may be a static method.
    """

    kind = "criterion"
    plural_kind = "criteria"
    # The engine's own faster formula for the same function, if it has one.
    builtin_formula: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if vars(cls).keys() & {"impurity", "gain"} and "builtin_formula" not in vars(cls):
            cls.builtin_formula = None

    def impurity(self, weights: Floats) -> float:
        """Return a node's impurity from its class `weights`. A split gains the decrease in it."""
        raise NotImplementedError

    def gain(self, branches: Floats) -> float:
        """Return a split's gain from the weights `branches[branch, class]`; 0 if uninformative."""
        raise NotImplementedError

    def has_gain_function(self) -> bool:
        return type(self).gain is not Criterion.gain

    @staticmethod
    def from_function(function: Callable[..., Any]) -> type[Criterion]:
        """Return a criterion class for `function`, whose argument is `weights` or `branches`."""
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        scores_splits = next(iter(signature.parameters), "") == "branches"
        members = {
            "name": function.__name__,
            "gain" if scores_splits else "impurity": staticmethod(function),
            "__doc__": inspect.getdoc(function),
            "__module__": function.__module__,
        }
        return type(function.__name__, (Criterion,), members)
