"""A model's decision regions over two features."""

import numpy as np

from matai.base.arrays import Floats
from matai.base.errors import MataiError, quote_text
from matai.columns.schema import Attribute
from matai.components.model import Model, remap_class_codes
from matai.data.dataset import Dataset
from matai.data.preparation import drop_missing_targets
from matai.plotting.charts import Chart

GRID_RESOLUTION = 150
MAX_POINTS = 2000
MAX_CATEGORIES = 40


def _compute_median_or_mode(feature: Attribute, data: Dataset) -> float:
    values = data.column(feature.name)
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return np.nan
    if feature.has_labels:
        return float(np.bincount(finite_values.astype(np.intp)).argmax())
    return float(np.median(finite_values))


def _make_grid_values(feature: Attribute, data: Dataset) -> Floats:
    values = data.column(feature.name)
    finite_values = values[np.isfinite(values)]
    is_constant = not len(finite_values) or not np.ptp(finite_values)
    if is_constant or len(feature.labels) > MAX_CATEGORIES:
        raise MataiError(
            f"Feature {quote_text(feature.name)} does not vary, or has over {MAX_CATEGORIES} "
            "categories. Choose another feature."
        )
    if feature.has_labels:
        return np.arange(float(len(feature.labels)))
    margin = np.ptp(finite_values) / 20
    return np.linspace(finite_values.min() - margin, finite_values.max() + margin, GRID_RESOLUTION)


def _sample_points(data: Dataset, features: list[Attribute], classes: tuple[str, ...]) -> Floats:
    """Return [x, y, target] of up to `MAX_POINTS` rows, with jitter on categorical features."""
    generator = np.random.default_rng(0)
    sample = data.take(generator.permutation(len(data))[:MAX_POINTS])
    coordinates = []
    for feature in features:
        jitter = generator.uniform(-0.3, 0.3, len(sample))
        values = sample.column(feature.name)
        coordinates.append(values + jitter if feature.has_labels else values)
    targets = remap_class_codes(classes, sample.y, data.classes) if classes else sample.y
    return np.array([*coordinates, targets], np.float64)


def build_regions_chart(model: Model, data: Dataset, x_name: str, y_name: str) -> Chart:
    """Return the predictions of `model` over the features `x_name` and `y_name`, with `data`.

    The other features are fixed at their medians or modes.
    """
    data = drop_missing_targets(data)
    x_feature = data.get_attribute(x_name)
    y_feature = data.get_attribute(y_name)
    if x_feature == y_feature or not {x_feature.name, y_feature.name} <= set(model.schema.names):
        raise MataiError(
            "Name two different features that the model uses, not "
            f"{quote_text(x_name)} and {quote_text(y_name)}."
        )
    x_values = _make_grid_values(x_feature, data)
    y_values = _make_grid_values(y_feature, data)
    x_grid, y_grid = np.meshgrid(x_values, y_values)
    fixed_columns = {
        feature: [_compute_median_or_mode(feature, data)]
        for feature in map(data.get_attribute, model.schema.names)
        if feature not in (x_feature, y_feature)
    }
    reference_row = data.take([0]).with_columns(fixed_columns)
    grid_rows = reference_row.take(np.zeros(x_grid.size, np.intp)).compact()
    grid_rows = grid_rows.with_columns({x_feature: x_grid.ravel(), y_feature: y_grid.ravel()})
    predictions = model.predict_codes(grid_rows).reshape(x_grid.shape)
    # The model's class order determines the colours, as in its other plots.
    classes = tuple(dict.fromkeys((*model.classes, *data.classes))) if data.classes else ()
    if classes:
        predictions = remap_class_codes(classes, predictions, model.classes)
    return Chart(
        kind="regions",
        title="with the other attributes at typical values" if fixed_columns else "",
        x_label=x_feature.name,
        y_label=y_feature.name,
        series_names=classes,
        values=predictions.astype(np.float64),
        x_values=x_values,
        y_values=y_values,
        labels=tuple(x_feature.labels),
        y_tick_labels=tuple(y_feature.labels),
        has_date_axis=x_feature.kind == "date",
        has_date_y_axis=y_feature.kind == "date",
        value_range=(float(data.y.min()), float(data.y.max())),
        points=_sample_points(data, [x_feature, y_feature], classes),
    )
