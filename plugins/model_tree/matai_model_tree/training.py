"""Fitting a linear model in every node, bottom-up, and pruning by their estimated errors."""

import math

import numpy as np

import matai
from matai import Design, Floats
from matai.helpers.arrays import Bytes, Ints
from matai.helpers.trees import NONE
from matai.kernels import (
    Grower,
    GrowthState,
    Struct,
    acquire_workspace,
    compact_tree,
    helper,
    inlined,
    kernel,
    make_leaf,
    offset_pointer,
)
from matai.trees import Missing, Recipe
from matai_model_tree.model import LinearLeafModel
from matai_model_tree.split_selection import make_std_reduction_chooser

MAX_COLUMNS = 64
COLLINEARITY_TOLERANCE = 1e-8
# In a node, a standardised column with a smaller variance varies only by rounding.
MIN_VARIANCE = 1e-24


class NodeRegressionState(Struct):
    """The inputs, outputs and work buffers of `fit_nodes`.

    A node's cross-product matrix is the sum of its children's, so each row is read once.
    """

    # The unpruned tree. Each leaf's rows are a range of its arena.
    growth: GrowthState
    # Columns are those of the design, a constant 1, and the target.
    augmented_matrix: Floats
    column_count: int
    column_features: Ints
    # By table row: its row in `augmented_matrix`.
    matrix_rows: Ints

    # Indexed by node. The error and parameter count are those of its subtree after pruning.
    coefficients: Floats
    is_tested_below: Bytes
    squared_errors: Floats
    parameter_counts: Floats
    is_collapsed: Bytes
    parents: Ints

    # By leaf of the pruned tree: its coefficients, blended with its ancestors' by `smoothing`.
    smoothing: float
    leaf_coefficients: Floats

    node_stack: Ints
    # A cross-product matrix for each stack level, and a work matrix for the sweep operator.
    cross_products: Floats
    sweep_matrix: Floats
    candidate_columns: Ints
    is_selected: Ints


@helper
def _apply_sweep_operator(matrix: Floats, size: int, pivot: int) -> None:
    """Add variable `pivot` to the regression in `matrix`, or remove it (Goodnight, 1979)."""
    pivot_row = offset_pointer(matrix, pivot * size)
    scale = 1 / pivot_row[pivot]
    pivot_row[pivot] = 1.0
    for column in range(size):
        pivot_row[column] *= scale
    for row_index in range(size):
        if row_index != pivot:
            row = offset_pointer(matrix, row_index * size)
            factor = row[pivot]
            row[pivot] = 0.0
            for column in range(size):
                row[column] -= factor * pivot_row[column]


@inlined
def _compute_error_inflation(weight: float, parameter_count: float, penalty: float) -> float:
    """Return M5's factor that converts training error to estimated test error."""
    return (
        (weight + penalty * parameter_count) / (weight - parameter_count)
        if weight > parameter_count + 1e-6
        else 10.0
    )


@inlined
def _fit_stepwise_regression(
    state: NodeRegressionState, node: int, products: Floats, min_error: float
) -> tuple[float, float]:
    """Fit `node` by backward elimination. Return the squared error and the number of terms."""
    width = state.column_count
    matrix = state.sweep_matrix
    is_selected = state.is_selected
    weight = state.growth.nodes.weight[node]

    # The candidates are the intercept, the columns that the subtree tests, and then the target.
    columns = state.candidate_columns
    columns[0] = width - 2
    size = 1
    for column in range(width):
        columns[size] = column
        size += column == width - 1 or (
            column < width - 2 and state.is_tested_below[node * width + column]
        )
    for first in range(size):
        for second in range(size):
            low = min(columns[first], columns[second])
            high = max(columns[first], columns[second])
            matrix[first * size + second] = products[low * width + high]

    target = size - 1
    term_count = 0
    for term in range(target):
        diagonal = matrix[term * size + term]
        is_selected[term] = (
            diagonal > COLLINEARITY_TOLERANCE * products[columns[term] * (width + 1)]
        )
        is_selected[term] &= diagonal > MIN_VARIANCE * weight
        is_selected[term] &= term == 0 or term_count + 2 < weight
        if is_selected[term]:
            _apply_sweep_operator(matrix, size, term)
            term_count += 1

    while True:
        squared_error = max(matrix[size * size - 1], min_error)
        weakest_term = 0
        min_increase = math.inf
        for term in range(1, target):
            if is_selected[term]:
                increase = matrix[term * size + target] ** 2 / matrix[term * size + term]
                if increase < min_increase * (1 - 1e-6):
                    weakest_term = term
                    min_increase = increase
        if not weakest_term:
            break
        estimated_error = squared_error * _compute_error_inflation(weight, term_count, 1.0)
        reduced_inflation = _compute_error_inflation(weight, term_count - 1, 1.0)
        if (squared_error + min_increase) * reduced_inflation > estimated_error:
            break
        _apply_sweep_operator(matrix, size, weakest_term)
        is_selected[weakest_term] = False
        term_count -= 1

    for term in range(target):
        coefficient = matrix[term * size + target] * is_selected[term]
        state.coefficients[node * (width - 1) + columns[term]] = coefficient
    return squared_error, float(term_count)


