"""A JSON Schema for experiment files, from the installed components' declarations."""

from typing import Any

from matai.components.component import REQUIRED, Component, get_field_default
from matai.components.estimator import Estimator
from matai.components.learner import Learner
from matai.experiment.settings import DatasetSettings, ExperimentSettings
from matai.registry import Registry
from matai.registry.parameters import find_component_type, get_type_adapter, resolve_type_hints

_BOUND_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
}

Json = dict[str, Any]


def _make_reference(kind: str) -> Json:
    return {"$ref": f"#/$defs/{kind}"}


def _make_array_schema(item: Json) -> Json:
    return {"type": "array", "items": item, "minItems": 1}


def _make_object_schema(properties: Json, required: list[str]) -> Json:
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": required}


def _make_filters_schema() -> Json:
    chain = {"type": "array", "items": _make_reference("filter")}
    return {"anyOf": [chain, _make_object_schema({"each": _make_array_schema(chain)}, ["each"])]}


def _make_component_schema(cls: type[Component]) -> Json:
    properties: Json = {"use": {"const": cls.name}, "label": {"type": "string"}}
    if issubclass(cls, Learner):
        properties["filters"] = _make_filters_schema()
    required = ["use"]
    for name, parameter in cls.get_parameter_fields().items():
        hint = resolve_type_hints(cls)[name]
        if component_type := find_component_type(hint):
            base_class, is_list = component_type
            value_schema = _make_reference(base_class.kind)
            if is_list:
                value_schema = _make_array_schema(value_schema)
        else:
            bounds = parameter.metadata.get("bounds", {})
            keywords = {_BOUND_KEYWORDS[key]: bound for key, bound in bounds.items()}
            value_schema = get_type_adapter(hint).json_schema() | keywords
        alternatives = [value_schema]
        if issubclass(cls, Estimator):
            variants_schema = {"each": _make_array_schema(value_schema)}
            alternatives.append(_make_object_schema(variants_schema, ["each"]))
        properties[name] = {
            "description": parameter.metadata.get("help", ""),
            "anyOf": alternatives,
        }
        if get_field_default(parameter) is REQUIRED:
            required.append(name)
        else:
            properties[name]["default"] = get_field_default(parameter)
    return {"description": cls.get_summary()} | _make_object_schema(properties, required)


def build_experiment_schema(registry: Registry) -> Json:
    """Return the JSON Schema of an experiment file that uses the components in `registry`."""
    definitions = {
        kind: {
            "anyOf": [
                {"enum": sorted(entries)},
                *(_make_component_schema(entry.cls) for entry in entries.values()),
            ]
        }
        for kind, entries in registry.entries.items()
    }
    dataset = DatasetSettings.model_json_schema()
    schema = ExperimentSettings.model_json_schema()
    for settings_schema in (dataset, schema):
        settings_schema["properties"]["splitter"] |= _make_reference("splitter")
        settings_schema["properties"]["positive"]["anyOf"] += [
            {"type": "number"},
            {"type": "boolean"},
        ]
    schema["properties"]["datasets"]["items"] = {"anyOf": [{"type": "string"}, dataset]}
    schema["properties"]["learners"]["items"] = _make_reference("learner")
    filters_schema = schema["properties"]["filters"]
    schema["properties"]["filters"] = {
        "description": filters_schema["description"],
        **_make_filters_schema(),
    }
    schema["properties"]["evaluators"]["items"] = _make_reference("evaluator")
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | schema | {"title": "matai experiment", "$defs": definitions}
