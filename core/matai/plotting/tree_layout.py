"""The horizontal layout of a tree's nodes, without overlap."""

from matai.plotting.diagram import TreeDiagram

# The left and right extent of a subtree at each level, relative to the centre of its root.
type Contour = list[tuple[float, float]]


def compute_tree_layout(
    diagram: TreeDiagram, widths: dict[int, float]
) -> dict[int, tuple[float, int]]:
    """Return the centre and level of each node of `diagram`, given `widths` by node id.

    Each subtree is shifted towards its left siblings until their contours touch.
    """
    children: dict[int, list[int]] = {node.node_id: [] for node in diagram.nodes}
    for node in diagram.nodes[1:]:
        children[node.parent_id].append(node.node_id)
    contours: dict[int, Contour] = {}
    offsets: dict[int, float] = {}
    for node in reversed(diagram.nodes):
        merged: Contour = []
        for child_id in children[node.node_id]:
            contour = contours.pop(child_id)
            levels = zip(merged, contour, strict=False)
            offset = max((right - left for (_, right), (left, _) in levels), default=0)
            offsets[child_id] = offset
            shifted = [(left + offset, right + offset) for left, right in contour]
            common = [(old[0], new[1]) for old, new in zip(merged, shifted, strict=False)]
            merged = common + merged[len(common) :] + shifted[len(common) :]
        centre = offsets[children[node.node_id][-1]] / 2 if merged else 0
        for child_id in children[node.node_id]:
            offsets[child_id] -= centre
        half_width = widths[node.node_id] / 2
        contours[node.node_id] = [
            (-half_width, half_width),
            *((left - centre, right - centre) for left, right in merged),
        ]

    root_id = diagram.nodes[0].node_id
    positions = {root_id: (-min(left for left, _ in contours[root_id]), 0)}
    for node in diagram.nodes[1:]:
        parent_centre, parent_level = positions[node.parent_id]
        positions[node.node_id] = parent_centre + offsets[node.node_id], parent_level + 1
    return positions