@inlined
def _accumulate_cross_products(state: NodeRegressionState, leaf: int, products: Floats) -> None:
    """Add the weighted cross products of the rows of `leaf` to the upper triangle of `products`."""
    width = state.column_count
    arena = state.growth.arena
    start = state.growth.frontier.row_offset[leaf]
    for index in range(start, start + state.growth.frontier.row_count[leaf]):
        values = offset_pointer(
            state.augmented_matrix, state.matrix_rows[arena.rows[index]] * width
        )
        for first in range(width):
            if values[first] != 0:
                product_row = offset_pointer(products, first * width)
                weighted_value = values[first] * arena.weights[index]
                for second in range(first, width):
                    product_row[second] += weighted_value * values[second]


@inlined
def _fit_and_prune_node(state: NodeRegressionState, node: int, products: Floats) -> None:
    """Fit the model of `node`, and collapse the node unless its subtree has a lower error."""
    width = state.column_count
    weight = state.growth.nodes.weight[node]
    is_tested = offset_pointer(state.is_tested_below, node * width)
    subtree_error = 0.0
    subtree_parameter_count = 1.0
    first_child = state.growth.nodes.child[node]
    for child in range(first_child, first_child + state.growth.nodes.branches[node]):
        subtree_error += state.squared_errors[child]
        subtree_parameter_count += state.parameter_counts[child]
        for column in range(width - 2):
            is_tested[column] |= state.is_tested_below[child * width + column]
            is_tested[column] |= state.column_features[column] == state.growth.nodes.attribute[node]
    leaf_error, term_count = _fit_stepwise_regression(state, node, products, 1e-12 * weight)
    leaf_inflation = _compute_error_inflation(weight, term_count, 2.0)
    subtree_inflation = _compute_error_inflation(weight, subtree_parameter_count, 2.0)
    leaf_estimate = math.sqrt(leaf_error) * leaf_inflation
    subtree_estimate = math.sqrt(subtree_error) * subtree_inflation
    is_collapsed = (
        subtree_parameter_count == 1
        or leaf_estimate <= subtree_estimate * (1 + 1e-6)
        or leaf_error < 1e-10 * weight
    )
    state.is_collapsed[node] = is_collapsed
    state.squared_errors[node] = leaf_error if is_collapsed else subtree_error
    state.parameter_counts[node] = term_count if is_collapsed else subtree_parameter_count


@inlined
def _collapse_and_smooth(state: NodeRegressionState) -> int:
    """Turn collapsed nodes into leaves, fill `leaf_coefficients`, and return the leaf count."""
    width = state.column_count - 1
    leaf_count = 0
    # Children follow their parent. Those of a collapsed or removed node keep the parent `NONE`.
    for node in range(state.growth.nodes.count):
        if node and state.parents[node] == NONE:
            continue
        if not state.is_collapsed[node]:
            for branch in range(state.growth.nodes.branches[node]):
                state.parents[state.growth.nodes.child[node] + branch] = node
            continue
        make_leaf(state.growth, node)
        blended = offset_pointer(state.leaf_coefficients, leaf_count * width)
        leaf_count += 1
        for column in range(width):
            blended[column] = state.coefficients[node * width + column]
        child = node
        while child:
            fraction = state.growth.nodes.weight[child] / (
                state.growth.nodes.weight[child] + state.smoothing
            )
            child = state.parents[child]
            for column in range(width):
                coefficient = state.coefficients[child * width + column]
                blended[column] = fraction * blended[column] + (1 - fraction) * coefficient
    return leaf_count


@kernel
def fit_nodes(state: NodeRegressionState) -> int:
    """Fit and prune all nodes in post-order, smooth the leaves, and return the number of leaves.

    A stack entry `~node` means its children are done. The heavier child is visited first, and its
    cross-product matrix is reused for its parent.
    """
    matrix_size = state.column_count * state.column_count
    feature_view = state.growth.feature_view
    for index in range(feature_view.row_count):
        state.matrix_rows[feature_view.rows[index]] = index
    stack = state.node_stack
    stack[0] = 0
    stack_size = 1
    level = 0
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        if node >= 0 and state.growth.nodes.branches[node]:
            left = state.growth.nodes.child[node]
            is_right_heavier = state.growth.nodes.weight[left + 1] > state.growth.nodes.weight[left]
            stack[stack_size] = ~node
            stack[stack_size + 1] = left if is_right_heavier else left + 1
            stack[stack_size + 2] = left + 1 if is_right_heavier else left
            stack_size += 3
            continue
        is_leaf = node >= 0
        level += 1 if is_leaf else -1
        products = offset_pointer(state.cross_products, (level - 1) * matrix_size)
        for index in range(matrix_size):
            products[index] = 0.0 if is_leaf else products[index] + products[matrix_size + index]
        if is_leaf:
            _accumulate_cross_products(state, node, products)
        # `max` decodes a negative stack entry `~node` to the node's index.
        _fit_and_prune_node(state, max(node, ~node), products)
    return _collapse_and_smooth(state)


