"""Writing a model file: a zip archive of `model.json` and NumPy arrays, with no pickle."""

import json
import math
import zipfile
from dataclasses import fields, replace
from typing import Any

import numpy as np

from matai.base.arrays import Array
from matai.base.errors import ModelFileError
from matai.base.files import FilePath, write_atomically
from matai.base.stored_names import to_stored_names
from matai.columns.schema import Attribute, Notation, Schema
from matai.components.metadata import get_metadata
from matai.components.model import Model
from matai.components.record import RECORD_CLASSES, Record, get_field_values, get_record_name
from matai.inspection.baseline import compute_mean_scores

FORMAT_NAME = "matai-model"
FORMAT_VERSION = 3
ARRAY_DTYPE_KINDS = "biufU"


class _Serializer:
    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self.schemas: dict[Schema, int] = {}

    def serialize(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_DTYPE_KINDS:
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if isinstance(value, list):
            return [self.serialize(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.serialize(list(value))}
        if isinstance(value, dict):
            return {
                "dict": [[self.serialize(key), self.serialize(item)] for key, item in value.items()]
            }
        if not isinstance(value, Record):
            raise ModelFileError(
                f"A model file cannot hold a {type(value).__name__}. Keep the model's fields to "
                "arrays, numbers, text, records, and tuples, lists or dicts of these."
            )
        name = get_record_name(type(value))
        if "<locals>" in name and RECORD_CLASSES[name] is not type(value):
            raise ModelFileError(
                f"Two classes are called {type(value).__qualname__}, so a file could not tell "
                "them apart. Define each at the top of its module."
            )
        values = {field: self.serialize(item) for field, item in get_field_values(value).items()}
        entry: dict[str, Any] = {"record": name, "fields": to_stored_names(type(value), values)}
        if isinstance(value, Model):
            entry |= self._serialize_metadata(value)
        return entry

    def _serialize_metadata(self, model: Model) -> dict[str, Any]:
        """Return what a model carries besides its fields. Nothing is refitted for it."""
        metadata = get_metadata(model)
        entry = {
            "schema": self.schemas.setdefault(model.schema, len(self.schemas)),
            "spec": self.serialize(model.spec),
            "importances": self.serialize(metadata.inspection.get("importances")),
        }
        values = {
            "positive_class": metadata.positive_class,
            "mean_scores": compute_mean_scores(model),
            "risk_curve": metadata.inspection.get("risk_curve"),
        }
        optional = {
            "charts": metadata.inspection.get("charts"),
            "filling": metadata.imputer,
            "dataset": metadata.dataset_name,
            "metadata": {name: value for name, value in values.items() if value is not None},
        }
        return entry | {name: self.serialize(value) for name, value in optional.items() if value}


def save_model(model: Model, path: FilePath) -> None:
    """Write `model` to `path`, atomically."""
    serializer = _Serializer()
    model_entry = serializer.serialize(model)
    contents = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "schemas": [_serialize_schema(schema) for schema in serializer.schemas],
        "model": model_entry,
    }
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open("model.json", "w") as stream:
            stream.write(json.dumps(contents).encode())
        for index, array in enumerate(serializer.arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as stream:
                np.save(stream, array, allow_pickle=False)


def _serialize_schema(schema: Schema) -> list[dict[str, Any]]:
    attributes = [*map(_strip_text_values, schema.features), schema.target]
    return [_serialize_non_default_fields(attribute) for attribute in attributes]


def _strip_text_values(feature: Attribute) -> Attribute:
    """Return `feature` without its training texts, which are user data and not part of a model."""
    return replace(feature, labels=(), undeclared_count=0) if feature.kind == "string" else feature


def _serialize_non_default_fields(instance: Attribute | Notation) -> dict[str, Any]:
    values = {}
    for field in fields(instance):
        value = getattr(instance, field.name)
        if value != field.default:
            is_nested = isinstance(value, Notation)
            values[field.name] = _serialize_non_default_fields(value) if is_nested else value
    return to_stored_names(type(instance), values)
