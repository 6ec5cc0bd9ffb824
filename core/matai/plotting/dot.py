"""A tree in Graphviz's DOT language."""

from matai.base.text import escape_control_characters
from matai.plotting.diagram import TreeDiagram, format_hidden_count, get_node_colours


def _quote_label(*lines: str) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    label = "\\n".join(escape_control_characters(line).translate(escapes) for line in lines)
    return f'"{label}"'


def render_tree_dot(diagram: TreeDiagram, depth: int | None, reached: frozenset[int]) -> str:
    """Return `diagram` as DOT, down to `depth`, with the nodes in `reached` highlighted."""
    diagram = diagram.truncate_for_drawing(depth, reached)
    lines = [
        "digraph tree {",
        f'  graph [label={_quote_label(diagram.title, *diagram.notes)}, fontname="Helvetica"];',
        '  node [fontname="Helvetica", style=filled];',
        '  edge [fontname="Helvetica"];',
    ]
    for node in diagram.nodes:
        stroke, fill = get_node_colours(None if node.split_text else node.colour_index)
        width = 3 if node.node_id in reached else 1
        text = node.text + format_hidden_count(node.hidden_count)
        shape = "box" if node.split_text else "ellipse"
        dashes = 'style="filled,dashed", ' if node.hidden_count else ""
        lines.append(
            f"  {node.node_id} [label={_quote_label(text)}, {dashes}"
            f'shape={shape}, color="{stroke}", fillcolor="{fill}", '
            f"penwidth={width}];"
        )
        if node.parent_id >= 0:
            style = "solid" if node.edge_label else "dashed"
            lines.append(
                f"  {node.parent_id} -> {node.node_id} "
                f"[label={_quote_label(node.edge_label)}, style={style}, penwidth={width}];"
            )
    return "\n".join([*lines, "}"])