def _remove_rounding_noise(data: matai.Dataset, design: Design) -> matai.Dataset:
    """Return `data` with the numeric features that `design` drops set to an exact constant.

    Otherwise the tree could split on their rounding error.
    """
    is_constant = ~data.schema.nominal_mask
    is_constant[design.feature_indices] = False
    # A column of zeros has no rounding error, and a sparse table can have thousands of them.
    is_constant &= design.fill_values != 0
    columns = {}
    for index in np.flatnonzero(is_constant):
        feature = data.features[index]
        values = data.column(feature.name)
        if np.nanmin(values) < np.nanmax(values):
            columns[feature] = np.where(np.isnan(values), np.nan, design.fill_values[index])
    return data.with_columns(columns) if columns else data


def fit_model_tree(data: matai.Dataset, min_leaf: float, smoothing: float) -> LinearLeafModel:
    """Return the M5 tree for `data`. `min_leaf` and `smoothing` are those of `ModelTree`."""
    design = Design.of(data, "numbers")
    recipe = Recipe(
        missing=Missing.BEST_SIDE, min_leaf=min_leaf, chooser=make_std_reduction_chooser
    )
    with acquire_workspace(Grower, _remove_rounding_noise(data, design), recipe) as grower:
        grower.run_kernel(lambda: grower.try_grow_tree(0))
        return _fit_leaf_models(grower, data, design, smoothing)


def _fit_leaf_models(
    grower: Grower, data: matai.Dataset, design: Design, smoothing: float
) -> LinearLeafModel:
    """Return the tree in `grower`, pruned, with a linear model of `design` in each leaf."""
    roots = np.zeros(1)
    tree = grower.to_trees(roots)
    mean = tree.value[0, 0]
    importances = tree.compute_impurity_decrease(len(data.features))[design.feature_indices]
    if design.is_sparse or len(design) > MAX_COLUMNS or not importances.all():
        importances /= np.bincount(design.feature_indices, minlength=1)[design.feature_indices]
        selected_count = min(MAX_COLUMNS, int(np.count_nonzero(importances)))
        top_columns = np.argsort(-importances, kind="stable")[:selected_count]
        design = design.select_columns(np.sort(top_columns))
    deviations = data.y - mean
    target_scale = np.abs(deviations).max() or 1
    target_scale *= math.sqrt(data.weights @ (deviations / target_scale) ** 2 / tree.weight[0]) or 1
    node_count = len(tree)
    width = len(design) + 2
    augmented_matrix = np.empty((len(data), width))
    augmented_matrix[:, :-2] = design.matrix(data)
    augmented_matrix[:, -2] = 1
    augmented_matrix[:, -1] = deviations / target_scale
    # A level is added only for a lighter child, which has at most half its parent's weight.
    level_count = 3 + int(np.log2(tree.weight[0]) - np.log2(tree.weight.min()))
    state = NodeRegressionState(
        growth=grower.growth,
        augmented_matrix=augmented_matrix,
        column_count=width,
        column_features=design.feature_indices,
        matrix_rows=np.empty(grower.growth.search.features.table_row_count, np.int32),
        coefficients=np.zeros((node_count, width - 1)),
        is_tested_below=np.zeros((node_count, width), np.uint8),
        squared_errors=np.empty(node_count),
        parameter_counts=np.empty(node_count),
        is_collapsed=np.empty(node_count, np.uint8),
        parents=np.full(node_count, NONE, np.int32),
        smoothing=smoothing,
        leaf_coefficients=np.empty((node_count // 2 + 1, width - 1)),
        node_stack=np.empty(node_count + 2, np.int32),
        cross_products=np.empty((level_count, width, width)),
        sweep_matrix=np.empty(width * width),
        candidate_columns=np.empty(width + 1, np.int32),
        is_selected=np.empty(width, np.int32),
    )
    coefficients = state.leaf_coefficients[: fit_nodes(state)] * target_scale
    compact_tree(grower.nodes, 0, np.empty(node_count, np.int32))
    coefficients[:, -1] += mean
    return LinearLeafModel(tree=grower.to_trees(roots), design=design, coefficients=coefficients)
