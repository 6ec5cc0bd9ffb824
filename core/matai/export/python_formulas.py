"""Translating a `Query` formula to a Python expression, by recursive descent.

NULL becomes NaN, which arithmetic propagates in the same way. A condition has three truth values,
so it becomes two Python expressions: one for true and one for false.
"""

import re
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple, NoReturn

from matai.base.errors import MataiError, quote_text

MAX_LINE_LENGTH = 80
# A CASE with more branches is printed as a list, because Python limits the depth of nesting.
MAX_NESTED_CASES = 3
_LINE_BREAK = "\n        "
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN_PATTERN = re.compile(rf"{_NUMBER}|\w+|<>|!=|<=|>=|--|\S")
_LITERAL_PATTERN = re.compile(rf"-?{_NUMBER}")
_NEGATED_OPERATORS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_FUNCTIONS = {"ABS": "abs", "COALESCE": "coalesce", "EXP": "exp"}


class _Predicate(NamedTuple):
    """Neither expression is true if the condition is NULL."""

    is_true: str
    is_false: str

    def negate(self) -> _Predicate:
        return _Predicate(self.is_false, self.is_true)


type _Expression = str | _Predicate
type FormatOperand = Callable[[str, str], str]


def translate_formula(
    formula: str, references: Mapping[str, str], format_operand: FormatOperand
) -> str:
    """Return `formula` as Python, or raise MataiError if it is outside the portable subset.

    `references` has the Python expression for each name. `format_operand(value, operand)` returns
    the source of an `operand` that is tested for equality with `value`.
    """
    return _Translator(formula, references, format_operand).translate()


def _to_number(expression: _Expression) -> str:
    if isinstance(expression, str):
        return expression
    return f"(1 if {expression.is_true} else 0 if {expression.is_false} else NAN)"


def _to_predicate(expression: _Expression) -> _Predicate:
    if isinstance(expression, str):
        return _Predicate(f"is_different({expression}, 0)", f"{expression} == 0")
    return expression


def _join_conjunction(predicates: list[_Predicate]) -> _Predicate:
    true_tests, false_tests = zip(*predicates, strict=True)
    return _Predicate(" and ".join(true_tests), f"({' or '.join(false_tests)})")


def _join_disjunction(predicates: list[_Predicate]) -> _Predicate:
    return _join_conjunction([predicate.negate() for predicate in predicates]).negate()


def _join_parts(parts: list[str], separator: str = "") -> str:
    """Join `parts` on one line if they fit, or else with a line for each."""
    is_short = sum(map(len, parts)) <= MAX_LINE_LENGTH
    return (separator + (" " if is_short else _LINE_BREAK)).join(parts)


def _format_cases(cases: list[tuple[str, str]], default: str) -> str:
    if call := _match_bound_cases(cases, default):
        return call
    if len(cases) <= MAX_NESTED_CASES:
        return f"({''.join(f'{value} if {test} else ' for test, value in cases)}{default})"
    pairs = _join_parts([f"({test}, {value})" for test, value in cases], ",")
    return f"select_first([{pairs}], {default})"


def _match_bound_cases(cases: list[tuple[str, str]], default: str) -> str | None:
    """Return one call for the output of `Query.build_clip` or `Query.replace_non_finite`."""
    if len(cases) != 2:
        return None
    (upper_test, upper), (lower_test, lower) = cases
    if (upper_test, lower_test) == (f"{default} > {upper}", f"{default} < {lower}"):
        return f"clip({default}, {lower}, {upper})" if lower == f"-{upper}" else None
    value = upper_test.removesuffix(f" > {sys.float_info.max}")
    fill_value = default.removeprefix(f"coalesce({value}, ").removesuffix(")")
    if lower_test == f"{value} < {-sys.float_info.max}" and default.startswith("coalesce("):
        is_match = value != upper_test and _LITERAL_PATTERN.fullmatch(fill_value)
        return f"replace_non_finite({value}, {lower}, {upper}, {fill_value})" if is_match else None
    return None


