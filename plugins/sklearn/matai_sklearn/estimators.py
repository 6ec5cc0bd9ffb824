"""Constructing an estimator by name, without letting an experiment file run other code."""

import ast
import importlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import matai
from matai import Builder, SpecError, derived_field
from matai.helpers.components import Component
from matai.helpers.formatting import quote_text, suggest_name
from matai_sklearn.inspection import get_signature_parameters

KNOWN_PACKAGES = frozenset({"sklearn", "imblearn", "lightgbm", "xgboost"})
_EXCLUDED_MODULES = {"tests", "testing", "conftest", "externals", "setup", "dask", "spark"}
# Pipeline's cache unpickles files from the directory that this parameter names.
_UNSAFE_PARAMETERS = {"memory"}
_LIGHTGBM_TUNING_PARAMETERS = """
    max_bin min_data_in_bin min_data_in_leaf feature_fraction bagging_fraction bagging_freq
    lambda_l1 lambda_l2 min_gain_to_split path_smooth extra_trees is_unbalance scale_pos_weight
    monotone_constraints verbose verbosity
"""


class EstimatorComponent(Component):
    """The base of the learner and the filter: an estimator's class name and its parameters."""

    estimator: str = matai.param(matai.REQUIRED, "The class, such as sklearn.svm.SVC.")
    params: dict[str, Any] = matai.param(
        {}, "Its parameters. {estimator:, params:} nests an estimator."
    )
    allowed_packages: frozenset[str] = derived_field(KNOWN_PACKAGES)
    one_hot: matai.Filter = derived_field(None)

    def completed(self, builder: Builder) -> Self:
        allowed = KNOWN_PACKAGES | builder.allowed_packages
        one_hot = builder.build(matai.Filter, "one_hot")
        completed: Any = replace(self, allowed_packages=allowed, one_hot=one_hot)
        # This raises a `SpecError` if the estimator cannot be constructed.
        completed.effective_capabilities()
        return cast("Self", completed)

    def get_default_label(self) -> str:
        return self.estimator.rpartition(".")[2]

    def list_lazy_dependencies(self) -> tuple[str, ...]:
        return tuple(sorted({"sklearn", *iter_package_names(self.estimator, self.params)}))

    def create_estimator(self) -> Any:
        return build_estimator(self.estimator, self.params, self.allowed_packages)

    @cached_property
    def prototype(self) -> Any:
        return self.create_estimator()


def _is_estimator_spec(value: object) -> bool:
    return isinstance(value, Mapping) and isinstance(value.get("estimator"), str)


def iter_package_names(path: str, params: object) -> Iterator[str]:
    """Yield the top-level packages of the class `path` and of the estimators in `params`."""
    yield path.partition(".")[0]
    pending = [params]
    while pending:
        value = pending.pop()
        if isinstance(value, Mapping):
            if _is_estimator_spec(value):
                yield value["estimator"].partition(".")[0]
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _import_estimator_class(path: str, allowed: frozenset[str]) -> Any:
    parts = path.split(".")
    *modules, name = parts
    is_public = all(part.isidentifier() and part[0] != "_" for part in parts)
    is_allowed = bool(modules) and modules[0] in allowed
    if not (is_public and is_allowed) or _EXCLUDED_MODULES.intersection(parts):
        raise SpecError(
            f"{quote_text(path)} is not a public class of {', '.join(sorted(allowed))}. Give a "
            "full name such as sklearn.svm.SVC, and trust another package with --allow PACKAGE.",
            ("estimator",),
        )
    try:
        from sklearn.base import BaseEstimator

        module = importlib.import_module(".".join(modules))
        cls = getattr(module, name, None)
    except ImportError as error:
        message = (
            f"Cannot import {quote_text(path)} ({error}). Check the name, and install the package."
        )
        raise SpecError(message, ("estimator",)) from None
    is_trusted = isinstance(cls, type) and cls.__module__.partition(".")[0] in allowed
    # CatBoost's estimators have the methods, but not the base class.
    has_methods = all(hasattr(cls, method) for method in ("fit", "get_params", "set_params"))
    is_duck_typed = has_methods and modules[0] not in KNOWN_PACKAGES
    if not (
        isinstance(cls, type) and is_trusted and (is_duck_typed or issubclass(cls, BaseEstimator))
    ):
        names = [
            candidate for candidate in dir(module) if candidate[0].isupper() and candidate != name
        ]
        message = f"{quote_text(path)} is not an estimator class. {suggest_name(name, names)}"
        raise SpecError(message, ("estimator",))
    return cls


def build_estimator(path: str, params: Mapping[str, Any], allowed: frozenset[str]) -> Any:
    """Return the class `path` constructed with `params`. Its package must be in `allowed`."""
    cls = _import_estimator_class(path, allowed)
    # LightGBM accepts any keyword, and some name files or hosts, so only declared ones are allowed.
    declared = {
        name
        for ancestor in cls.__mro__
        for name, argument in get_signature_parameters(ancestor.__init__).items()
        if argument.kind in (argument.KEYWORD_ONLY, argument.POSITIONAL_OR_KEYWORD)
    } - {"self", *_UNSAFE_PARAMETERS}
    if path.startswith("lightgbm."):
        declared.update(_LIGHTGBM_TUNING_PARAMETERS.split())
    for name in params:
        if name not in declared:
            suggestion = suggest_name(name, sorted(declared))
            message = f"{cls.__name__} takes no {quote_text(name)} here. {suggestion}"
            raise SpecError(message, ("params", name))
    arguments = {name: _convert_argument(value, allowed) for name, value in params.items()}
    arguments |= {
        name: _to_tuple(value) for name, value in arguments.items() if _accepts_tuple(cls, name)
    }
    if path.startswith("lightgbm.") and "verbose" not in arguments:
        arguments.setdefault("verbosity", -1)
    try:
        estimator = cls(**arguments)
        if path.startswith("sklearn.") and hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()  # scikit-learn has no public equivalent.
    except (TypeError, ValueError) as error:
        raise SpecError(str(error), ("params",)) from None
    return estimator


def _convert_argument(value: Any, allowed: frozenset[str]) -> Any:
    if _is_estimator_spec(value):
        return build_estimator(value["estimator"], value.get("params") or {}, allowed)
    if isinstance(value, list):
        items = [_convert_argument(item, allowed) for item in value]
        has_name = len(value) in (2, 3) and isinstance(value[0], str)
        is_pipeline_step = has_name and (
            _is_estimator_spec(value[1]) or value[1] in ("passthrough", "drop")
        )
        return tuple(items) if is_pipeline_step else items
    return value


def _accepts_tuple(cls: type, name: str) -> bool:
    declared = get_signature_parameters(cls).get(name)
    constraints = getattr(cls, "_parameter_constraints", {}).get(name, ())
    is_default = declared is not None and isinstance(declared.default, tuple)
    return is_default or any(constraint is tuple for constraint in constraints)


def _to_tuple(value: Any) -> Any:
    """YAML has no tuples, so convert a list, or a string such as "(1, 2)"."""
    if isinstance(value, str) and re.fullmatch(r"\([-+\d.,eE ]{0,200}\)", value):
        with suppress(SyntaxError, ValueError):
            return tuple(ast.literal_eval(f"[{value[1:-1]}]"))
    return tuple(value) if isinstance(value, list) else value
