"""Partial dependence (Friedman, 2001): the mean prediction as one feature varies."""

from collections.abc import Iterator, Sequence

import numpy as np

from matai.base.arrays import Array, Floats
from matai.columns.schema import Attribute
from matai.components.model import Model
from matai.data.dataset import Dataset
from matai.plotting.charts import MAX_BARS, Chart

# The mean is over at most MAX_SAMPLE_ROWS rows, at each of POINT_COUNT values of the feature.
MAX_SAMPLE_ROWS = 2_000
POINT_COUNT = 16
# That sample is stratified by the predictions of at most this many rows.
MAX_SCORED_ROWS = 30_000


def iter_partial_dependence(
    model: Model, data: Dataset, features: Sequence[Attribute], seed: int
) -> Iterator[Chart]:
    """Yield the partial dependence of `model` on each of `features`, averaged over `data`."""
    score_order = None
    if features and len(data) > MAX_SAMPLE_ROWS:
        candidates = np.random.default_rng(seed).permutation(len(data))[:MAX_SCORED_ROWS]
        scores = model.scores(data.take(candidates))
        score_order = candidates[np.lexsort((scores.max(axis=1), scores.argmax(axis=1)))]
    for feature in features:
        yield _build_chart(model, data, feature, score_order)


def _build_chart(
    model: Model, data: Dataset, feature: Attribute, score_order: Array | None
) -> Chart:
    values = data.column(feature.name)
    edges = None
    if feature.has_labels:
        points = np.arange(len(feature.labels), dtype=np.float64)
        codes = np.nan_to_num(values).astype(np.intp)
    else:
        edges, points, codes = _bin_by_quantile(values)
    # The last bin is for missing values.
    bins = np.where(np.isfinite(values), codes, len(points))
    bin_weights = np.bincount(bins, data.weights, len(points) + 1)
    sample = (data if score_order is None else _sample_rows(data, bins, score_order)).compact()
    grid = np.append(points, np.nan)
    means = np.zeros((len(grid), model.schema.output_count))
    for index in np.argsort(-bin_weights, kind="stable")[:MAX_BARS]:
        rows = sample.with_columns({feature: np.full(len(sample), grid[index])})
        means[index] = np.average(model.scores(rows), axis=0, weights=sample.weights)
    series_names = [f"p({label})" for label in model.classes] or [data.target.name]
    series_indices = list(range(len(series_names)))
    if data.positive is not None and model.classes == data.classes:
        series_indices = [data.positive]
    return Chart.from_effect(
        feature,
        [series_names[index] for index in series_indices],
        feature.labels if edges is None else edges,
        means.T[series_indices],
        bin_weights.astype(np.float64),
        points=None if edges is None else points,
    )


def _bin_by_quantile(values: Floats) -> tuple[Floats, Floats, Array]:
    """Return the bin edges, each bin's median, and each value's bin. Halving avoids overflow."""
    is_finite = np.isfinite(values)
    halves = values[is_finite] / 2 if is_finite.any() else np.zeros(1)
    edges = np.unique(np.quantile(halves, np.linspace(0, 1, POINT_COUNT + 1))) * 2
    if len(edges) == 1:
        edges = edges.repeat(2)
    codes = edges[1:-1].searchsorted(values)
    medians = edges[1:].copy()
    for index in np.unique(codes[is_finite]):
        medians[index] = np.median(values[is_finite & (codes == index)] / 2) * 2
    return edges, medians, codes


def _sample_rows(data: Dataset, bins: Array, score_order: Array) -> Dataset:
    """Return a systematic sample, stratified by `bins` and then by prediction."""
    order = score_order[np.argsort(bins[score_order], kind="stable")]
    cumulative_weights = np.cumsum(data.weights[order])
    offsets = (np.arange(MAX_SAMPLE_ROWS) + 0.5) / MAX_SAMPLE_ROWS * cumulative_weights[-1]
    return data.take(order[cumulative_weights.searchsorted(offsets)], np.ones(MAX_SAMPLE_ROWS))
