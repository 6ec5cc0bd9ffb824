"""`Dataset`: an immutable view of a table's rows, with a role for each column."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Array, Floats, Ints, make_read_only
from matai.base.errors import DataError, format_names, quote_text
from matai.base.seeds import compute_fingerprint
from matai.base.text import format_count
from matai.base.user_warnings import log_warning
from matai.columns.column import Column, SparseColumn, ZonedColumn
from matai.columns.limits import check_shape
from matai.columns.schema import Attribute, Schema, Task, find_column
from matai.columns.table import Table, compute_has_missing, to_csr_matrix
from matai.data import derivation
from matai.data.costs import Costs, parse_costs
from matai.data.positive_class import infer_positive_class
from matai.data.roles import (
    TEST_FILE_INDICATOR,
    Roles,
    assign_roles,
    require_no_missing,
    validate_weights,
)

if TYPE_CHECKING:
    import pandas as pd

ColumnName = str | int


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows to train on or predict. Create one with `matai.load` or `Dataset.from_pandas`.

    Fields that begin with an underscore can refer to rows outside this view, and are private to the
    core.
    """

    name: str
    schema: Schema
    # Each row's total weight, already multiplied by its count.
    weights: Floats
    _row_indices: Ints
    _table: Table
    _features: Table
    _target: Column | None = None
    _group: Column | None = None
    # The number of cases that each row represents, until `expand_counts` repeats the rows.
    counts: Floats | None = None
    _positive_class: str | None = None
    _costs: Costs = ()
    # Whether a weight of 1 is one case. Otherwise only the weights' ratios matter.
    _has_absolute_weights: bool = False
    # Whether a learner or model has prepared these rows, so that nested ones can skip the checks.
    _is_prepared: bool = False
    # The filter that produced these rows, and each row's id before any filter. See `lineage`.
    _lineage: Any = None
    _row_ids: Ints | None = None
    _logged_warnings: set[str] = field(default_factory=set)

    @staticmethod
    def from_table(
        table: Table, name: str, roles: Roles | None = None, weights: ArrayLike | None = None
    ) -> Dataset:
        """Return a dataset `name` over `table`, with column `roles` and optional row `weights`."""
        assignment = assign_roles(table, name, roles or Roles(), weights)
        features = assignment.table.select(assignment.feature_indices)
        target = assignment.table.columns[assignment.target_index]
        data = replace(
            Dataset.from_features(features, target.attribute, name),
            _table=assignment.table,
            _target=target,
            _group=assignment.group,
        )
        if assignment.counts is not None:
            data = data.with_counts(assignment.counts)
        return (
            data
            if assignment.weights is None
            else data.with_weights(assignment.weights * data.weights)
        )

    @staticmethod
    def from_features(features: Table, target: Attribute, name: str = "data") -> Dataset:
        """Return a dataset `name` of `features` with no target values, for predicting `target`."""
        weights = make_read_only(np.ones(features.row_count))
        row_indices = np.arange(features.row_count, dtype=np.int32)
        return Dataset(
            name, Schema(features.attributes, target), weights, row_indices, features, features
        )

    @staticmethod
    def from_pandas(
        frame: Any,
        target: ColumnName | None = None,
        *,
        name: str = "data",
        weights: ArrayLike | None = None,
        ignore: Sequence[ColumnName] = (),
        task: Task | None = None,
        types: Mapping[ColumnName, str] | None = None,
        missing: Sequence[object] = (),
        weight: ColumnName | None = None,
        count: ColumnName | None = None,
        group: ColumnName | None = None,
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
    ) -> Dataset:
        """Return a dataset called `name` from a pandas or polars `frame`.

        `weights` is a number for each row, or a column name. `target`, `ignore`, `task`, `types`,
        `missing`, `weight`, `count`, `group` and `costs` are as in `matai.load`.
        """
        from matai.columns.conversion import apply_ordinal_types
        from matai.columns.frames import as_pandas, read_frame

        frame = as_pandas(frame)
        if target is not None and target in list(frame.columns):
            target = str(target)
        if isinstance(weights, str):
            weight = weights
            weights = None
        ignore = [ignore] if isinstance(ignore, str | int) else ignore
        codes = [missing] if isinstance(missing, str | int | float) else missing
        table = read_frame(frame, types or {}, [str(code) for code in codes], ignore)
        roles = Roles(
            target=target,
            ignore=ignore,
            task=task,
            weight=weight,
            count=count,
            group=group,
            has_declared_types=False,
        )
        data = Dataset.from_table(apply_ordinal_types(table, types or {}), name, roles, weights)
        return data.with_costs(costs) if costs else data

    @staticmethod
    def from_liac(contents: Mapping[str, Any], target: ColumnName | None = None) -> Dataset:
        """Return a dataset from the `contents` that liac-arff loads, with the column `target`."""
        from matai.columns.liac import build_table_from_liac

        name = contents.get("relation", "data")
        return Dataset.from_table(build_table_from_liac(contents), name, Roles(target=target))

    def to_pandas(self) -> pd.DataFrame:
        """Return every row and column as a DataFrame, with nominal columns as Categoricals."""
        from matai.columns.frames import convert_table_to_frame

        return convert_table_to_frame(self.compact()._table)

    def to_liac(self) -> dict[str, Any]:
        """Return the dictionary that liac-arff's `dump` takes. It cannot store row weights."""
        from matai.columns.liac import convert_table_to_liac

        if (self.weights != 1).any():
            log_warning(f"{self.name}: liac-arff has no row weights. They are in `data.weights`.")
        return convert_table_to_liac(self.compact()._table, self.name)

    def __len__(self) -> int:
        return len(self._row_indices)

    def __repr__(self) -> str:
        shape = f"{format_count(len(self), 'row')}, {format_count(len(self.features), 'feature')}"
        return f"<Dataset {self.name!r}: {shape}, target {self.target.name!r}>"

    def _repr_html_(self) -> str:
        from matai.data.summary import DatasetSummary

        return DatasetSummary(self).to_html()

    @property
    def features(self) -> tuple[Attribute, ...]:
        return self.schema.features

    @property
    def target(self) -> Attribute:
        return self.schema.target

    @property
    def classes(self) -> tuple[str, ...]:
        """The class labels in declared order; empty for regression."""
        return self.schema.classes

    @property
    def task(self) -> Task:
        return self.schema.task

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        """Every column, in file order."""
        return self._table.attributes

    def _get_column(self, name: ColumnName) -> Column:
        if isinstance(name, str) and name in self._table.index_by_name:
            return self._table[name]
        return self._table.columns[find_column(self._table.names, name)]

    def get_attribute(self, name: ColumnName) -> Attribute:
        """Return the attribute of the column `name`, which is a name or a 1-based position."""
        return self._get_column(name).attribute

    def column(self, name: ColumnName) -> Floats:
        """Return the values of the column `name`, whether or not it is a feature."""
        values: Floats = self._get_column(name).values.take(self._row_indices)
        return values

    def get_local_times(self, name: ColumnName) -> Floats:
        """Return the wall-clock times of date column `name` in epoch milliseconds.

        `column` returns UTC times.
        """
        return self.column(name) + self._get_column(name).utc_offsets.take(self._row_indices)

    @cached_property
    def X(self) -> Floats:  # noqa: N802
        """The (rows, features) matrix. Categories are codes, and missing values are NaN."""
        if self.is_sparse:
            check_shape(len(self), len(self.features))
            return make_read_only(np.asarray(self.sparse.toarray(order="F")))
        values = np.empty((len(self.features), len(self)))
        row_indices = self._row_indices.astype(np.intp)
        for destination, column in zip(values, self._features.columns, strict=True):
            column.values.take(row_indices, out=destination, mode="clip")
        return make_read_only(values).T

    @property
    def is_sparse(self) -> bool:
        """Whether `X` would take far more memory than `sparse` does."""
        return bool(self._features.sparse_indices)

    @property
    def sparse(self) -> Any:
        """A copy of `X` as a SciPy `csr_array`, built without a dense intermediate."""
        return self._features.get_or_compute(to_csr_matrix)[self._row_indices]

    def find_features_with_missing(self) -> list[Attribute]:
        """Return the features that have a missing value in this view's rows."""
        candidates = (
            self.features[index]
            for index in np.flatnonzero(self._features.get_or_compute(compute_has_missing))
        )
        return [feature for feature in candidates if np.isnan(self.column(feature.name)).any()]

    @cached_property
    def y(self) -> Array:
        """Indices into `classes` (-1 if missing), or the regression targets."""
        if self._target is None:
            raise DataError("Rows to predict have no target. Use `data.y` in `train` only.")
        return make_read_only(self._target.as_target()[0].take(self._row_indices))

    @cached_property
    def _has_ascending_rows(self) -> bool:
        """Whether the view's row indices are strictly increasing, and so have no repeats."""
        return not np.count_nonzero(self._row_indices[1:] <= self._row_indices[:-1])

    @property
    def group(self) -> Attribute | None:
        return self._group.attribute if self._group else None

    @cached_property
    def groups(self) -> Array | None:
        """Each row's 0-based group index. A row with a missing group is its own group."""
        if self._group is None:
            return None
        values = self._group.values[self._row_indices]
        codes = np.unique(values, return_inverse=True)[1]
        missing_mask = np.isnan(values)
        codes[missing_mask] += np.unique(self._row_indices[missing_mask], return_inverse=True)[1]
        return make_read_only(codes)

    @property
    def test_file_mask(self) -> Array | None:
        """A mask of the rows that came from a `test` file, if there was one."""
        if TEST_FILE_INDICATOR.name not in self._table.index_by_name:
            return None
        mask: Array = self.column(TEST_FILE_INDICATOR.name) == 1
        return mask

    @property
    def positive(self) -> int | None:
        """The index of the positive class. With over two classes, None unless the user sets it."""
        if self._positive_class is not None:
            return self.target.category_codes.get(self._positive_class)
        return infer_positive_class(self.classes, self.class_weights) if self._target else None

    @property
    def costs(self) -> Floats:
        """The cost matrix, by actual and then predicted class. An error costs 1 by default."""
        costs = 1 - np.eye(len(self.classes))
        codes = self.target.category_codes
        for actual, predicted, cost in self._costs:
            if actual in codes and predicted in codes:
                costs[codes[actual], codes[predicted]] = cost
        return costs

    def class_weights(self) -> Floats:
        """Return the total row weight of each class."""
        totals = np.bincount(self.y + 1, self.weights, len(self.classes) + 1)[1:]
        return totals.astype(np.float64)

    def prior(self) -> Floats:
        """Return the weighted class fractions, or the weighted mean target, as one prediction."""
        if self.task == "regression":
            return np.array([np.average(self.y, weights=self.weights)])
        fractions: Floats = self.class_weights() / self.weights.sum()
        return fractions

    def _replace(self, **changes: Any) -> Dataset:
        """Return a copy with `changes` applied to its fields, and without cached properties."""
        if not changes.keys() <= _FIELD_NAMES:
            raise TypeError(
                f"Dataset has no field {format_names(sorted(changes.keys() - _FIELD_NAMES))}."
            )
        # A small fit creates several views, and `dataclasses.replace` would dominate its time.
        state = vars(self) | changes
        for name in state.keys() - _FIELD_NAMES:
            del state[name]
        view = object.__new__(Dataset)
        vars(view).update(state)
        return view

    def take(self, rows: ArrayLike, weights: ArrayLike | None = None) -> Dataset:
        """Return a view of `rows` (indices or a boolean mask), optionally with new `weights`."""
        selection = np.asarray(rows)
        selection = selection if selection.size else selection.astype(np.intp)
        view = self._replace(
            _row_indices=self._row_indices[selection],
            weights=make_read_only(self.weights[selection]),
            counts=None if self.counts is None else make_read_only(self.counts[selection]),
            _row_ids=None if self._row_ids is None else self._row_ids[selection],
        )
        return view if weights is None else view.with_weights(weights)

    def with_weights(self, weights: ArrayLike, relative: bool = True) -> Dataset:
        """Return a view with row `weights`.

        Only their ratios matter, unless `relative` is false: then a weight of 1 is one case.
        """
        validated = make_read_only(validate_weights(weights, len(self)))
        return self._replace(weights=validated, _has_absolute_weights=not relative)

    def with_counts(self, counts: ArrayLike) -> Dataset:
        """Return a view in which each row represents `counts` cases.

        Folds may separate a row's cases. The counts replace the weights.
        """
        validated = make_read_only(validate_weights(counts, len(self)))
        if (validated != np.floor(validated)).any():
            raise DataError("Counts must be whole numbers. Give fractions as weights.")
        return self._replace(weights=validated, counts=validated, _has_absolute_weights=False)

    def with_group(self, name: ColumnName) -> Dataset:
        """Return a view whose rows stay in one fold if they have the same value in column `name`.

        That column is removed from the features.
        """
        column = self._get_column(name)
        require_no_missing(column.attribute, self.column(name), self.name)
        if self.group and self.group != column.attribute:
            self._warn_once(
                f"folds keep {quote_text(column.attribute.name)} together, "
                f"and no longer {quote_text(self.group.name)}."
            )
        return self.ignoring([name])._replace(_group=column)

    def with_positive(self, label: str) -> Dataset:
        """Return a view whose positive class is `label`."""
        if label not in self.target.category_codes:
            raise DataError(
                f"{self.name} has no class {quote_text(label)}. Choose from its `classes`."
            )
        return self._replace(_positive_class=label)

    def with_costs(self, costs: Mapping[Any, Mapping[Any, float]]) -> Dataset:
        """Return a view with `costs` by actual and then predicted class: `{"yes": {"no": 5}}`."""
        return self._replace(_costs=parse_costs(costs, self.target))

    def with_features(self, positions: Iterable[int]) -> Dataset:
        """Return a view with only the features at the indices `positions`."""
        features = self._features.select(map(int, positions))
        if len(features.index_by_name) < len(features.columns):
            raise DataError("A feature is listed twice. Add a copy with `with_columns`.")
        return self._replace(schema=Schema(features.attributes, self.target), _features=features)

    def ignoring(self, names: Iterable[ColumnName]) -> Dataset:
        """Return a view whose features exclude `names`. `column` still returns their values."""
        ignored = {self.get_attribute(name).name for name in names}
        return self.with_features(
            index for index, feature in enumerate(self.features) if feature.name not in ignored
        )

    def with_target(self, name: ColumnName) -> Dataset:
        """Return a view whose target is column `name`. The old target does not become a feature."""
        data = self.ignoring([name])
        target = self._get_column(name)
        schema = Schema(data.features, target.attribute)
        return data._replace(schema=schema, _target=target, _positive_class=None, _costs=())

    def without_target(self) -> Dataset:
        """Return a view that has only the feature columns."""
        if self._table is self._features:
            return self
        return self._replace(_table=self._features, _target=None, _group=None)

    def drop_unused_columns(self) -> Dataset:
        """Return a view that has only the group, the features and the target, in that order."""
        group = [self._group] if self._group else []
        table = Table([*group, *self._features.columns, self._get_column(self.target.name)])
        return self._replace(_table=table, _lineage=None, _row_ids=None)

    def with_columns(
        self, columns: Mapping[Any, ArrayLike | derivation.ElementwiseFunction]
    ) -> Dataset:
        """Return a view in which `columns` replace those of the same name, or are new features.

        A name maps to numbers or text. An `Attribute` maps to values encoded as `column` returns
        them. A function is applied elementwise to the column of that name, which stays sparse if 0
        maps to 0. Other columns are shared, not copied.
        """
        return derivation.derive_columns(self, columns)

    def with_matrix(self, names: Sequence[str | Attribute], values: Any) -> Dataset:
        """Return `with_columns` for the columns of `values`, an array or a SciPy sparse matrix.

        `names` has a name or an `Attribute` for each column.
        """
        return derivation.derive_columns_from_matrix(self, names, values)

    def with_rows(self, X: ArrayLike, y: ArrayLike, like: ArrayLike | None = None) -> Dataset:
        """Return a dataset with rows of features `X` and targets `y` appended.

        Each new row copies the weight, group and ignored columns of the row whose index is in
        `like`. Without `like`, new rows have the mean weight and no group.
        """
        return derivation.append_rows(self, X, y, like)

    def compact(self) -> Dataset:
        """Return these rows in their own columns, so that other rows' memory can be freed."""
        row_indices = np.arange(len(self), dtype=np.int32)
        if len(self) == self._table.row_count and (self._row_indices == row_indices).all():
            return self
        table = self._table.take(self._row_indices)
        return self._replace(
            _row_indices=row_indices,
            _table=table,
            _features=table.select(table.index_by_name[feature.name] for feature in self.features),
            _target=self._target and table[self.target.name],
            _group=self._group and self._group.take(self._row_indices),
        )

    def _warn_once(self, text: str) -> None:
        log_warning(f"{self.name}: {text}", self._logged_warnings)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a learner or a splitter can read."""
        table = self._table
        row_indices = self._row_indices
        metadata = [
            (
                attribute.name,
                attribute.kind,
                attribute.labels,
                attribute.undeclared_count,
                attribute.has_explicit_type,
            )
            for attribute in self.attributes
        ]
        dense = (column for column in table.columns if not isinstance(column, SparseColumn))
        hashes = [compute_fingerprint(column.values[row_indices].data) for column in dense]
        zoned = (column for column in table.columns if isinstance(column, ZonedColumn))
        hashes += [compute_fingerprint(column.utc_offsets[row_indices].data) for column in zoned]
        if table.sparse_indices:
            matrix = table.select(table.sparse_indices).get_or_compute(to_csr_matrix)[row_indices]
            buffers = matrix.indptr.data, matrix.indices.data, matrix.data.data
            hashes.append(compute_fingerprint(table.sparse_indices, *buffers))
        if self._costs or self.schema.has_ordinal:
            ordinal_flags = [feature.is_ordinal for feature in self.features]
            hashes.append(compute_fingerprint(self._costs, ordinal_flags))
        names = [attribute.name for attribute in (*self.features, self.target)]
        row_buffers = (
            b"" if array is None else array.data
            for array in (self.weights, self.counts, self.groups)
        )
        return compute_fingerprint(
            metadata, hashes, names, self._has_absolute_weights, self._positive_class, *row_buffers
        )


_FIELD_NAMES = {dataset_field.name for dataset_field in fields(Dataset)}
