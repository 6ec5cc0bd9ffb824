"""Shapley values of a weighted sum of trees."""

import math
from functools import cache

import numpy as np

from matai.base.arrays import Array, Floats, one_hot
from matai.base.cancel import stop_if_cancelled
from matai.data.dataset import Dataset
from matai.trees.kernels.shapley import (
    ShapleyState,
    add_shapley_values,
    compute_node_fractions,
    count_path_features,
)
from matai.trees.prediction import build_feature_view, get_node_struct
from matai.trees.structure import Trees


@cache
def _get_quadrature_rule(point_count: int) -> tuple[Floats, Floats]:
    """Return the Gauss-Legendre points and weights for the interval [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(point_count)
    return (points + 1) / 2, weights / 2


def _count_quadrature_points(feature_count: int) -> int:
    """Return the point count, a multiple of four, for paths of `feature_count` distinct features.

    Half the polynomial's degree is exact. Above 64 features, fewer points keep the error below the
    rounding error.
    """
    return 4 * math.ceil(max(1, min(feature_count / 2, 4 * math.sqrt(feature_count))) / 4)


def compute_shapley_values(
    trees: Trees,
    data: Dataset,
    columns: Array,
    tree_weights: Floats,
    votes: bool,
    column_count: int,
) -> Floats:
    """Return the Shapley values of `trees` on `data` as `[row, feature]`, with the expected value
    last.

    `columns` gives, for each row, which of the `column_count` outputs to explain. Each tree is
    multiplied by its element of `tree_weights`. With `votes`, a tree's output is its one-hot
    predicted class.
    """
    trees.ensure_validated(data.schema)
    nodes = get_node_struct(trees)
    feature_count = len(data.features)
    distinct_counts = np.empty(len(trees), np.int32)
    parent_fraction, root_fraction = np.ones((2, len(trees)))
    count_path_features(nodes, trees.compute_parents(), distinct_counts)
    compute_node_fractions(nodes, parent_fraction, root_fraction)
    point_counts = [
        *map(_count_quadrature_points, np.maximum.reduceat(distinct_counts, trees.roots).tolist())
    ]
    level_count = int(trees.depths.max()) + 2
    node, next_branch, row_branch, shadowed_level = np.zeros((4, level_count), np.int32)
    products, sums, inverses = np.empty((3, level_count * max(point_counts)))
    state = ShapleyState(
        nodes=nodes,
        feature_view=build_feature_view(data),
        uses_votes=votes,
        columns=columns.astype(np.int64),
        contributions=np.zeros((len(data), feature_count + 1)),
        parent_fraction=parent_fraction,
        feature_level=np.zeros(feature_count, np.int32),
        node=node,
        next_branch=next_branch,
        row_branch=row_branch,
        shadowed_level=shadowed_level,
        one_fraction=np.empty(level_count),
        zero_fraction=np.empty(level_count),
        products=products,
        sums=sums,
        inverses=inverses,
    )
    has_tree_per_column = trees.value.shape[1] != column_count
    for tree_index, (root, point_count) in enumerate(
        zip(trees.roots.tolist(), point_counts, strict=True)
    ):
        stop_if_cancelled()
        state.point_count = point_count
        state.points, state.weights = _get_quadrature_rule(point_count)
        only_column = tree_index % column_count if has_tree_per_column else -1
        add_shapley_values(state, root, float(tree_weights[tree_index]), only_column)
    values = one_hot(trees.label, column_count) if votes else trees.value
    expected = np.add.reduceat(
        values * (root_fraction * (trees.branches == 0))[:, None], trees.roots
    )
    expected = (expected * tree_weights[:, None]).reshape(-1, column_count).sum(axis=0)
    state.contributions[:, -1] = expected[columns]
    return state.contributions
