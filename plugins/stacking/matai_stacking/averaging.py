"""The default combiner for a numeric target."""

from dataclasses import replace

import numpy as np

import matai
from matai import Floats
from matai.helpers.formatting import format_text_table
from matai.helpers.models import require_array

# The weight of the row that holds the members' weights to a sum of 1, with residuals scaled to 1.
SUM_PENALTY = 1e4


class WeightedMeanModel(matai.Model):
    stored_name = "WeightedMeanModel"

    weights: Floats

    def infer(self, data: matai.Dataset) -> Floats:
        return data.X @ self.weights

    def size(self) -> int:
        return len(self.weights)

    def describe(self) -> str:
        pairs = zip(self.schema.names, self.weights, strict=True)
        rows = [[name, f"{weight:.3f}"] for name, weight in pairs]
        return f"a weighted mean\n\n{format_text_table(['Member', 'Weight'], rows)}"

    def check(self, schema: matai.Schema) -> None:
        require_array(self.weights, np.float64, (len(schema.features),), "weights")


class WeightedMean(matai.Learner):
    """Least squares with non-negative weights that sum to 1 (Breiman, 1996).

    By convexity, its squared error on any rows is at most that of the worst member.
    """

    name = "weighted_mean"
    capabilities = replace(matai.ANY_DATA, classification=False)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        from scipy.optimize import nnls

        residuals = data.X - data.y[:, None]
        residuals = residuals / (np.abs(residuals).max() or 1)
        residuals *= np.sqrt(data.weights / data.weights.sum())[:, None]
        matrix = np.vstack([residuals, np.full(len(data.features), SUM_PENALTY)])
        weights = nnls(matrix, np.append(np.zeros(len(data)), SUM_PENALTY))[0]
        return WeightedMeanModel(weights=weights / weights.sum())
