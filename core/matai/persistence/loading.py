"""Opening a model file. Everything in it is checked, and it never names code to import."""

import dataclasses
import io
import json
import re
import zipfile
from typing import Any, get_args

import numpy as np

from matai.base.errors import MataiError, ModelFileError, quote_text
from matai.base.files import FilePath
from matai.base.stored_names import from_stored_names, get_stored_names
from matai.columns.schema import Attribute, Kind, Notation, Schema
from matai.columns.table import Table
from matai.components.metadata import with_metadata
from matai.components.model import Model
from matai.components.record import Record, find_record_classes, require, require_array
from matai.data.dataset import Dataset
from matai.persistence.migration import migrate_from_version_1, migrate_from_version_2
from matai.persistence.saving import ARRAY_DTYPE_KINDS, FORMAT_NAME, FORMAT_VERSION
from matai.plotting.charts import Chart

MAX_UNPACKED_BYTES = 8 * 1024**3
MAX_JSON_BYTES = 256 * 1024**2


class _UnknownClassError(Exception):
    pass


class _Deserializer:
    def __init__(self, archive: zipfile.ZipFile, schemas: Any) -> None:
        self.archive = archive
        self.schemas = [_deserialize_schema(entries) for entries in schemas]

    def deserialize(self, entry: Any, schema: Schema) -> Any:
        if isinstance(entry, list):
            return [self.deserialize(item, schema) for item in entry]
        if not isinstance(entry, dict):
            return entry
        if "float" in entry:
            return float(entry["float"])
        if "array" in entry:
            array = np.load(io.BytesIO(self.archive.read(f"{entry['array']}.npy")))
            require(array.dtype.kind in ARRAY_DTYPE_KINDS, "an array has an unknown type")
            return np.asarray(array, array.dtype.newbyteorder("="), order="C")
        if "tuple" in entry:
            return tuple(self.deserialize(entry["tuple"], schema))
        if "dict" in entry:
            return dict(self.deserialize(entry["dict"], schema))
        return self._deserialize_record(entry, schema)

    def _deserialize_record(self, entry: dict[str, Any], schema: Schema) -> Record:
        record_class = _resolve_record_class(entry["record"], set(entry["fields"]))
        if issubclass(record_class, Model):
            schema = self.schemas[entry["schema"]]
        values = {name: self.deserialize(item, schema) for name, item in entry["fields"].items()}
        record = record_class(**from_stored_names(record_class, values))
        if isinstance(record, Model):
            record = self._restore_metadata(record, entry, schema)
        record.check(schema)
        return record

    def _restore_metadata(self, model: Model, entry: dict[str, Any], schema: Schema) -> Model:
        model = model.bind(schema, self.deserialize(entry["spec"], schema))
        require(isinstance(model.spec["use"], str), "the learner has no name")
        inspection = dict(self.deserialize(entry.get("metadata"), schema) or {})
        positive_class = inspection.pop("positive_class", None)
        require(positive_class in (None, *model.classes), "the positive class is not a class")
        if (mean_scores := inspection.get("mean_scores")) is not None:
            require_array(mean_scores, np.float64, (np.size(mean_scores),), "mean_scores")
        if (risk_curve := inspection.get("risk_curve")) is not None:
            require_array(risk_curve, np.float64, (2,), "risk_curve")
            require(np.isfinite(risk_curve).all(), "the risk curve is not finite")
        charts = dict(self.deserialize(entry.get("charts"), schema) or {})
        for section in charts.values():
            require(all(isinstance(chart, Chart) for chart in section), "a chart is malformed")
        importances = self.deserialize(entry.get("importances"), schema)
        if importances:
            importances = {str(name): float(importances[name]) for name in importances}
        return with_metadata(
            model,
            positive_class=positive_class,
            dataset_name=str(entry.get("dataset", "")),
            imputer=self.deserialize(entry.get("filling"), schema),
            inspection=inspection | {"charts": charts, "importances": importances},
        )


def _accepts_fields(record_class: type[Record], stored_fields: set[str]) -> bool:
    """Return whether `record_class` can be built from a file's `stored_fields`.

    A file may lack fields that have defaults: they were added after it was saved.
    """
    declared = dataclasses.fields(record_class)
    stored_names = get_stored_names(record_class)
    required = {
        stored_names[field.name]
        for field in declared
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    }
    return required <= stored_fields <= set(stored_names.values())


