"""An estimator's capabilities, and its parameters that depend on the classes or the seed."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import matai
from matai.helpers.formatting import format_names
from matai.helpers.preprocessing import encode_categories

# matai manages threads, seeds and logging itself.
_SINGLE_THREAD_DEFAULTS = {"n_jobs": 1}
_CATBOOST_DEFAULTS = {"thread_count": 1, "allow_writing_files": False, "logging_level": "Silent"}
_PACKAGE_DEFAULTS: dict[str, dict[str, Any]] = {
    "lightgbm": _SINGLE_THREAD_DEFAULTS,
    "xgboost": _SINGLE_THREAD_DEFAULTS,
    "catboost": _CATBOOST_DEFAULTS,
}
_PARAMETER_ALIASES = {"random_state": {"random_seed"}, "logging_level": {"verbose", "silent"}}
_CLASS_WEIGHT_PARAMETERS = ("class_weight", "class_weights")
_PER_CLASS_PARAMETERS = ("priors", "class_prior", "class_weights")
GRID_PARAMETERS = ("param_grid", "param_distributions")
# Packages whose estimators read an absent sparse entry as 0. XGBoost reads it as missing.
_IMPLICIT_ZERO_PACKAGES = {"sklearn", "imblearn", "lightgbm", "catboost"}


def get_signature_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return the parameters of `function`, whose annotations may be unresolvable at run time."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def iter_nested_estimators(estimator: Any) -> Iterator[Any]:
    """Yield `estimator`, and every estimator nested in it."""
    yield estimator
    for value in estimator.get_params().values():
        if hasattr(value, "get_params") and not isinstance(value, type):
            yield value


def _get_tags(estimator: Any) -> Any:
    return estimator.__sklearn_tags__() if hasattr(estimator, "__sklearn_tags__") else None


def get_estimator_type(estimator: Any) -> str | None:
    """Return the type of `estimator`, such as "classifier" or "regressor", if it has one."""
    estimator_type = getattr(_get_tags(estimator), "estimator_type", None)
    return estimator_type or getattr(estimator, "_estimator_type", None)


def accepts_missing(estimator: Any) -> bool:
    parts = [part for part in iter_nested_estimators(estimator) if not hasattr(part, "steps")]
    if any(hasattr(part, "missing_values") for part in parts):
        return True
    tags = [_get_tags(part) for part in (parts if hasattr(estimator, "steps") else [estimator])]
    return all(part_tags and part_tags.input_tags.allow_nan for part_tags in tags)


def accepts_sparse(estimator: Any) -> bool:
    tags = _get_tags(estimator)
    return bool(tags and tags.input_tags.sparse)


def get_packages(estimator: Any) -> list[str]:
    """Return the top-level package of the estimator's class, then those of its base classes."""
    return [cls.__module__.partition(".")[0] for cls in type(estimator).__mro__]


def supports_implicit_zeros(estimator: Any) -> bool:
    return all(
        get_packages(part)[0] in _IMPLICIT_ZERO_PACKAGES
        for part in iter_nested_estimators(estimator)
    )


def is_category_encoder(estimator: Any) -> bool:
    tags = _get_tags(estimator)
    return bool(tags and tags.input_tags.categorical and hasattr(estimator, "transform"))


def starts_with_encoder(estimator: Any) -> bool:
    """Return whether `estimator` or its first step encodes all columns, even new categories."""
    while getattr(estimator, "steps", None):
        estimator = estimator.steps[0][1]
    return is_category_encoder(estimator) and getattr(estimator, "handle_unknown", "") != "error"


def is_text_vectorizer(estimator: Any) -> bool:
    tags = _get_tags(estimator)
    return bool(tags and tags.input_tags.string and not tags.input_tags.two_d_array)


def needs_unscaled_features(estimator: Any) -> bool:
    """Return whether `estimator` is a pipeline, or needs non-negative features such as counts."""
    tags = filter(None, map(_get_tags, iter_nested_estimators(estimator)))
    return hasattr(estimator, "steps") or any(
        part_tags.input_tags.positive_only for part_tags in tags
    )


def configure_estimator(
    estimator: Any, seed: int, target: matai.Attribute, classes: Sequence[int]
) -> None:
    """Set the `seed`, package defaults and class weights of `estimator` and those nested in it.

    `classes` maps each class code that the estimator receives to its index in `target.labels`.
    """
    for part in list(iter_nested_estimators(estimator)):
        parameters = part.get_params(deep=False)
        provided = {name: value for name, value in parameters.items() if value is not None}
        declared = {*parameters, *get_signature_parameters(type(part))}
        defaults = {"random_state": seed} | _PACKAGE_DEFAULTS.get(get_packages(part)[0], {})
        settings = {
            name: value
            for name, value in defaults.items()
            if name in declared and not provided.keys() & {name, *_PARAMETER_ALIASES.get(name, ())}
        }
        for name, value in provided.items():
            if name in GRID_PARAMETERS or name in _CLASS_WEIGHT_PARAMETERS:
                settings[name] = _encode_nested_class_weights(name, value, target, classes)
        if "target_type" in declared:
            settings |= _get_target_encoder_settings(provided, seed, target)
        part.set_params(**settings)


def _get_target_encoder_settings(
    parameters: Mapping[str, Any], seed: int, target: matai.Attribute
) -> dict[str, Any]:
    """TargetEncoder takes a seed only through `cv`, and reads an integer target as classes."""
    from sklearn.model_selection import KFold, StratifiedKFold

    settings: dict[str, Any] = {}
    if parameters.get("target_type") == "auto" and not target.has_labels:
        settings["target_type"] = "continuous"
    shuffling = {parameters.get(name, "deprecated") for name in ("shuffle", "random_state")}
    if isinstance(parameters.get("cv"), int) and shuffling == {"deprecated"}:
        splitter_class = StratifiedKFold if target.has_labels else KFold
        settings["cv"] = splitter_class(parameters["cv"], shuffle=True, random_state=seed)
    return settings


def has_per_class_list(estimator: Any) -> bool:
    """Return whether `estimator` has a per-class list parameter, which fixes the class order."""
    for part in iter_nested_estimators(estimator):
        parameters = part.get_params(deep=False)
        if any(isinstance(parameters.get(name), list | tuple) for name in _PER_CLASS_PARAMETERS):
            return True
    return False


def _encode_nested_class_weights(
    name: str, value: Any, target: matai.Attribute, classes: Sequence[int]
) -> Any:
    """Class weights may also be among a search's candidates."""
    if isinstance(value, list):
        return [_encode_nested_class_weights(name, item, target, classes) for item in value]
    if not isinstance(value, Mapping):
        return value
    if name.endswith(_CLASS_WEIGHT_PARAMETERS):
        return _encode_class_weights(value, target, classes)
    return {
        key: _encode_nested_class_weights(str(key), item, target, classes)
        for key, item in value.items()
    }


def _encode_class_weights(
    weights: Mapping[Any, float], target: matai.Attribute, classes: Sequence[int]
) -> Any:
    codes = encode_categories([str(label) for label in weights], target)
    by_class = dict(zip(codes, weights.values(), strict=True))
    unknown = [label for label, code in zip(weights, codes, strict=True) if code != code]
    # A fold may lack a rare class, but then the others are named too.
    if unknown and not by_class.keys() >= set(classes):
        raise matai.MataiError(
            f"The class weights name {format_names(unknown)}. "
            f"Name some of {format_names(target.labels)}."
        )
    return {code: by_class.get(class_index, 1.0) for code, class_index in enumerate(classes)}
