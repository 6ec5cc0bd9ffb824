"""Measurements of a model that need its learner to be refitted on inner folds.

Each is computed on first use from the model's training context, and cached in its metadata.
Saving or copying a model keeps what has been computed, and computes nothing more.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from matai.base.arrays import Floats, one_hot
from matai.base.errors import MataiError
from matai.base.seeds import derive_seed
from matai.base.tables import format_text_table
from matai.base.user_warnings import suppress_warnings
from matai.components.evaluator import Predictions
from matai.components.metadata import TrainingContext, get_metadata
from matai.components.model import Model, align_scores, normalize_importances
from matai.data.dataset import Dataset
from matai.data.folds import count_independent_units, draw_sample_mask
from matai.data.preparation import prepare_training_data
from matai.data.validation import iter_inner_folds
from matai.inspection.evaluation import (
    build_predictions,
    build_round_error_charts,
    iter_evaluation_charts,
)
from matai.inspection.partial_dependence import iter_partial_dependence
from matai.inspection.risk_calibration import fit_risk_curve, has_points_scorecard
from matai.plotting.charts import MAX_BARS, Chart

IMPORTANCE_FOLD_COUNT = 3
RISK_FOLD_COUNT = 5
MIN_INDEPENDENT_UNITS = 10
MAX_REFIT_ROWS = 30_000
TARGET_HELD_OUT_ROWS = 2_000
MAX_PERMUTED_FEATURES = 100
MAX_EFFECT_CHARTS = 6
MAX_LISTED_FEATURES = 20


@dataclass
class _PermutationResult:
    # By feature: the mean rise in squared error when it is permuted, and its standard error.
    loss_increases: dict[str, tuple[float, float]] = field(default_factory=dict)
    fold_predictions: list[Predictions] = field(default_factory=list)
    round_charts: tuple[Chart, ...] = ()


# Importances and charts come from the same refits.
_permutation_results: WeakKeyDictionary[Model, _PermutationResult] = WeakKeyDictionary()


def get_cached[Result](
    model: Model, name: str, compute: Callable[[Model, TrainingContext], Result | None]
) -> Result | None:
    """Return the inspection result `name` of `model`, which `compute` gives on first use.

    `compute` gets the prepared training rows. Without a training context it is never called.
    """
    metadata = get_metadata(model)
    if metadata.training and name not in metadata.inspection:
        with suppress_warnings():
            context = metadata.training
            data = prepare_training_data(context.data, context.accepts_text)
            seed = derive_seed(context.seed, "importance")
            metadata.inspection[name] = compute(model, context._replace(data=data, seed=seed))
    return metadata.inspection.get(name)


def iter_refits(
    context: TrainingContext, fold_count: int
) -> Iterator[tuple[Model, Dataset, Dataset]]:
    """Yield a refitted model for each inner fold, with its training and its held-out rows.

    This is the only function that trains in order to inspect a model.
    """
    data = context.data
    if count_independent_units(data) < MIN_INDEPENDENT_UNITS:
        return
    if len(data) > MAX_REFIT_ROWS:
        data = data.take(draw_sample_mask(data, MAX_REFIT_ROWS / len(data), context.seed))
    for training, held_out in iter_inner_folds(data, fold_count, context.seed):
        yield context.fit(training, context.seed), training, held_out


def measure_importances(model: Model) -> dict[str, float] | None:
    """Return permutation importances, or None if rows are too few or no feature matters."""
    return get_cached(model, "importances", _compute_importances)


def build_held_out_charts(model: Model) -> dict[str, tuple[Chart, ...]]:
    """Return the charts of importance, partial dependence and evaluation, by heading."""
    return get_cached(model, "charts", _compute_charts) or {}


def fit_risks(model: Model) -> Floats | None:
    """Return the slope and intercept that calibrate a points scorecard out of fold, if any."""
    return get_cached(model, "risk_curve", _compute_risk_curve)


def measure_on_held_out_rows(model: Model) -> None:
    """Compute everything that needs refits, so that a saved `model` has all of its page."""
    measure_importances(model)
    build_held_out_charts(model)
    fit_risks(model)


def tabulate_importances(model: Model) -> tuple[list[str], list[list[str]]]:
    """Return the headers and rows of a table of the features that matter to `model`."""
    importances = model.importances()
    rows = [[name, f"{fraction:.1%}"] for name, fraction in importances.items() if fraction]
    title = "Importance" if measure_importances(model) else "Importance in training"
    return ["Attribute", title], rows


def format_importance_table(model: Model) -> list[str]:
    """Return, for `describe`, one text table of the leading features, or none if none matters."""
    headers, rows = tabulate_importances(model)
    return [format_text_table(headers, rows[:MAX_LISTED_FEATURES])] if rows else []


def _compute_importances(model: Model, context: TrainingContext) -> dict[str, float] | None:
    if not any(model.training_importances().values()):
        return None
    loss_increases = _permute_features(model, context).loss_increases
    if not loss_increases:
        return None
    means, errors = np.array([loss_increases.get(name, (0, 0)) for name in model.schema.names]).T
    # Subtracting one standard error keeps most noise features at zero.
    if (means - errors).max() > 0:
        means = means - errors
    return normalize_importances(model.schema.names, means)


def _permute_features(model: Model, context: TrainingContext) -> _PermutationResult:
    """Return permutation importance (Breiman, 2001), with the predictions of the refits."""
    if model in _permutation_results:
        return _permutation_results[model]
    names = [name for name, fraction in model.training_importances().items() if fraction > 0]
    # A wrapper's model may use computed columns, which any input feature could feed.
    if not names or not set(names) <= set(model.schema.names):
        names = model.schema.names
    try:
        result = _permute_in_folds(names[:MAX_PERMUTED_FEATURES], context)
    except MataiError:
        result = _PermutationResult()
    _permutation_results[model] = result
    return result


def _permute_in_folds(names: list[str], context: TrainingContext) -> _PermutationResult:
    result = _PermutationResult()
    features = [context.data.get_attribute(name) for name in names]
    generator = np.random.default_rng(context.seed)
    fold_increases = []
    fold_weights = []
    for model, training, held_out in iter_refits(context, IMPORTANCE_FOLD_COUNT):
        rows = held_out.take(generator.permutation(len(held_out))[:TARGET_HELD_OUT_ROWS]).compact()
        result.fold_predictions.append(build_predictions(model, rows))
        result.round_charts = result.round_charts or build_round_error_charts(model, training, rows)
        # The rows are in random order, so rolling a column by one permutes it.
        permuted = (
            rows.with_columns({feature: np.roll(rows.column(feature.name), 1)})
            for feature in features
        )
        losses = [_compute_squared_errors(model, permuted_rows) for permuted_rows in permuted]
        baseline = _compute_squared_errors(model, rows)
        fold_increases.append(np.reshape(losses, (-1, len(rows))) - baseline)
        fold_weights.append(rows.weights)
        if sum(map(len, fold_weights)) >= TARGET_HELD_OUT_ROWS:
            break
    if not any(increases.any() for increases in fold_increases):
        return result
    increases = np.concatenate(fold_increases, axis=1)
    weights = np.concatenate(fold_weights)
    fractions = weights / weights.sum()
    means = increases @ fractions
    # `hypot` sums the squares without overflow.
    errors = np.hypot.reduce((increases - means[:, None]) * fractions, axis=1, initial=0)
    result.loss_increases = dict(zip(names, zip(means, errors, strict=True), strict=True))
    return result


def _compute_squared_errors(model: Model, rows: Dataset) -> Floats:
    truth = one_hot(rows.y, len(rows.classes)) if rows.classes else rows.y[:, None]
    scores = align_scores(rows.classes, model.scores(rows), model.classes)
    losses: Floats = ((scores - truth) ** 2).sum(axis=1)
    return losses


def _compute_charts(model: Model, context: TrainingContext) -> dict[str, tuple[Chart, ...]]:
    result = _permute_features(model, context)
    increases = result.loss_increases
    leading_names = sorted(increases, key=lambda name: -increases[name][0])[:MAX_BARS]
    sections: dict[str, tuple[Chart, ...]] = {}
    if leading_names:
        means, errors = np.array([increases[name] for name in leading_names]).T[:, None]
        sections["Importance"] = (
            Chart(
                kind="bars",
                title="Permutation importance on held-out rows, with 95% intervals",
                x_label="Rise in squared error",
                labels=tuple(leading_names),
                values=means,
                error_margins=1.96 * errors,
            ),
        )
    if not model.charts():
        features = [context.data.get_attribute(name) for name in leading_names]
        features = [
            feature
            for feature in features
            if feature.kind != "string" and increases[feature.name][0] > 0
        ]
        sections["The mean prediction as one attribute changes"] = tuple(
            iter_partial_dependence(model, context.data, features[:MAX_EFFECT_CHARTS], context.seed)
        )
    if row_count := sum(len(fold.truth) for fold in result.fold_predictions):
        heading = f"On {row_count:,} held-out rows, from refits on two thirds of the data"
        sections[heading] = (*iter_evaluation_charts(result.fold_predictions), *result.round_charts)
    return {heading: charts for heading, charts in sections.items() if charts}


def _compute_risk_curve(model: Model, context: TrainingContext) -> Floats | None:
    if not has_points_scorecard(model, context.data):
        return None
    try:
        refits = iter_refits(context, RISK_FOLD_COUNT)
        return fit_risk_curve([(refit, held_out) for refit, _, held_out in refits])
    except MataiError:
        return None