def _resolve_record_class(name: str, fields: set[str]) -> type[Record]:
    classes = find_record_classes(name)
    if len(classes) > 1:
        exact = [
            candidate
            for candidate in classes
            if fields == set(get_stored_names(candidate).values())
        ]
        classes = exact or [
            candidate for candidate in classes if _accepts_fields(candidate, fields)
        ]
    if not classes:
        raise _UnknownClassError(re.split(r"[.:]", name)[0])
    if len(classes) > 1:
        raise MataiError(
            f"Its plugin has several classes called {classes[0].__name__}, and the file does not "
            "say which it holds. Train it again."
        )
    return classes[0]


def _deserialize_attribute(entry: dict[str, Any]) -> Attribute:
    notation_entry = entry.get("notation", {})
    notation = Notation(
        **from_stored_names(
            Notation, notation_entry | {"missing": tuple(notation_entry.get("missing", ()))}
        )
    )
    # Column versions have a meaning only in the process that fitted the model.
    overrides: dict[str, Any] = {
        "labels": tuple(entry.get("labels", ())),
        "notation": notation,
        "computed": 0,
    }
    attribute = Attribute(**from_stored_names(Attribute, entry | overrides))
    texts = (attribute.name, *attribute.labels, *notation.missing_codes, notation.date_pattern)
    counts = (
        attribute.undeclared_count,
        notation.column_number,
        notation.column_count,
        notation.max_epoch_day,
    )
    require(
        all(isinstance(text, str) for text in (*texts, notation.na_category or ""))
        and all(type(count) is int and count >= 0 for count in counts)
        and attribute.kind in get_args(Kind)
        and (attribute.has_labels or not attribute.labels)
        and notation.max_epoch_day < 2_000_000
        and notation.decimal_mark in (".", ","),
        "an attribute is malformed",
    )
    return attribute


def _deserialize_schema(entries: Any) -> Schema:
    *features, target = map(_deserialize_attribute, entries)
    require(len({feature.name for feature in features}) == len(features), "attributes share a name")
    return Schema(tuple(features), target)


def _read_archive(archive: zipfile.ZipFile) -> Model:
    unpacked_size = sum(entry.file_size for entry in archive.infolist())
    is_within_limits = (
        unpacked_size <= MAX_UNPACKED_BYTES
        and archive.getinfo("model.json").file_size <= MAX_JSON_BYTES
    )
    require(is_within_limits, "it unpacks to more than the limit for models")
    contents = json.loads(archive.read("model.json"))
    require(contents["format"] == FORMAT_NAME, "it is of another format")
    if contents["version"] == 1:
        contents = migrate_from_version_1(contents)
    if contents["version"] == 2:
        contents = migrate_from_version_2(contents)
    if contents["version"] != FORMAT_VERSION:
        raise MataiError(
            f"The model has format version {quote_text(contents['version'])}. Upgrade matai."
        )
    deserializer = _Deserializer(archive, contents["schemas"])
    model = deserializer.deserialize(contents["model"], deserializer.schemas[0])
    if not isinstance(model, Model):
        raise ModelFileError("it holds no model")
    # Trying one row, once every record has passed its check, shows that the parts fit together.
    features = model.schema.features
    row = np.array(
        [np.nan if candidate.has_labels and not candidate.labels else 0.0 for candidate in features]
    )
    try:
        model.scores(
            Dataset.from_features(Table.from_rows(features, row[None]), model.schema.target)
        )
    except MataiError as error:
        raise ModelFileError("its parts do not fit together") from error
    return model


def read_model(path: FilePath) -> Model:
    """Return the model saved at `path`, whose classes are already imported."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_archive(archive)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        message = f"Cannot read the model: {error.strerror}. Check its path."
    except _UnknownClassError as error:
        plugin = re.sub(r"^matai_file_(.*)", r"\1.py", str(error))
        message = (
            f"The model needs the plugin {quote_text(plugin)}. Install it, or name it with "
            "--plugin."
        )
    except Exception as error:
        message = str(error)
        if isinstance(error, ModelFileError) or not isinstance(error, MataiError):
            message = f"This is not a sound matai model ({error}). Copy or train it again."
    raise ModelFileError(message, path)
