"""A tree in the scoring representation, from which SQL and Python are printed."""

from matai.export.operations import Node, Split, TreeTraversal
from matai.export.query import Query
from matai.trees.structure import NONE, Trees


def define_tree_scores(tree: Trees, query: Query, values: list[str]) -> list[str]:
    """Return a name in `query` for each score of `tree`, from the features' `values`."""
    nodes = []
    for index, scores in enumerate(tree.value.tolist()):
        split = None
        if tree.branches[index]:
            split = _build_split(tree, index, query.define(values[tree.attribute[index]]))
        nodes.append(Node(scores, split))
    return query.define_outputs(TreeTraversal(nodes), tree.value.shape[1])


def _build_split(tree: Trees, node: int, name: str) -> Split:
    children = list(range(tree.child[node], tree.child[node] + tree.branches[node]))
    if tree.missing[node] == NONE:
        weights = tree.weight[children]
        missing_fractions = (weights / (weights.sum() or 1)).tolist()
    else:
        missing_fractions = [float(branch == tree.missing[node]) for branch in range(len(children))]
    if tree.route[node] == NONE:
        return Split(name, children, missing_fractions, float(tree.threshold[node]))
    codes, default_branch = tree.get_split_categories(node)
    if default_branch == NONE:
        branches = {code: branch for branch, code in enumerate(codes)}
        return Split(name, children, missing_fractions, None, branches)
    return Split(name, children, missing_fractions, None, dict.fromkeys(codes, 0), default_branch)
