"""The multilayer perceptron."""

import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np

import matai
from matai import Design, Floats, Schema, require
from matai.helpers.arrays import Array
from matai.helpers.formatting import escape_control_characters
from matai.helpers.linear import ABSENT_CLASS_RAW_SCORE, apply_link
from matai.helpers.models import format_importance_table, normalize_importances, require_array
from matai.helpers.preprocessing import compute_weighted_std


class MlpModel(matai.Model):
    """ReLU hidden layers, and a linear output layer of raw scores."""

    stored_name = "Network"

    design: Design
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    def infer(self, data: matai.Dataset) -> Floats:
        activations = self.design.matrix(data) @ self.weights[0] + self.biases[0]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            activations = np.maximum(activations, 0) @ weights + biases
        return apply_link(activations, self.schema)

    def _get_layer_sizes(self) -> list[int]:
        return [len(self.design), *map(len, self.biases)]

    def size(self) -> int:
        return sum(array.size for array in (*self.weights, *self.biases))

    def training_importances(self) -> dict[str, float]:
        """Garson (1991): sum the products of absolute weights over the paths from each input."""
        path_sums = np.ones(len(self.biases[-1]))
        for weights in reversed(self.weights):
            path_sums = np.abs(weights) @ path_sums
        importances = np.bincount(self.design.feature_indices, path_sums, len(self.schema.features))
        return normalize_importances(self.schema.names, importances.astype(np.float64))

    def describe(self) -> str:
        units = ", ".join(map(str, self._get_layer_sizes()))
        title = (
            f"mlp for {self.schema.target.name}: layers of {units} units, {self.size():,} weights"
        )
        return "\n\n".join([escape_control_characters(title), *format_importance_table(self)])

    def check(self, schema: Schema) -> None:
        require(isinstance(self.design, Design), "design is missing")
        shapes = pairwise(self._get_layer_sizes())
        for weights, shape in zip(self.weights, shapes, strict=True):
            require_array(weights, np.float64, shape, "weights")


class Mlp(matai.Learner):
    """Multilayer perceptron.

    Rumelhart, Hinton and Williams (1986), with scikit-learn's Adam optimiser and ReLU units.
    Numeric features and targets are standardised, and missing values are imputed with the mean or
    mode. Weka's MultilayerPerceptron has sigmoid units and updates after each row, so agreement is
    statistical.
    """

    name = "mlp"
    known_as = ("MultilayerPerceptron", "MLPClassifier", "MLPRegressor")
    capabilities = replace(matai.ANY_DATA, releases_gil=False)

    hidden: tuple[int, ...] = matai.param((64,), "The number of units in each hidden layer.")
    iterations: int = matai.param(200, "The maximum number of epochs.", ge=1)
    learning_rate: float = matai.param(0.005, "Adam's step size.", gt=0, le=1)
    l2: float = matai.param(0.1, "The L2 penalty on the weights: scikit-learn's alpha.", ge=0)

    def list_lazy_dependencies(self) -> tuple[str, ...]:
        return ("sklearn",)

    def completed(self, builder: matai.Builder) -> Mlp:
        if min(self.hidden, default=1) < 1:
            raise matai.SpecError(
                f"`hidden` is {list(self.hidden)}. Give each hidden layer one unit or more.",
                ("hidden",),
            )
        return self

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        design = Design.of(data, "numbers")
        # The class frequencies, or the mean of a numeric target.
        prior = data.prior()
        baseline = prior
        if data.classes:
            baseline = np.log(np.maximum(prior, np.exp(ABSENT_CLASS_RAW_SCORE)))
        if not (len(design) and np.ptp(data.y)):
            weights = [np.zeros((len(design), len(baseline)))]
            biases = [baseline]
        elif data.classes:
            weights, biases = self._fit_layers(design, data, data.y, seed)
            weights[-1], biases[-1] = _expand_output_layer(weights[-1], biases[-1], prior, baseline)
        else:
            std = compute_weighted_std(data.y, data.weights, prior[0])
            weights, biases = self._fit_layers(design, data, (data.y - prior[0]) / std, seed)
            weights[-1] = std * weights[-1]
            biases[-1] = baseline + std * biases[-1]
        if len(data.classes) == 2:
            weights[-1] = np.diff(weights[-1])
            biases[-1] = np.diff(biases[-1])
        return MlpModel(design=design, weights=tuple(weights), biases=tuple(biases))

    def _fit_layers(
        self, design: Design, data: matai.Dataset, targets: Array, seed: int
    ) -> tuple[list[Floats], list[Floats]]:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        estimator_class = MLPClassifier if data.classes else MLPRegressor
        network = estimator_class(
            hidden_layer_sizes=self.hidden,
            alpha=self.l2,
            learning_rate_init=self.learning_rate,
            max_iter=self.iterations,
            # Larger tables take larger batches, to amortise the interpreter's overhead per step.
            batch_size=min(len(data), max(200, len(data) // 32)),
            random_state=seed,
        )
        matrix = design.matrix(data)
        weights = data.weights.copy() if np.ptp(data.weights) else None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            network.fit(
                matrix if design.is_sparse else np.ascontiguousarray(matrix), targets, weights
            )
        # scikit-learn converts KeyboardInterrupt to a warning and stops training.
        if any("interrupted" in str(warning.message) for warning in caught):
            raise KeyboardInterrupt
        return network.coefs_, network.intercepts_


def _expand_output_layer(
    weights: Floats, biases: Floats, prior: Floats, baseline: Floats
) -> tuple[Floats, Floats]:
    """Return the layer with a unit for every class. An unobserved one scores its `baseline`."""
    observed_classes = np.flatnonzero(prior)
    # With two observed classes, scikit-learn has a unit only for the second.
    outputs = observed_classes[-len(biases) :]
    expanded_weights = np.zeros((len(weights), len(prior)))
    expanded_weights[:, outputs] = weights
    expanded_biases = np.where(prior, 0.0, baseline)
    expanded_biases[outputs] = biases
    return expanded_weights, expanded_biases


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Mlp]
