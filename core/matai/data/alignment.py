"""Aligning rows to a model's schema, for files, frames, datasets and test files alike."""

from matai.base.errors import DataError, format_names
from matai.columns.conversion import align_column, warn_unknown_categories
from matai.columns.schema import Schema, find_required_columns
from matai.columns.table import Table
from matai.data.dataset import Dataset


def align_to_schema(data: Dataset, schema: Schema) -> Dataset:
    """Return `data` without its target, and with the features and categories of `schema`.

    Columns are matched by name.
    """
    if data.schema is schema and data._is_prepared and data._target is None:
        return data
    selected = data._features
    has_same_features = data.features == schema.features
    if not has_same_features:
        selected = data._table.select(_find_columns(data, schema))
        _reject_raw_columns(data, selected, schema)
    view = data._replace(
        schema=schema,
        _table=selected,
        _features=selected,
        _target=None,
        _group=None,
        _is_prepared=True,
    )
    if has_same_features or selected.attributes == schema.features:
        return view
    view = view._replace(schema=Schema(selected.attributes, schema.target)).compact()
    aligned = {
        expected.name: align_column(column, expected)
        for column, expected in zip(view._features.columns, schema.features, strict=True)
        if column.attribute != expected
    }
    warn_unknown_categories(
        data.name, {name: encoding for name, (_, encoding) in aligned.items() if encoding}
    )
    features = Table(
        aligned[expected.name][0] if expected.name in aligned else column
        for column, expected in zip(view._features.columns, schema.features, strict=True)
    )
    schema = Schema(features.attributes, schema.target) if schema.has_text else schema
    return view._replace(schema=schema, _table=features, _features=features)


def _find_columns(data: Dataset, schema: Schema) -> list[int]:
    """Return the index in the table of `data` of each feature of `schema`."""
    index_by_name = data._table.index_by_name
    indices = [index_by_name.get(feature.name, -1) for feature in schema.features]
    if -1 in indices or len(index_by_name) < len(data._table.columns):
        return find_required_columns(data._table.names, schema.features, data.name)
    return indices


def mark_transformed(data: Dataset) -> Dataset:
    """Return `data` marked as the output of a transform, so no column is refused as raw.

    A transform may skip a column that needs no change in one batch, as imputation does.
    """
    return data._replace(_is_prepared=False) if data._is_prepared else data


def _reject_raw_columns(data: Dataset, selected: Table, schema: Schema) -> None:
    """Reject a raw column where the model was fitted on a computed column of the same name."""
    pairs = zip(selected.attributes, schema.features, strict=True)
    raw_names = [actual.name for actual, expected in pairs if actual.version < expected.version]
    if raw_names and data._is_prepared:
        raise DataError(
            f"A model was fitted on computed values of {format_names(raw_names)}, but is given "
            "the raw ones. Compute them for new rows too, in the `transform` of a matai.Wrapper."
        )
