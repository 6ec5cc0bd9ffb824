"""The scoring representation, which a model builds once and each printer prints.

It is a sequence of named definitions. Each is an input column, an output of an operation, or a
formula in SQL's syntax. A formula also prints as Python if it has only names, numbers, NULL,
arithmetic, comparisons, AND, OR, NOT, IS NULL, IN, CASE, CAST, COALESCE, ABS and EXP.
"""

import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from matai.base.errors import MataiError, quote_text
from matai.columns.schema import Attribute
from matai.components.metadata import get_metadata
from matai.components.model import Model
from matai.export.input_format import InputFormat, build_input_format
from matai.export.operations import Argmax, Operation, Output, Softmax

# Well within the limits of SQLite and Python on an expression's depth.
MAX_TERMS_PER_GROUP = 100
MAX_EXPONENT = 700
QUOTED_PATTERN = re.compile(r"'[^']*'|\"[^\"]*\"")
_NAME_PATTERN = re.compile(r"\bmatai_\d+\b")

type Definition = str | InputFormat | Output


class Query:
    """Named expressions, which may use earlier ones.

    A value is a number or a category code, and NULL if it is missing.
    """

    def __init__(self) -> None:
        self._names: dict[Definition, str] = {}

    def get_definitions(self) -> dict[str, Definition]:
        """Return the definitions by name, each after those that it uses."""
        return {name: definition for definition, name in self._names.items()}

    def _add_definition(self, definition: Definition) -> str:
        return self._names.setdefault(definition, format_name(len(self._names) + 1))

    def define(self, expression: str) -> str:
        """Return a name for `expression`, which is then evaluated once for each row."""
        if _NAME_PATTERN.fullmatch(expression):
            return expression
        return self._add_definition(expression)

    def define_input(self, feature: Attribute) -> str:
        """Return a name for the parsed value of the column for `feature`."""
        return self._add_definition(build_input_format(feature))

    def define_outputs(self, operation: Operation, output_count: int) -> list[str]:
        """Return a name for each of the `output_count` outputs of `operation`."""
        return [self._add_definition(Output(operation, index)) for index in range(output_count)]

    def define_softmax(self, raw_scores: Sequence[str]) -> list[str]:
        """Return a name for the probability of each of `raw_scores`."""
        names = [self.define(score) for score in raw_scores]
        return self.define_outputs(Softmax(names), len(names))

    def define_argmax(self, scores: Sequence[str]) -> str:
        """Return a name for the index of the largest of `scores`, or of the first that ties."""
        return self.define_outputs(Argmax([self.define(score) for score in scores]), 1)[0]

    def define_scores(self, model: Model, values: Mapping[str, str]) -> list[str]:
        """Return names for the scores of `model`, from the expressions `values` by feature name."""
        if imputer := get_metadata(model).imputer:
            imputed_values = {
                feature.name: values[feature.name]
                for feature in model.schema.features
                if feature.kind != "string"
            }
            values = {**values, **imputer.apply_sql(self, imputed_values)}
        scores = model.sql_scores(self, [values[name] for name in model.schema.names])
        return [self.define(score) for score in scores]

    @staticmethod
    def quote_identifier(text: str) -> str:
        """Return `text` as an SQL identifier."""
        return _quote(text, '"')

    @staticmethod
    def quote_string(text: str) -> str:
        """Return `text` as an SQL string literal."""
        return _quote(text, "'")

    @staticmethod
    def format_number(value: float) -> str:
        """Return `value` with an exponent, so that it is a double. Infinity becomes the largest."""
        literal = repr(min(max(float(value), -sys.float_info.max), sys.float_info.max))
        if "e" not in literal:
            literal += "e0"
        return f"({literal})" if literal.startswith("-") else literal

    @staticmethod
    def build_greater_than(value: str, threshold: float) -> str:
        """Return the test `value > threshold`, which is NULL for a missing value."""
        if threshold == math.inf:
            return f"{value} <> {value}"
        return f"{value} > {Query.format_number(threshold)}"

    @staticmethod
    def build_sum(terms: Sequence[str], operator: str = "+") -> str:
        """Return the sum of `terms`, or their product if `operator` is "*"."""
        if not terms:
            return "0e0" if operator == "+" else "1e0"
        while len(terms) > MAX_TERMS_PER_GROUP:
            terms = [
                Query.build_sum(terms[start : start + MAX_TERMS_PER_GROUP], operator)
                for start in range(0, len(terms), MAX_TERMS_PER_GROUP)
            ]
        return "(" + f" {operator} ".join(terms) + ")"

    @staticmethod
    def build_lookup(code: str, values: Sequence[float | str], otherwise: str = "NULL") -> str:
        """Return the number or expression `values[code]`, or `otherwise` for any other `code`."""
        cases = "".join(
            f" WHEN {index} THEN {_format_operand(value)}" for index, value in enumerate(values)
        )
        return f"CASE {code}{cases} ELSE {otherwise} END" if cases else otherwise

    @staticmethod
    def build_bin_index(value: str, cuts: Sequence[float]) -> str:
        """Return the number of the ascending `cuts` that are below `value`."""
        cases = [
            f" WHEN {Query.build_greater_than(value, cut)} THEN {index}"
            for index, cut in enumerate(cuts, 1)
        ]
        return f"CASE{''.join(reversed(cases))} WHEN {value} IS NOT NULL THEN 0 END"

    @staticmethod
    def replace_non_finite(value: str, below: float, above: float, fill_value: float) -> str:
        """Return `value`, with `below` for -inf, `above` for +inf and `fill_value` for NULL."""
        largest = Query.format_number(math.inf)
        return (
            f"CASE WHEN {value} > {largest} THEN {Query.format_number(above)} "
            f"WHEN {value} < -{largest} THEN {Query.format_number(below)} "
            f"ELSE COALESCE({value}, {Query.format_number(fill_value)}) END"
        )

    @staticmethod
    def build_clip(value: str, bound: float) -> str:
        """Return `value` limited to the range from `-bound` to `bound`."""
        upper = _format_operand(bound)
        return (
            f"CASE WHEN {value} > {upper} THEN {upper} "
            f"WHEN {value} < -{upper} THEN -{upper} ELSE {value} END"
        )

    @staticmethod
    def build_exp(exponent: str) -> str:
        """Return the exponential of `exponent`, which is clipped so that it cannot overflow."""
        return f"EXP({Query.build_clip(exponent, MAX_EXPONENT)})"


def format_name(number: int) -> str:
    """Return the name of the definition with this `number`, counted from 1."""
    return f"matai_{number}"


def find_dependencies(definition: Definition) -> set[str]:
    """Return the names that `definition` uses directly."""
    if isinstance(definition, str):
        return set(_NAME_PATTERN.findall(QUOTED_PATTERN.sub("", definition)))
    if isinstance(definition, Output):
        return set(definition.operation.list_inputs())
    return set()


def prune_definitions[T: Definition](
    definitions: Mapping[str, T], outputs: Iterable[str]
) -> dict[str, T]:
    """Return the `definitions` on which the names `outputs` depend, in their order."""
    required = set(outputs)
    for name in reversed(list(definitions)):
        if name in required:
            required |= find_dependencies(definitions[name])
    return {name: definition for name, definition in definitions.items() if name in required}


def _format_operand(value: float | str) -> str:
    return str(value) if isinstance(value, int | str) else Query.format_number(value)


def _quote(text: str, delimiter: str) -> str:
    if "\0" in text:
        raise MataiError(
            f"The name or label {quote_text(text)} contains a NUL character, which SQL does not "
            "allow. Rename it."
        )
    return delimiter + text.replace(delimiter, delimiter * 2) + delimiter
