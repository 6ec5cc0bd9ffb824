"""Random tables on which to test components in combination."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from matai.base.arrays import Array, Floats
from matai.columns.column import Column, SparseColumn
from matai.columns.schema import Attribute
from matai.columns.table import Table
from matai.data.dataset import Dataset
from matai.data.roles import TEST_FILE_INDICATOR, Roles

MissingPattern = Literal["none", "training", "test", "both"]

MISSING_PATTERNS: tuple[MissingPattern, ...] = ("none", "training", "test", "both")
MISSING_FRACTION = 0.15
MILLISECONDS_PER_DAY = 86_400_000
# Splitters that read a column name this one in their `example`.
GROUP_COLUMN = "group"


@dataclass(frozen=True)
class TableConfig:
    """A table's properties. A `class_count` of 0 means a numeric target."""

    seed: int
    row_count: int
    class_count: int
    numeric_count: int
    category_counts: tuple[int, ...]
    missing: MissingPattern
    has_text: bool
    has_date: bool
    has_ordinal: bool
    has_weights: bool
    has_groups: bool
    has_costs: bool
    is_sparse: bool
    reverses_classes: bool

    @classmethod
    def sample(cls, generator: np.random.Generator, class_counts: tuple[int, ...]) -> TableConfig:
        """Return a random configuration whose `class_count` is one of `class_counts`."""
        numeric_count = int(generator.choice([0, 1, 3, 3, 6]))
        nominal_count = int(generator.integers(0 if numeric_count else 1, 3))
        return cls(
            seed=int(generator.integers(2**31)),
            row_count=int(generator.choice([12, 40, 40, 80, 160])),
            class_count=int(generator.choice(class_counts)),
            numeric_count=numeric_count,
            category_counts=tuple(generator.choice([2, 3, 9], nominal_count).tolist()),
            missing=MISSING_PATTERNS[generator.integers(len(MISSING_PATTERNS))],
            has_text=generator.random() < 0.2,
            has_date=generator.random() < 0.15,
            has_ordinal=generator.random() < 0.15,
            has_weights=generator.random() < 0.3,
            has_groups=generator.random() < 0.3,
            has_costs=generator.random() < 0.4,
            is_sparse=generator.random() < 0.2,
            reverses_classes=generator.random() < 0.5,
        )

    def describe(self) -> str:
        target = f"{self.class_count} classes" if self.class_count else "a numeric target"
        flags = [name for name, value in vars(self).items() if value is True]
        counts = f"{self.numeric_count} numeric and {len(self.category_counts)} nominal features"
        return ", ".join(
            [f"{self.row_count} rows", counts, target, f"missing={self.missing}", *flags]
        )

    @property
    def test_mask(self) -> Array:
        """The last quarter of the rows."""
        return np.arange(self.row_count) >= self.row_count * 3 // 4

    def build(self, test_seed: int = 0) -> Dataset:
        """Return the table. Another `test_seed` changes the test rows, and no others."""
        training = self._generate_columns(self.seed)
        test = self._generate_columns(self.seed + 1 + test_seed)
        test_mask = self.test_mask
        columns = [
            self._make_column(attribute, np.where(test_mask, test[attribute], values))
            for attribute, values in training.items()
        ]
        group_numbers = np.arange(self.row_count) * 4 // self.row_count
        if self.has_groups:
            group_numbers = np.arange(self.row_count) // max(self.row_count // 20, 1)
        role_columns = [
            Column(TEST_FILE_INDICATOR, test_mask.astype(np.float64)),
            Column(
                Attribute(GROUP_COLUMN, has_explicit_type=True), group_numbers.astype(np.float64)
            ),
        ]
        data = Dataset.from_table(
            Table([*role_columns, *columns]), "table", Roles(ignore=[GROUP_COLUMN])
        )
        if self.has_groups:
            data = data.with_group(GROUP_COLUMN)
        if self.has_weights:
            data = data.with_weights(np.random.default_rng(self.seed).uniform(0.2, 3, len(data)))
        if self.has_costs and self.class_count:
            data = data.with_costs({"b": {"a": 5}})
        return data

    def _make_column(self, attribute: Attribute, values: Floats) -> Column:
        if not (self.is_sparse and attribute.name.startswith("number")):
            return Column(attribute, values)
        row_indices = np.flatnonzero(values).astype(np.int32)
        return SparseColumn(attribute, row_indices, values[row_indices], len(values))

    def _generate_columns(self, seed: int) -> dict[Attribute, Floats]:
        """Return features that depend on a latent level, and then the target."""
        generator = np.random.default_rng(seed)
        level_count = self.class_count or 3
        level_weights = 0.5 ** np.arange(level_count)
        levels = generator.choice(level_count, self.row_count, p=level_weights / sum(level_weights))
        levels[:level_count] = np.arange(level_count)
        columns = self._generate_features(generator, levels)
        has_missing = np.where(
            self.test_mask, self.missing in ("test", "both"), self.missing in ("training", "both")
        )
        for values in columns.values():
            values[has_missing & (generator.random(self.row_count) < MISSING_FRACTION)] = np.nan
        if not self.class_count:
            noise = generator.normal(size=self.row_count)
            target = Attribute("outcome", has_explicit_type=True)
            return columns | {target: 50 + 10 * levels + noise}
        classes = tuple("abcdefgh"[: self.class_count])
        if self.reverses_classes:
            classes = classes[::-1]
            levels = self.class_count - 1 - levels
        return columns | {Attribute("outcome", "nominal", classes): levels.astype(np.float64)}

    def _generate_features(
        self, generator: np.random.Generator, levels: Array
    ) -> dict[Attribute, Floats]:
        def draw_codes(category_count: int) -> Floats:
            noise = generator.integers(category_count, size=len(levels))
            is_informative = generator.random(len(levels)) < 0.6
            return np.where(is_informative, levels % category_count, noise).astype(np.float64)

        columns = {}
        for index in range(self.numeric_count):
            values = np.abs(levels + (0.4 + index) * generator.normal(size=len(levels)))
            if self.is_sparse:
                values[generator.random(len(levels)) < 0.6] = 0
            attribute = Attribute(f"number{index}", has_explicit_type=True)
            columns[attribute] = (values * 10**index).round(2)
        for index, category_count in enumerate(self.category_counts):
            categories = tuple(f"c{code}" for code in range(category_count))
            attribute = Attribute(f"category{index}", "nominal", categories, has_explicit_type=True)
            columns[attribute] = draw_codes(category_count)
        if self.has_ordinal:
            grades = ("low", "middle", "high")
            attribute = Attribute(
                "grade", "nominal", grades, has_explicit_type=True, is_ordinal=True
            )
            columns[attribute] = draw_codes(3)
        if self.has_date:
            days = 19_000 + 100 * draw_codes(4) + generator.integers(100, size=len(levels))
            columns[Attribute("day", "date", has_explicit_type=True)] = days * MILLISECONDS_PER_DAY
        if self.has_text:
            texts = tuple(f"topic{code % 3} detail{code} note" for code in range(12))
            attribute = Attribute("note", "string", texts, has_explicit_type=True)
            columns[attribute] = draw_codes(len(texts))
        return columns
