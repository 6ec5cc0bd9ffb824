"""Bootstrap sampling, and growth of one tree per sample."""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, call, helper, inlined, kernel
from matai.trees.kernels.growth_state import DONE, GrowthState
from matai.trees.kernels.random import draw_integer, draw_uniform, seed_random

SAMPLING_STREAM = 1 << 31


class Bootstrap(Struct):
    """The state for sampling rows with replacement, in proportion to their weights.

    Groups are sampled uniformly as units, and their rows keep their weights. If `sample_size` is 0,
    `sample_weights` is left unchanged.
    """

    cumulative_weights: Floats
    is_uniform: bool
    # The number of rows or groups to sample from, the number of draws, and the draws of each.
    population_size: int
    sample_size: int
    draw_counts: Floats
    random_state: Longs
    row_count: int
    sample_weights: Floats
    is_grouped: bool
    groups: Ints
    weights: Floats


class BaggingState(Struct):
    """The inputs and progress of `grow_bagged_trees`."""

    growth: GrowthState
    grow_tree: int
    bootstrap: Bootstrap
    # The distinct table rows in ascending order.
    rows: Ints
    row_count: int
    # If the population repeats or reorders them: each of its rows' index in `rows`, and a buffer
    # for the sample's weights in the order of `rows`.
    is_reordered: bool
    row_positions: Ints
    reordered_weights: Floats
    seeds: Longs
    roots: Ints
    member_count: int
    completed_count: int


@inlined
def _draw_weighted_index(bootstrap: Bootstrap) -> int:
    cumulative_weights = bootstrap.cumulative_weights
    target_weight = (
        draw_uniform(bootstrap.random_state) * cumulative_weights[bootstrap.row_count - 1]
    )
    low = 0
    high = bootstrap.row_count - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (
            (middle + 1, high) if cumulative_weights[middle] <= target_weight else (low, middle)
        )
    return low


@helper
def _draw_sample(bootstrap: Bootstrap, seed: int) -> None:
    if not bootstrap.sample_size:
        return
    draw_counts = bootstrap.draw_counts
    random_state = bootstrap.random_state
    population_size = bootstrap.population_size
    seed_random(random_state, seed)
    random_state[0] += SAMPLING_STREAM
    for unit in range(population_size):
        draw_counts[unit] = 0.0
    for _ in range(bootstrap.sample_size):
        unit = (
            draw_integer(random_state, population_size)
            if bootstrap.is_uniform
            else _draw_weighted_index(bootstrap)
        )
        draw_counts[unit] += 1
    if bootstrap.is_grouped:
        for row in range(bootstrap.row_count):
            bootstrap.sample_weights[row] = (
                draw_counts[bootstrap.groups[row]] * bootstrap.weights[row]
            )


@kernel
def draw_bootstrap_counts(bootstrap: Bootstrap, seed: int) -> None:
    """Draw the sample for `seed` into `bootstrap.draw_counts` and `bootstrap.sample_weights`."""
    _draw_sample(bootstrap, seed)


@inlined
def load_rows(growth: GrowthState, rows: Ints, weights: Floats, row_count: int) -> None:
    """Set the training rows of the next tree that `growth` grows.

    Copies the first `row_count` table indices in `rows`, and their `weights`, to `growth.arena`.
    Rows of zero weight are skipped.
    """
    top = 0
    arena_rows = growth.arena.rows
    arena_weights = growth.arena.weights
    for index in range(row_count):
        arena_rows[top] = rows[index]
        arena_weights[top] = weights[index]
        top += weights[index] > 0
    growth.arena.top = top


@kernel
def grow_bagged_trees(state: BaggingState) -> int:
    """Grow a tree for each remaining seed in `state`, and return a status. A later call resumes."""
    growth = state.growth
    while state.completed_count < state.member_count:
        _draw_sample(state.bootstrap, state.seeds[state.completed_count])
        weights = state.bootstrap.sample_weights
        if state.is_reordered:
            reordered_weights = state.reordered_weights
            row_positions = state.row_positions
            for index in range(state.row_count):
                reordered_weights[index] = 0.0
            for index in range(state.bootstrap.row_count):
                reordered_weights[row_positions[index]] += weights[index]
            weights = reordered_weights
        load_rows(growth, state.rows, weights, state.row_count)
        seed_random(growth.search.selection.random_state, state.seeds[state.completed_count])
        state.roots[state.completed_count] = growth.nodes.count
        status: int = call(state.grow_tree, growth)
        if status != DONE:
            return status
        state.completed_count += 1
    return DONE
