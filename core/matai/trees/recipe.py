"""The configuration with which a learner describes its trees to the engine."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral, Real
from typing import Any

from matai.base.errors import MataiError, quote_text
from matai.components.criterion import Criterion
from matai.data.dataset import Dataset


class Objective(IntEnum):
    """The engine's built-in formulas for scoring a split."""

    GINI = 0
    ENTROPY = 1
    ERROR = 2
    KEARNS_MANSOUR = 3
    CUSTOM_IMPURITY = 4
    CUSTOM_GAIN = 5
    BOOSTING_Z = 6
    SQUARED_ERROR = 7
    NEWTON = 8


class Nominal(IntEnum):
    """How a categorical feature is split: into two subsets, one against the rest, or multiway."""

    SUBSET = 0
    ONE_VS_REST = 1
    MULTIWAY = 2
    # Multiway, with a branch even for the categories that are absent from the node.
    ALL_CATEGORIES = 3


class Missing(IntEnum):
    """Which branch a row takes when its value of the split feature is missing."""

    # Every branch, with fractional weights. Many missing values then multiply the rows at each
    # level.
    SPREAD = 0
    # A separate branch for missing values.
    OWN_BRANCH = 1
    # The branch with the highest gain or, if the node had no missing values, the heaviest branch.
    BEST_SIDE = 2
    # As `BEST_SIDE`, but every branch if the node had no missing values.
    LEARNT_SIDE = 3


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The configuration for growing a tree: its split criterion, split types and size limits.

    A numeric target is always split by squared error, regardless of `criterion`.
    """

    criterion: Criterion | Objective = Objective.GINI
    nominal: Nominal = Nominal.SUBSET
    missing: Missing = Missing.SPREAD
    # The minimum total row weight on each side of a split.
    min_leaf: float = 1.0
    max_depth: int | None = None
    # If set, the tree grows best-first.
    max_splits: int | None = None
    # The minimum impurity decrease. None requires a positive gain; 0 also accepts zero gain.
    min_gain: float | None = None
    # The number of features sampled at each node. None evaluates all of them, in order.
    max_features: int | None = None
    # Takes a `SplitFinder` and its dataset, and returns the `Callback` that selects the feature.
    chooser: Callable[[Any, Dataset], Any] | None = None

    def __post_init__(self) -> None:
        def is_optional_integer(value: object, minimum: int) -> bool:
            return value is None or (isinstance(value, Integral) and int(value) >= minimum)

        def is_non_negative(value: object) -> bool:
            return isinstance(value, (float, Real)) and 0 <= float(value) < math.inf

        for name, is_valid, expected in (
            (
                "criterion",
                isinstance(self.criterion, Criterion | Objective),
                "a Criterion or an Objective",
            ),
            ("nominal", isinstance(self.nominal, Nominal), "a member of Nominal"),
            ("missing", isinstance(self.missing, Missing), "a member of Missing"),
            ("min_leaf", is_non_negative(self.min_leaf), "a finite number >= 0"),
            ("max_depth", is_optional_integer(self.max_depth, 0), "None or an integer >= 0"),
            ("max_splits", is_optional_integer(self.max_splits, 0), "None or an integer >= 0"),
            (
                "min_gain",
                self.min_gain is None or is_non_negative(self.min_gain),
                "None or a finite number >= 0",
            ),
            ("max_features", is_optional_integer(self.max_features, 1), "None or an integer >= 1"),
            ("chooser", self.chooser is None or callable(self.chooser), "None or a function"),
        ):
            if not is_valid:
                raise MataiError(
                    f"A Recipe's {name} must be {expected}, not {quote_text(getattr(self, name))}."
                )
