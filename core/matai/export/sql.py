"""Printing a scoring program as one SQL query, with a step for each level of dependency."""

import re

from matai.base.errors import MataiError
from matai.export.input_format import CategoryFormat
from matai.export.models import ScoringProgram
from matai.export.operations import Operation, Output
from matai.export.query import (
    QUOTED_PATTERN,
    Query,
    find_dependencies,
    format_name,
    prune_definitions,
)
from matai.export.sql_operations import expand_operation
from matai.export.sql_parsing import build_category_code, build_number

# SQLite's limit on the columns of one step.
MAX_COLUMNS = 2000
MAX_WORKING_COLUMNS = MAX_COLUMNS - 200
_TABLE_COLUMN_PATTERN = re.compile(r"\bdata\.")


def format_sql(program: ScoringProgram) -> str:
    """Return one SELECT from a table named `data`, which evaluates `program`.

    A row's results are NULL if they depend on a number or a date that cannot be parsed.
    """
    output_names = {*program.scores, program.decision}
    expressions, error_conditions = _expand_definitions(program)
    expressions = prune_definitions(expressions, output_names)
    expressions["matai_unread"] = Query.build_sum(
        [
            f"CASE WHEN {condition} THEN 1 ELSE 0 END"
            for name, condition in error_conditions.items()
            if name in expressions
        ]
    )
    steps = _build_steps(expressions, output_names | {"matai_unread"})
    columns = ",\n".join(
        f"  CASE WHEN matai_unread = 0 THEN {expression} END AS {Query.quote_identifier(name)}"
        for name, expression in _build_output_columns(program).items()
    )
    # DuckDB would return a large table's rows in another order without matai_row.
    first_step = "  step_0 AS MATERIALIZED (SELECT *, ROW_NUMBER() OVER () AS matai_row FROM data)"
    subquery = "  WITH\n" + ",\n".join([first_step, *steps])
    subquery += f"\n  SELECT * FROM step_0 JOIN step_{len(steps)} USING (matai_row)"
    return f"SELECT\n{columns}\nFROM (\n{subquery}\n) AS scored\nORDER BY matai_row"


def _build_output_columns(program: ScoringProgram) -> dict[str, str]:
    if not program.classes:
        return {"prediction": program.decision}
    labels = [Query.quote_string(label) for label in program.classes]
    columns = {"prediction": Query.build_lookup(program.decision, labels)}
    for label, score in zip(program.classes, program.scores, strict=True):
        columns[f"p({label})"] = score
    return columns


def _expand_definitions(program: ScoringProgram) -> tuple[dict[str, str], dict[str, str]]:
    """Return SQL for each name, and for each numeric input the condition that parsing failed."""
    expressions: dict[str, str] = {}
    error_conditions: dict[str, str] = {}
    outputs: dict[Operation, list[str]] = {}
    last_number = max(int(name.rpartition("_")[2]) for name in program.definitions)

    def define_intermediate(expression: str) -> str:
        name = format_name(last_number + len(expressions) + 1)
        expressions[name] = expression
        return name

    for name, definition in program.definitions.items():
        if isinstance(definition, str):
            expressions[name] = definition
        elif isinstance(definition, Output):
            operation = definition.operation
            if operation not in outputs:
                outputs[operation] = expand_operation(operation, define_intermediate)
            expressions[name] = outputs[operation][definition.position]
        elif isinstance(definition, CategoryFormat):
            expressions[name] = build_category_code(definition)
        else:
            value, is_present = build_number(definition)
            expressions[name] = f"CASE WHEN {is_present} THEN {value} END"
            error_conditions[name] = f"{name} IS NULL AND {is_present}"
    return expressions, error_conditions


def _build_steps(expressions: dict[str, str], outputs: set[str]) -> list[str]:
    """Return a common table expression for each level of dependency among `expressions`.

    Each step computes or passes on only the names that are used later.
    """
    levels: dict[str, int] = {}
    last_uses: dict[str, int] = {}
    for name, expression in expressions.items():
        dependencies = find_dependencies(expression)
        levels[name] = 1 + max((levels[dependency] for dependency in dependencies), default=0)
        for dependency in dependencies:
            last_uses[dependency] = max(last_uses.get(dependency, 0), levels[name])
    level_count = max(levels.values())
    last_uses |= dict.fromkeys(outputs, level_count + 1)
    steps = []
    for level in range(1, level_count + 1):
        columns = ["matai_row"]
        columns += [name for name in levels if levels[name] < level < last_uses[name]]
        columns += [f"{expressions[name]} AS {name}" for name in levels if levels[name] == level]
        if len(columns) > MAX_WORKING_COLUMNS:
            raise MataiError(
                f"The query would need {len(columns):,} working columns, more than databases "
                "allow. Export a smaller model, or predict with the saved one."
            )
        selected = ",\n      ".join(columns)
        source = f"step_{level - 1}"
        if level == 1:
            source += " AS data"
        elif _TABLE_COLUMN_PATTERN.search(QUOTED_PATTERN.sub("", selected)):
            source += " JOIN step_0 AS data USING (matai_row)"
        # Without MATERIALIZED, SQLite copies each expression into every use of its name.
        steps.append(f"  step_{level} AS MATERIALIZED (\n    SELECT {selected}\n    FROM {source})")
    return steps
