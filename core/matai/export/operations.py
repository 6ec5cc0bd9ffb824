"""The operations that the SQL and Python generators each implement, as a formula would be large.

An operation reads names that a `Query` has defined, and has one or more outputs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Split:
    """A test of the value `name`, by `threshold` or by `category_branches`.

    A value above `threshold` takes branch 1, and any other takes branch 0. A category code that is
    not in `category_branches` takes `default_branch`. If that is None, traversal ends at the node.
    """

    name: str
    # The node index of each branch, and the fraction of a missing value that takes it.
    children: Sequence[int]
    missing_fractions: Sequence[float]
    threshold: float | None = None
    category_branches: Mapping[int, int] = field(default_factory=dict)
    default_branch: int | None = None


class Node(NamedTuple):
    scores: Sequence[float]
    split: Split | None


@dataclass(frozen=True, eq=False)
class TreeTraversal:
    """The weighted sum of the scores of the nodes where a row's traversal ends.

    Node 0 is the root. A missing value divides the row among branches, and each weight is the
    fraction of the row that ends at the node.
    """

    nodes: Sequence[Node]

    def list_inputs(self) -> list[str]:
        return [node.split.name for node in self.nodes if node.split]


class Condition(NamedTuple):
    """A comparison of the value `name`. If that is missing, `missing_fraction` of a row matches."""

    name: str
    operator: Literal["<=", ">", "="]
    operand: float
    missing_fraction: float


class Rule(NamedTuple):
    conditions: Sequence[Condition]
    scores: Sequence[float]


@dataclass(frozen=True, eq=False)
class RuleMatching:
    """The scores of the first rule that a row matches.

    With a missing value, only a fraction of the row matches. Later rules score the remainder.
    """

    rules: Sequence[Rule]

    def list_inputs(self) -> list[str]:
        return [condition.name for rule in self.rules for condition in rule.conditions]


@dataclass(frozen=True, eq=False)
class Softmax:
    """A probability for each of the raw scores `names`."""

    names: Sequence[str]

    def list_inputs(self) -> list[str]:
        return list(self.names)


@dataclass(frozen=True, eq=False)
class Argmax:
    """The index of the first of `names` that is within the tie tolerance of their maximum."""

    names: Sequence[str]

    def list_inputs(self) -> list[str]:
        return list(self.names)


type Operation = TreeTraversal | RuleMatching | Softmax | Argmax


class Output(NamedTuple):
    operation: Operation
    position: int
