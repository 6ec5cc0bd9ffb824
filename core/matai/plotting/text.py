"""A tree as indented text, or as rules."""

from collections.abc import Sequence

from matai.base.text import escape_control_characters
from matai.plotting.diagram import MAX_PRINTED_DEPTH, TreeDiagram


def _add_title_and_notes(diagram: TreeDiagram, lines: list[str]) -> str:
    notes = ["", *diagram.notes] if diagram.notes else []
    return "\n".join(map(escape_control_characters, [diagram.title, "", *lines, *notes]))


def render_tree_text(diagram: TreeDiagram, depth: int | None = None) -> str:
    """Return `diagram` as indented text, down to `depth`."""
    diagram = diagram.truncate(MAX_PRINTED_DEPTH if depth is None else depth)
    lines = []
    for node in diagram.nodes:
        if diagram.is_additive and not node.split_text:
            number = f"({node.boosting_round})" if node.boosting_round else ""
            lines.append(f"{'|  ' * node.depth}{number}{node.condition}: {node.prediction_text}")
        elif not diagram.is_additive and (node.depth or not node.split_text):
            prediction = "" if node.split_text else f": {node.prediction_text}"
            lines.append(f"{'|   ' * (node.depth - 1)}{node.condition}{prediction}")
    return _add_title_and_notes(diagram, lines)


def _format_conjunction(conditions: Sequence[str]) -> str:
    if len(conditions) == 1:
        return conditions[0]
    return " and ".join(
        f"({condition})" if condition.endswith(" or missing") else condition
        for condition in conditions
    )


def render_tree_rules(diagram: TreeDiagram, depth: int | None = None) -> str:
    """Return `diagram` as one rule for each prediction node, down to `depth`."""
    diagram = diagram.truncate(MAX_PRINTED_DEPTH if depth is None else depth)
    verb = "add " if diagram.is_additive else ""
    lines = []
    for conditions, node in diagram.list_rules():
        antecedent = f"if {_format_conjunction(conditions)} then" if conditions else "always"
        lines.append(f"{antecedent} {verb}{node.prediction_text}")
    return _add_title_and_notes(diagram, lines)
