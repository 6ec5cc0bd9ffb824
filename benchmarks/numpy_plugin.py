"""A plugin in plain NumPy, which declares no capabilities and holds the GIL."""

import numpy as np

import matai


class NearestCentroidModel(matai.Model):
    centroids: np.ndarray
    scale: np.ndarray

    def infer(self, data):
        distances = (((data.X[:, None] - self.centroids) / self.scale) ** 2).mean(axis=2)
        weights = np.exp(distances.min(axis=1, keepdims=True) - distances)
        return weights / weights.sum(axis=1, keepdims=True)


class NearestCentroid(matai.Learner):
    """The class with the nearest mean, on standardized features."""

    name = "numpy_plugin"

    def train(self, data, seed):
        centroids = np.tile(data.X.mean(axis=0), (len(data.classes), 1))
        for class_index in np.unique(data.y):
            centroids[class_index] = data.X[data.y == class_index].mean(axis=0)
        scale = np.where(np.ptp(data.X, axis=0) > 0, data.X.std(axis=0), 1)
        return NearestCentroidModel(centroids=centroids, scale=scale)
