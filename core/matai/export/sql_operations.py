"""Operations as flat SQL expressions, because databases limit the depth of nesting."""

from collections.abc import Callable, Sequence

from matai.base.arrays import TIE_TOLERANCE
from matai.export.operations import (
    Argmax,
    Condition,
    Node,
    Operation,
    Rule,
    RuleMatching,
    Softmax,
    Split,
    TreeTraversal,
)
from matai.export.query import Query

# A longer product of unmatched fractions is given a name.
MAX_FACTORS = 40

type Define = Callable[[str], str]


def expand_operation(operation: Operation, define: Define) -> list[str]:
    """Return SQL for each output of `operation`. `define` names an intermediate expression."""
    match operation:
        case TreeTraversal(nodes):
            return _expand_tree(nodes)
        case RuleMatching(rules):
            return _expand_rules(rules, define)
        case Softmax(names):
            return [_build_probability(name, names) for name in names]
        case Argmax(names):
            return [_build_argmax(names)]


def _build_probability(raw_score: str, raw_scores: Sequence[str]) -> str:
    odds = [Query.build_exp(f"({other} - {raw_score})") for other in raw_scores]
    return f"1 / {Query.build_sum(odds)}"


def _build_argmax(scores: Sequence[str]) -> str:
    cases = []
    for index, score in enumerate(scores):
        is_largest = " AND ".join(f"{score} >= {other} - {TIE_TOLERANCE}" for other in scores)
        cases.append(f" WHEN {is_largest} THEN {index}")
    return f"CASE{''.join(cases)} END"


def _add_terms(sums: list[list[str]], factors: list[str], scores: Sequence[float]) -> None:
    for terms, score in zip(sums, scores, strict=True):
        if score:
            terms.append(Query.build_sum([*factors, Query.format_number(score)], "*"))


def _build_fraction(test: str, name: str, missing_fraction: float) -> str:
    missing_case = ""
    if missing_fraction:
        missing_case = f" WHEN {name} IS NULL THEN {Query.format_number(missing_fraction)}"
    return f"CASE WHEN {test} THEN 1{missing_case} ELSE 0 END"


def _expand_tree(nodes: Sequence[Node]) -> list[str]:
    """Sum each node's scores, times the fraction of the row whose traversal ends there."""
    sums: list[list[str]] = [[] for _ in nodes[0].scores]
    pending: list[tuple[int, list[str]]] = [(0, [])]
    while pending:
        index, factors = pending.pop()
        scores, split = nodes[index]
        if split is None:
            _add_terms(sums, factors, scores)
            continue
        for branch, child in enumerate(split.children):
            test = _build_branch_test(split, branch)
            fraction = _build_fraction(test, split.name, split.missing_fractions[branch])
            pending.append((child, [*factors, fraction]))
        if split.threshold is None and split.default_branch is None:
            is_listed = _build_membership(split.name, list(split.category_branches))
            _add_terms(sums, [*factors, _build_fraction(f"NOT {is_listed}", "", 0)], scores)
    return [Query.build_sum(terms) for terms in sums]


def _build_branch_test(split: Split, branch: int) -> str:
    if split.threshold is not None:
        is_above = Query.build_greater_than(split.name, split.threshold)
        return {0: f"NOT {is_above}", 1: is_above}.get(branch, "1 = 0")
    if branch == split.default_branch:
        return f"NOT {_build_membership(split.name, list(split.category_branches))}"
    codes = [code for code, target in split.category_branches.items() if target == branch]
    return _build_membership(split.name, codes)


def _build_membership(name: str, codes: list[int]) -> str:
    return f"{name} IN ({', '.join(map(str, codes or [-1]))})"


def _build_condition(condition: Condition) -> str:
    if condition.operator == "=":
        return f"{condition.name} = {condition.operand:.0f}"
    is_above = Query.build_greater_than(condition.name, condition.operand)
    return is_above if condition.operator == ">" else f"NOT {is_above}"


def _expand_rules(rules: Sequence[Rule], define: Define) -> list[str]:
    if any(condition.missing_fraction for rule in rules for condition in rule.conditions):
        return _expand_fractional_rules(rules, define)
    cases = []
    for index, rule in enumerate(rules):
        is_met = " AND ".join(map(_build_condition, rule.conditions)) or "1 = 1"
        cases.append(f" WHEN {is_met} THEN {index}")
    first_match = define(f"CASE{''.join(cases)} END")
    columns = zip(*(rule.scores for rule in rules), strict=True)
    return [Query.build_lookup(first_match, column) for column in columns]


def _expand_fractional_rules(rules: Sequence[Rule], define: Define) -> list[str]:
    """Weight each rule by the fraction of the row that matches it and no earlier rule."""
    sums: list[list[str]] = [[] for _ in rules[0].scores]
    unmatched: list[str] = []
    for conditions, scores in rules:
        factors = [
            _build_fraction(_build_condition(condition), condition.name, condition.missing_fraction)
            for condition in conditions
        ]
        matched = define(Query.build_sum(factors, "*"))
        _add_terms(sums, [*unmatched, matched], scores)
        unmatched.append(f"(1 - {matched})")
        if len(unmatched) > MAX_FACTORS:
            unmatched = [define(Query.build_sum(unmatched, "*"))]
    return [Query.build_sum(terms) for terms in sums]
