"""Small generated datasets on which to check components."""

from collections.abc import Callable

import numpy as np

from matai.columns.column import Column
from matai.columns.schema import Attribute
from matai.columns.table import Table
from matai.components.capabilities import Capabilities
from matai.data.dataset import Dataset

# A check's title, the hint that is shown if it fails, and the function that runs it.
CheckCase = tuple[str, str, Callable[[], None]]

ROW_COUNT = 120
CATEGORICAL_FEATURE = Attribute("shade", "nominal", ("red", "green", "blue", "grey"))


def assert_true(condition: object, message: str) -> None:
    """Raise `AssertionError(message)` if `condition` is false, even under `python -O`."""
    if not condition:
        raise AssertionError(message)


def get_class_counts(capabilities: Capabilities) -> dict[str, int]:
    """Return, by task, the `class_count` of the sample dataset for `capabilities`."""
    return {"classification": 3 if capabilities.multiclass else 2, "regression": 0}


def make_sample_dataset(
    capabilities: Capabilities, class_count: int, seed: int = 0, missing_fraction: float = 0
) -> Dataset:
    """Return a learnable dataset with the feature types that `capabilities` accepts.

    A `class_count` of 0 gives a numeric target. Each feature value is missing with probability
    `missing_fraction`. The last category of `CATEGORICAL_FEATURE` occurs in no row.
    """
    generator = np.random.default_rng(seed)
    signal = np.arange(ROW_COUNT) % (class_count or 3)
    columns = []
    if capabilities.numeric:
        for name, noise_std in (("near", 0.3), ("far", 2.0)):
            values = 10 + signal + noise_std * generator.normal(size=ROW_COUNT)
            columns.append((Attribute(name), values))
    if capabilities.nominal:
        is_informative = generator.random(ROW_COUNT) < 0.85
        codes = np.where(is_informative, signal, generator.integers(3, size=ROW_COUNT))
        columns.append((CATEGORICAL_FEATURE, codes.astype(np.float64)))
    for _, values in columns:
        values[generator.random(ROW_COUNT) < missing_fraction] = np.nan
    if class_count:
        target = Attribute("outcome", "nominal", tuple("abc"[:class_count]))
        columns.append((target, signal.astype(np.float64)))
    else:
        columns.append((Attribute("outcome"), signal + 0.1 * generator.normal(size=ROW_COUNT)))
    return Dataset.from_table(Table(Column(*column) for column in columns), "sample")


def with_constant_column(data: Dataset, name: str, value: float) -> Dataset:
    """Return a copy of `data` in which column `name` equals `value` in every row."""
    constant = np.full(len(data), value)
    columns = (
        Column(attribute, constant if attribute.name == name else data.column(attribute.name))
        for attribute in data.attributes
    )
    return Dataset.from_table(Table(columns), data.name)
