"""Generated datasets with two classes, a few interacting features, and noisy labels."""

from itertools import product

import numpy as np
import pandas as pd

import matai


def _add_target(frame: pd.DataFrame, X: np.ndarray, name: str) -> matai.Dataset:
    generator = np.random.default_rng(1)
    signal = X[:, :10] @ np.linspace(1, 0.2, 10) + X[:, 0] * X[:, 1]
    signal += 0.5 * signal.std() * generator.normal(size=len(X))
    frame = frame.assign(outcome=pd.Categorical(np.where(signal > np.median(signal), "yes", "no")))
    return matai.Dataset.from_pandas(frame, name=name)


def make_dense_dataset(
    row_count: int, feature_count: int = 30, name: str = "dense"
) -> matai.Dataset:
    X = np.random.default_rng(0).normal(size=(row_count, feature_count)).round(6)
    return _add_target(pd.DataFrame(X).add_prefix("x"), X, name)


def make_sparse_dataset(name: str) -> matai.Dataset:
    generator = np.random.default_rng(0)
    densities = np.where(np.arange(500) < 10, 0.3, 0.03)
    X = generator.poisson(3, (20_000, 500)) * (generator.random((20_000, 500)) < densities)
    return _add_target(pd.DataFrame(X).add_prefix("x"), X, name)


def make_high_cardinality_dataset(name: str) -> matai.Dataset:
    generator = np.random.default_rng(0)
    codes = generator.integers(200, size=(20_000, 12))
    frame = pd.DataFrame(codes).add_prefix("x").astype("category")
    return _add_target(frame, generator.normal(size=200)[codes], name)


def make_many_category_dataset(row_count: int, category_count: int) -> matai.Dataset:
    """Return nine numeric features, and one informative feature with `category_count` values."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(row_count, 10)).round(6)
    codes = generator.permutation(row_count) % category_count
    X[:, 0] = 3 * generator.normal(size=category_count)[codes]
    frame = pd.DataFrame(X).add_prefix("x").assign(x0=pd.Categorical(codes))
    return _add_target(frame, X, "many-categories")


def make_text_dataset(row_count: int) -> matai.Dataset:
    """Return texts of 80 words from a Zipf distribution, whose ranks depend a little on class."""
    generator = np.random.default_rng(0)
    vocabulary = np.array(["".join(letters) for letters in product("bcdfghklmnprst", repeat=4)])
    frequencies = 1 / np.arange(1, len(vocabulary) + 1)
    ranks = generator.choice(len(vocabulary), (row_count, 80), p=frequencies / frequencies.sum())
    y = generator.integers(2, size=(row_count, 1))
    is_topical = generator.random(ranks.shape) < 0.05
    ranks = np.where(is_topical, 100 + 100 * y + generator.integers(150, size=ranks.shape), ranks)
    frame = pd.DataFrame(
        {
            "text": [" ".join(words) for words in vocabulary[ranks]],
            "outcome": pd.Categorical(np.where(y[:, 0], "yes", "no")),
        }
    )
    return matai.Dataset.from_pandas(frame, name="texts", types={"text": "string"})


GENERATORS = {
    "100k-rows": lambda name: make_dense_dataset(100_000, name=name),
    "1m-rows": lambda name: make_dense_dataset(1_000_000, name=name),
    "2000-columns": lambda name: make_dense_dataset(2000, 2000, name),
    "mostly-zeros": make_sparse_dataset,
    "many-labels": make_high_cardinality_dataset,
}
