"""Scoring a prediction node and updating its rows, by AdaBoost or by LogitBoost."""

import math

from matai import Floats
from matai.kernels import helper, inlined, offset_pointer
from matai_adtree.state import BoostingState

MAX_RESPONSE = 4.0


@helper
def gather_node_weights(state: BoostingState, node: int) -> bool:
    """Gather the row weights and class weights of `node`. Return whether its search is stale."""
    rows = offset_pointer(state.rows, state.start[node])
    node_row_weights = state.node_row_weights
    boosting_weights = state.boosting_weights
    class_index = state.class_index
    update_rounds = state.last_update_round
    negative_weight = 0.0
    positive_weight = 0.0
    latest_round = 0
    for index in range(state.size[node]):
        row = rows[index]
        weight = boosting_weights[row]
        node_row_weights[index] = weight
        positive_weight += weight * class_index[row]
        negative_weight += weight * (1 - class_index[row])
        latest_round = update_rounds[row] if update_rounds[row] > latest_round else latest_round
    state.negative_weight = negative_weight
    state.positive_weight = positive_weight
    return bool(latest_round >= state.last_search_round[node])


@inlined
def set_responses(state: BoostingState, row: int) -> None:
    """Set LogitBoost's working weight and response of `row` for each class."""
    raw_scores = offset_pointer(state.raw_scores, row * state.score_count)
    responses = offset_pointer(state.search.targets.responses, 2 * row * state.score_count)
    max_score = -math.inf
    normalizer = 0.0
    for column in range(state.score_count):
        max_score = raw_scores[column] if raw_scores[column] > max_score else max_score
    for column in range(state.score_count):
        responses[2 * column] = math.exp(raw_scores[column] - max_score)
        normalizer += responses[2 * column]
    for column in range(state.score_count):
        probability = responses[2 * column] / normalizer
        is_actual = column == state.class_index[row]
        likelihood = probability if is_actual else 1 - probability
        magnitude = 1 / likelihood if likelihood * MAX_RESPONSE > 1 else MAX_RESPONSE
        responses[2 * column] = (1 - probability if is_actual else probability) / magnitude
        responses[2 * column + 1] = magnitude if is_actual else -magnitude


@inlined
def _score_logit_node(state: BoostingState, node: int, scores: Floats) -> None:
    rows = offset_pointer(state.rows, state.start[node])
    score_count = state.score_count
    responses = state.search.targets.responses
    mean = 0.0
    for column in range(score_count):
        weight = 0.0
        moment = 0.0
        for index in range(state.size[node]):
            offset = 2 * (rows[index] * score_count + column)
            weight += state.sample_weights[rows[index]] * responses[offset]
            moment += state.sample_weights[rows[index]] * responses[offset] * responses[offset + 1]
        scores[column] = moment / weight if weight > 0 else 0.0
        mean += scores[column] / score_count
    for column in range(score_count):
        scores[column] = (score_count - 1) / score_count * (scores[column] - mean)
    for index in range(state.size[node]):
        for column in range(score_count):
            state.raw_scores[rows[index] * score_count + column] += scores[column]
        set_responses(state, rows[index])


@helper
def score_node(state: BoostingState, node: int, scores: Floats) -> None:
    """Write this round's increments for `node` to `scores`, and reweight the node's rows."""
    rows = offset_pointer(state.rows, state.start[node])
    if state.is_logit:
        _score_logit_node(state, node, scores)
    else:
        gather_node_weights(state, node)
        scores[0] = 0.5 * math.log((state.positive_weight + 1) / (state.negative_weight + 1))
        positive_factor = math.exp(-scores[0])
        negative_factor = math.exp(scores[0])
        for index in range(state.size[node]):
            state.boosting_weights[rows[index]] *= (
                positive_factor if state.class_index[rows[index]] else negative_factor
            )
    for index in range(state.size[node]):
        state.last_update_round[rows[index]] = state.round_count
