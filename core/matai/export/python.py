"""Printing a scoring program as standalone Python.

Users' text enters the source only through `repr`.
"""

import ast
import inspect
import math
import re
from collections.abc import Iterable
from dataclasses import fields
from functools import cache

from matai.export import python_runtime
from matai.export.input_format import CategoryFormat, InputFormat, NumberFormat
from matai.export.models import ScoringProgram
from matai.export.operations import (
    Argmax,
    Node,
    Operation,
    Output,
    Rule,
    RuleMatching,
    Softmax,
    TreeTraversal,
)
from matai.export.python_formulas import translate_formula

_IDENTIFIER_PATTERN = re.compile(r"[A-Za-z_]\w*")
_SIGNATURE = '''\
def predict(row, probabilities=False):
    """Predict for `row`, which maps column names to values.

    None, NaN, "", "?", the missing codes of training and unknown categories are missing values.
    A date is a date object, ISO 8601 text or milliseconds since 1970. With `probabilities`, a
    classifier returns each class's probability.
    """
    features = Features(row, PARSERS)'''
_TREE_COMMENT = """\
# A node has its scores, the tested feature, a threshold or each category's branch (None for any
# other category), its children's indices, and the fraction of a missing value for each child."""
_RULES_COMMENT = """\
# A rule has conditions and scores. A condition has a feature, an operator, an operand, and the
# fraction of a missing value that satisfies it."""


def format_python(program: ScoringProgram) -> str:
    """Return the source of `predict(row, probabilities=False)`, which evaluates `program`."""
    return _Printer(program).format_module()


def _format_literal(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).upper()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_literal, value))}]"
    if isinstance(value, frozenset):
        return _format_literal(sorted(value))
    return repr(value)


def _format_table(name: str, entries: Iterable[str], brackets: str = "[]") -> str:
    lines = [f"    {entry}," for entry in entries]
    return "\n".join([f"{name} = {brackets[0]}", *lines, brackets[1]])


def _format_parser(input_format: InputFormat) -> str:
    """Return the parsing function with its keyword arguments, except those at their defaults."""
    if isinstance(input_format, NumberFormat):
        function = python_runtime.parse_numeric.__name__
    else:
        function = python_runtime.parse_category.__name__
    options = []
    for field in fields(input_format):
        value = getattr(input_format, field.name)
        if field.name == "codes":
            options.append(f"'codes': CODES[{input_format.column!r}]")
        elif field.name != "column" and value is not False and value not in (None, (), "."):
            options.append(f"{field.name!r}: {_format_literal(value)}")
    return f"({function}, {{{', '.join(options)}}})"


