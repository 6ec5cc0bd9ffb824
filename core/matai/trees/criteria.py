"""Compilation of split criteria that are written in Python."""

import inspect
from collections import namedtuple
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from matai.base.arrays import Floats
from matai.base.errors import MataiError
from matai.components.criterion import Criterion
from matai.jit import Kernel
from matai.jit.intrinsics import to_float_pointer
from matai.trees.recipe import Objective


def resolve_objective(criterion: Criterion | Objective) -> Objective:
    """Return the engine's `Objective` that evaluates `criterion`."""
    if isinstance(criterion, Objective):
        return criterion
    if criterion.has_gain_function():
        return Objective.CUSTOM_GAIN
    if criterion.builtin_formula:
        return Objective[criterion.builtin_formula.upper()]
    return Objective.CUSTOM_IMPURITY


class CompiledCriterion:
    """A criterion compiled to a kernel at `address`, which returns NaN if the criterion raises."""

    def __init__(self, criterion: Criterion) -> None:
        self.name = criterion.name
        is_gain = criterion.has_gain_function()
        method = criterion.gain if is_gain else criterion.impurity
        parameter_values = tuple(
            (name, getattr(criterion, name)) for name in criterion.get_parameter_fields()
        )
        function = getattr(method, "__func__", method)
        try:
            self.address = _compile_criterion(
                function, parameter_values if inspect.ismethod(method) else None, is_gain
            ).address
        except (NumbaError, TypeError) as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            reasons = [line for line in lines if not line.startswith("Failed in")]
            raise MataiError(
                f"The criterion {self.name} cannot be compiled: {' '.join(reasons[:2])} "
                "Write it as one function of an array that returns a number, using only "
                "its parameters, arithmetic, loops, `math` and NumPy."
            ) from None

    def make_error(self) -> MataiError:
        """Return the error to raise after the criterion has produced a non-finite value."""
        return MataiError(
            f"The criterion {self.name} raised an error or returned NaN or infinity. "
            "It must return a finite number when some class weights are zero: guard logarithms "
            "and divisions."
        )


def _compile_array_function(
    function: Callable[..., float], parameter_values: Any, shape: str
) -> Any:
    """Return `function` compiled for a float array with the numba layout `shape`.

    For a method, `self` is replaced by a constant named tuple of `parameter_values`.
    """
    options = {"error_model": "numpy", "boundscheck": True}
    python_function = getattr(function, "py_func", function)
    if parameter_values is None:
        return numba.njit(f"float64(float64[{shape}])", **options)(python_function)
    parameters = namedtuple("Parameters", dict(parameter_values))(**dict(parameter_values))
    argument_types = numba.typeof(parameters), numba.typeof(np.empty((1,) * len(shape.split(","))))
    method = numba.njit(numba.float64(*argument_types), **options)(python_function)
    return numba.njit(lambda weights: method(parameters, weights))


@cache
def _compile_criterion(
    function: Callable[..., float], parameter_values: Any, is_gain: bool
) -> Kernel[..., float]:
    compiled_function = _compile_array_function(
        function, parameter_values, ":, ::1" if is_gain else "::1"
    )
    select_argument = numba.njit(
        (lambda weights: weights) if is_gain else (lambda weights: weights[0])
    )

    def evaluate_criterion(
        first_branch: Floats, other_branches: Floats, branch_count: int, class_count: int
    ) -> float:
        weights = np.empty((branch_count, class_count))
        first_weights = numba.carray(to_float_pointer(first_branch, class_count), class_count)
        other_weights = numba.carray(
            to_float_pointer(other_branches, (branch_count - 1) * class_count),
            (branch_count - 1, class_count),
        )
        for branch in range(branch_count):
            total = 0.0
            for class_code in range(class_count):
                class_weight = (
                    other_weights[branch - 1, class_code] if branch else first_weights[class_code]
                )
                weights[branch, class_code] = class_weight
                total += class_weight
            # Subtraction can leave a rounding error where a class has zero weight.
            for class_code in range(class_count):
                if weights[branch, class_code] < 1e-12 * total:
                    weights[branch, class_code] = 0.0
        try:
            value: float = compiled_function(select_argument(weights))
        except Exception:
            value = np.nan
        return value

    return Kernel(evaluate_criterion, allocates=True)
