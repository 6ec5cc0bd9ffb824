"""The tree diagram, from which every text and image format of a tree is rendered."""

import colorsys
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

# Okabe and Ito's colours, then Tol's: both sets suit colour-blind readers.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933"),
    *("#882255", "#555555", "#44aa99", "#aa4499"),
)
MAX_DRAWN_NODES = 160
MAX_PRINTED_DEPTH = 100


@dataclass(frozen=True)
class DiagramNode:
    """A split node if `split_text` is set; otherwise a prediction node, with `prediction_text`."""

    node_id: int
    parent_id: int
    depth: int
    split_text: str = ""
    prediction_text: str = ""
    # The branch from the parent: abbreviated for an edge, and in full for a rule.
    edge_label: str = ""
    condition: str = ""
    colour_index: int | None = None
    # In an alternating tree: the boosting round that added the node.
    boosting_round: int = 0
    # The node's contribution, if the raw score is a scalar.
    score: float = 0
    # The node's contributions, if there is a raw score for each class.
    class_scores: tuple[float, ...] = ()
    # The number of descendants that a drawing omits.
    hidden_count: int = 0

    @property
    def text(self) -> str:
        """The split of a split node, or the prediction of a prediction node."""
        return self.split_text or self.prediction_text


@dataclass(frozen=True)
class TreeDiagram:
    """Nodes in depth-first order. If `is_additive`, a row sums every prediction that it reaches."""

    title: str
    nodes: list[DiagramNode]
    notes: tuple[str, ...] = ()
    is_additive: bool = False
    # For scoring a row manually: the values that each tested feature accepts or treats as
    # missing, and any processing before or after this tree.
    known_values: tuple[tuple[str, str], ...] = ()
    caveats: tuple[str, ...] = ()
    # For a scalar raw score: the increase in the positive class's log-odds per unit.
    log_odds_per_point: float = 0
    classes: tuple[str, ...] = ()
    # The raw score above which the positive class is predicted. None if it alone does not decide.
    threshold: float | None = 0
    # For a scalar raw score: the index in `classes` of the positive class.
    positive_index: int = 1

    def truncate(self, depth: int | None) -> TreeDiagram:
        """Return the diagram down to `depth`, with a note if any node is omitted."""
        if depth is None or max(node.depth for node in self.nodes) <= depth:
            return self
        nodes = [node for node in self.nodes if node.depth <= depth]
        if self.is_additive:
            truncated_ids = {node.parent_id for node in self.nodes if node.depth > depth}
            nodes = [
                replace(node, prediction_text=f"{node.prediction_text} + more …")
                if node.node_id in truncated_ids
                else node
                for node in nodes
            ]
            omitted_count = len(self.nodes) - len(nodes)
            note = (
                f"Cut at depth {depth}: {omitted_count:,} nodes are left out, so sums will be "
                "wrong."
            )
            return replace(
                self, title=f"{self.title} (cut short)", nodes=nodes, notes=(note, *self.notes)
            )
        nodes = [
            replace(node, split_text="", prediction_text=f"{node.prediction_text} …")
            if node.depth == depth and node.split_text
            else node
            for node in nodes
        ]
        note = f"Cut at depth {depth}: {len(nodes):,} of {len(self.nodes):,} nodes are shown."
        return replace(self, nodes=nodes, notes=(*self.notes, note))

    def truncate_for_drawing(
        self, depth: int | None, reached: frozenset[int] = frozenset()
    ) -> TreeDiagram:
        """Return the nodes to draw: `depth` levels, and the children of each node in `reached`."""
        # Every node of an alternating tree contributes to its sums, so none is omitted by default.
        if depth is None and (self.is_additive or len(self.nodes) <= MAX_DRAWN_NODES):
            return self
        if depth is None:
            depth = 0 if reached else self.find_max_depth(MAX_DRAWN_NODES)
        selected = {
            node.node_id for node in self.nodes if node.depth <= depth or node.parent_id in reached
        }
        if self.is_additive:
            # A split node and its prediction nodes have one depth, and are drawn together.
            split_ids = {node.node_id for node in self.nodes if node.split_text} & selected
            selected |= {node.node_id for node in self.nodes if node.parent_id in split_ids}
        if len(selected) == len(self.nodes):
            return self
        prefix = "Cut beside the row's path" if reached else f"Cut at depth {depth}"
        note = (
            f"{prefix}: {len(selected):,} of {len(self.nodes):,} nodes are shown. "
            "A dashed node has a hidden subtree."
        )
        result = self.select_nodes(selected)
        if self.is_additive:
            note += " The sums will be wrong without it."
            return replace(result, title=f"{self.title} (cut short)", notes=(note, *self.notes))
        return replace(result, notes=(*self.notes, note))

    def find_max_depth(self, max_nodes: int) -> int:
        """Return the greatest depth, of at least 1, down to which there are at most `max_nodes`."""
        cumulative_counts = accumulate(np.bincount([node.depth for node in self.nodes]).tolist())
        return max(1, sum(count <= max_nodes for count in cumulative_counts) - 1)

    def select_nodes(self, selected: set[int]) -> TreeDiagram:
        """Return the nodes in `selected`, which includes their ancestors, with `hidden_count`."""
        hidden_counts: Counter[int] = Counter()
        for node in reversed(self.nodes):
            if node.node_id not in selected:
                hidden_counts[node.parent_id] += 1 + hidden_counts[node.node_id]
        nodes = [
            replace(node, hidden_count=hidden_counts[node.node_id])
            for node in self.nodes
            if node.node_id in selected
        ]
        return replace(self, nodes=nodes)

    def list_rules(self) -> list[tuple[list[str], DiagramNode]]:
        """Return each prediction node, preceded by the conditions on the path to it."""
        path: list[str] = []
        rules = []
        for node in self.nodes:
            if node.condition:
                path[node.depth - 1 :] = [node.condition]
            if not node.split_text:
                rules.append((path[: node.depth], node))
        return rules


def format_hidden_count(count: int) -> str:
    """Return the suffix for the text of a node that has `count` hidden descendants."""
    return f" + more … ({count:,})" if count else ""


def get_class_colour(class_index: int) -> str:
    """Return a class's colour in every plot. Past `PALETTE`, hues step by the golden angle."""
    if class_index < len(PALETTE):
        return PALETTE[class_index]
    lightness = (0.35, 0.5, 0.62)[class_index % 3]
    channels = colorsys.hls_to_rgb(class_index * 0.381966 % 1, lightness, 0.7)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def get_node_colours(class_index: int | None) -> tuple[str, str]:
    """Return the stroke colour for `class_index`, and a fill light enough for black text."""
    if class_index is None:
        return "#555555", "#ffffff"
    stroke = get_class_colour(class_index)
    channels = (round(255 - 0.25 * (255 - channel)) for channel in bytes.fromhex(stroke[1:]))
    return stroke, "#" + bytes(channels).hex()