class _Translator:
    def __init__(
        self, formula: str, references: Mapping[str, str], format_operand: FormatOperand
    ) -> None:
        # Reversed, so that the next token is the last. The empty token ends the formula.
        self._tokens = ["", *reversed(_TOKEN_PATTERN.findall(formula))]
        self._references = references
        self._format_operand = format_operand

    def translate(self) -> str:
        source = self._parse_number()
        self._expect("")
        return source

    def _raise_unsupported(self) -> NoReturn:
        context = " ".join(reversed(self._tokens[-6:])).strip()
        raise MataiError(
            f"This model's SQL has no Python equivalent at {quote_text(context)}. Export it as "
            "SQL, or predict with the saved model."
        )

    def _accept(self, *expected: str) -> str | None:
        """Consume and return the next token if it is one of `expected`."""
        if self._tokens[-1].upper() in expected:
            return self._tokens.pop().upper()
        return None

    def _expect(self, *expected: str) -> None:
        if self._accept(*expected) is None:
            self._raise_unsupported()

    def _parse_number(self) -> str:
        return _to_number(self._parse_disjunction())

    def _parse_arguments(self) -> list[str]:
        self._expect("(")
        arguments = [self._parse_number()]
        while self._accept(","):
            arguments.append(self._parse_number())
        self._expect(")")
        return arguments

    def _parse_disjunction(self) -> _Expression:
        operands = [self._parse_conjunction()]
        while self._accept("OR"):
            operands.append(self._parse_conjunction())
        if len(operands) == 1:
            return operands[0]
        return _join_disjunction([_to_predicate(operand) for operand in operands])

    def _parse_conjunction(self) -> _Expression:
        operands = [self._parse_comparison()]
        while self._accept("AND"):
            operands.append(self._parse_comparison())
        if len(operands) == 1:
            return operands[0]
        return _join_conjunction([_to_predicate(operand) for operand in operands])

    def _parse_comparison(self) -> _Expression:
        if self._accept("NOT"):
            return _to_predicate(self._parse_comparison()).negate()
        expression = self._parse_sum()
        operator = self._accept("=", "<>", "!=", "IS", "IN", "NOT", *_NEGATED_OPERATORS)
        if operator is None:
            return expression
        left = _to_number(expression)
        is_negated = operator in ("<>", "!=", "NOT")
        if operator == "IS":
            is_negated = bool(self._accept("NOT"))
            self._expect("NULL")
            predicate = _Predicate(f"is_missing({left})", f"not is_missing({left})")
        elif operator in ("IN", "NOT"):
            if operator == "NOT":
                self._expect("IN")
            members = self._parse_arguments()
            predicate = _join_disjunction([self._build_equality(left, right) for right in members])
        elif operator in _NEGATED_OPERATORS:
            right = _to_number(self._parse_sum())
            predicate = _Predicate(
                f"{left} {operator} {right}", f"{left} {_NEGATED_OPERATORS[operator]} {right}"
            )
        else:
            predicate = self._build_equality(left, _to_number(self._parse_sum()))
        return predicate.negate() if is_negated else predicate

    def _build_equality(self, left: str, right: str) -> _Predicate:
        right = self._format_operand(left, right)
        return _Predicate(f"{left} == {right}", f"is_different({left}, {right})")

    def _parse_sum(self) -> _Expression:
        first = self._parse_product()
        terms = []
        while operator := self._accept("+", "-"):
            terms.append(f"{operator} {_to_number(self._parse_product())}")
        return _join_parts([_to_number(first), *terms]) if terms else first

    def _parse_product(self) -> _Expression:
        product = self._parse_operand()
        while operator := self._accept("*", "/"):
            left = _to_number(product)
            right = _to_number(self._parse_operand())
            if operator == "*" or (_LITERAL_PATTERN.fullmatch(right) and float(right)):
                product = f"{left} {operator} {right}"
            else:
                product = f"divide({left}, {right})"
        return product

    def _parse_operand(self) -> _Expression:
        token = self._tokens[-1]
        if token in self._references:
            return self._references[self._tokens.pop()]
        if _LITERAL_PATTERN.fullmatch(token):
            number = float(self._tokens.pop())
            return repr(int(token)) if token.isdecimal() else repr(number).replace("inf", "INF")
        if sign := self._accept("-", "+"):
            return sign + _to_number(self._parse_operand())
        if self._accept("NULL"):
            return "NAN"
        if self._accept("CASE"):
            return self._parse_case()
        if self._accept("CAST"):
            return self._parse_cast()
        if function := self._accept(*_FUNCTIONS):
            return f"{_FUNCTIONS[function]}({', '.join(self._parse_arguments())})"
        self._expect("(")
        expression = self._parse_disjunction()
        self._expect(")")
        if isinstance(expression, _Predicate) or _LITERAL_PATTERN.fullmatch(expression):
            return expression
        return f"({expression})"

    def _parse_cast(self) -> str:
        self._expect("(")
        expression = self._parse_disjunction()
        self._expect("AS")
        # Databases differ in how they round a number to an integer.
        if not (isinstance(expression, _Predicate) and self._accept("INTEGER")):
            self._expect("DOUBLE")
        self._expect(")")
        return f"({expression})" if isinstance(expression, str) else _to_number(expression)

    def _parse_case(self) -> str:
        subject = None if self._tokens[-1].upper() == "WHEN" else self._parse_number()
        cases = []
        while self._accept("WHEN"):
            test = self._parse_disjunction()
            self._expect("THEN")
            cases.append((test, self._parse_number()))
        default = self._parse_number() if self._accept("ELSE") else "NAN"
        self._expect("END")
        if subject is None:
            tests = [(_to_predicate(test).is_true, value) for test, value in cases]
            return _format_cases(tests, default)
        keyed_cases = [(_to_number(key), value) for key, value in cases]
        literals = {float(key) for key, _ in keyed_cases if _LITERAL_PATTERN.fullmatch(key)}
        if len(literals) < len(cases):
            tests = [(f"{subject} == {key}", value) for key, value in keyed_cases]
            return _format_cases(tests, default)
        entries = [f"{self._format_operand(subject, key)}: {value}" for key, value in keyed_cases]
        return f"{{{_join_parts(entries, ',')}}}.get({subject}, {default})"