class _Printer:
    def __init__(self, program: ScoringProgram) -> None:
        self._program = program
        self._statements: list[str] = []
        self._tables: list[str] = []
        # By name in the program: its Python expression and, for an input, its format.
        self._references: dict[str, str] = {}
        self._inputs: dict[str, InputFormat] = {}
        # By the Python expression of a categorical input: its column and its labels.
        self._categories: dict[str, tuple[str, list[str]]] = {}
        self._results: dict[Operation, str] = {}

    def format_module(self) -> str:
        for name, definition in self._program.definitions.items():
            if isinstance(definition, str):
                self._references[name] = self._add_formula(definition)
            elif isinstance(definition, Output):
                self._references[name] = self._add_output(definition)
            else:
                self._references[name] = self._add_input(name, definition)
        self._add_return()
        function = "\n    ".join([_SIGNATURE, *self._statements])
        formats = self._inputs.values()
        codes = [
            f"{input_format.column!r}: {dict(input_format.codes)!r}"
            for input_format in formats
            if isinstance(input_format, CategoryFormat)
        ]
        parsers = [f"{entry.column!r}: {_format_parser(entry)}" for entry in formats]
        tables = [
            _format_table("CODES", codes, "{}"),
            _format_table("PARSERS", parsers, "{}"),
            *self._tables,
        ]
        runtime = _select_runtime("\n".join([function, *tables]))
        return "\n\n\n".join([function, *runtime, *tables]) + "\n"

    def _add_assignment(self, prefix: str, expression: str) -> str:
        variable = f"{prefix}_{len(self._statements) + 1}"
        if "\n" in expression:
            expression = f"(\n        {expression}\n    )"
        self._statements.append(f"{variable} = {expression}")
        return variable

    def _add_input(self, name: str, input_format: InputFormat) -> str:
        reference = f"features[{input_format.column!r}]"
        self._inputs[name] = input_format
        if isinstance(input_format, CategoryFormat):
            self._categories[reference] = (input_format.column, list(input_format.codes))
        return reference

    def _add_formula(self, formula: str) -> str:
        expression = translate_formula(formula, self._references, self._format_operand)
        return self._add_assignment("value", expression)

    def _format_operand(self, reference: str, operand: str) -> str:
        """Return `operand` by its label, if it is a code of the categorical input `reference`."""
        column, labels = self._categories.get(reference, ("", []))
        digits = operand.removesuffix(".0")
        if digits.isdecimal() and int(digits) < len(labels):
            return f"CODES[{column!r}][{labels[int(digits)]!r}]"
        return operand

    def _add_output(self, output: Output) -> str:
        operation = output.operation
        if operation not in self._results:
            self._results[operation] = self._add_operation(operation)
        result = self._results[operation]
        return result if isinstance(operation, Argmax) else f"{result}[{output.position}]"

    def _add_operation(self, operation: Operation) -> str:
        match operation:
            case Softmax(names):
                return self._add_assignment(
                    "scores", f"compute_softmax({self._format_list(names)})"
                )
            case Argmax(names):
                return self._add_assignment("decision", f"find_argmax({self._format_list(names)})")
            case TreeTraversal(nodes):
                keys = self._add_feature_keys(operation)
                entries = [self._format_node(node, keys) for node in nodes]
                table = self._add_table("NODES", _TREE_COMMENT, entries)
                return self._add_assignment("scores", f"traverse_tree({table}, features)")
            case RuleMatching(rules):
                keys = self._add_feature_keys(operation)
                entries = [self._format_rule(rule, keys) for rule in rules]
                table = self._add_table("RULES", _RULES_COMMENT, entries)
                return self._add_assignment("scores", f"match_rules({table}, features)")

    def _format_list(self, names: Iterable[str]) -> str:
        return f"[{', '.join(self._references[name] for name in names)}]"

    def _add_table(self, prefix: str, comment: str, entries: list[str]) -> str:
        name = f"{prefix}_{len(self._tables) + 1}"
        self._tables.append(f"{comment}\n{_format_table(name, entries)}")
        return name

    def _add_feature_keys(self, operation: Operation) -> dict[str, str]:
        """Return the key in `features` of each input of `operation`.

        A computed value is stored under an integer, which cannot be a column's name.
        """
        keys = {}
        for name in dict.fromkeys(operation.list_inputs()):
            if name in self._inputs:
                keys[name] = repr(self._inputs[name].column)
            else:
                keys[name] = str(len(self._statements) + 1)
                self._statements.append(f"features[{keys[name]}] = {self._references[name]}")
        return keys

    def _format_node(self, node: Node, keys: dict[str, str]) -> str:
        scores, split = node
        if split is None:
            return f"({_format_literal(scores)}, None, None, [], [])"
        test = _format_literal(split.threshold)
        if split.threshold is None:
            reference = self._references[split.name]
            branches = "".join(
                f"{self._format_operand(reference, str(code))}: {branch}, "
                for code, branch in split.category_branches.items()
            )
            test = f"{{{branches}None: {split.default_branch}}}"
        return (
            f"({_format_literal(scores)}, {keys[split.name]}, {test}, "
            f"{_format_literal(split.children)}, {_format_literal(split.missing_fractions)})"
        )

    def _format_rule(self, rule: Rule, keys: dict[str, str]) -> str:
        conditions = []
        for name, operator, operand, missing_fraction in rule.conditions:
            source = self._format_operand(self._references[name], _format_literal(operand))
            conditions.append(f"({keys[name]}, {operator!r}, {source}, {missing_fraction!r})")
        return f"([{', '.join(conditions)}], {_format_literal(rule.scores)})"

    def _add_return(self) -> None:
        program = self._program
        decision = self._references[program.decision]
        if not program.classes:
            self._statements.append(f"return float({decision})")
            return
        self._statements += [
            f"classes = {_format_literal(program.classes)}",
            "if probabilities:",
            f"    return dict(zip(classes, {self._format_list(program.scores)}))",
            f"return classes[{decision}]",
        ]


def _select_runtime(source: str) -> list[str]:
    """Return the source of the constants and functions of `python_runtime` that `source` needs.

    A name inside a string also counts, which at worst adds a function that is not called.
    """
    runtime = _get_runtime_sources()
    required = runtime.keys() & _IDENTIFIER_PATTERN.findall(source)
    pending = list(required)
    while pending:
        dependencies = runtime.keys() & _IDENTIFIER_PATTERN.findall(runtime[pending.pop()])
        pending += dependencies - required
        required |= dependencies
    constants = [runtime[name] for name in runtime if name in required and name.isupper()]
    functions = [runtime[name] for name in runtime if name in required and not name.isupper()]
    return ["\n".join(constants), *functions] if constants else functions


@cache
def _get_runtime_sources() -> dict[str, str]:
    sources = {}
    for name, value in vars(python_runtime).items():
        if isinstance(value, float) and not math.isfinite(value):
            sources[name] = f"{name} = float({str(value)!r})"
        elif name.isupper():
            sources[name] = f"{name} = {_format_literal(value)}"
        elif callable(value) and value.__module__.startswith("matai.") and name[0] != "_":
            sources[name] = _remove_annotations(inspect.getsource(value))
    return sources


def _remove_annotations(source: str) -> str:
    module = ast.parse(source)
    for node in ast.walk(module):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.ClassDef):
            node.bases = [
                base.value if isinstance(base, ast.Subscript) else base for base in node.bases
            ]
    return ast.unparse(module)
