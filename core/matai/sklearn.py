"""Any registered learner as a scikit-learn estimator."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from matai import api
from matai.base.arrays import Array, Floats
from matai.base.errors import DataError, MataiError, SpecError
from matai.base.rounding import widen_float32
from matai.columns.column import Column
from matai.columns.schema import Attribute
from matai.columns.table import Table
from matai.components.capabilities import ANY_DATA, Capabilities
from matai.components.component import REQUIRED, get_field_default, with_parameter
from matai.components.learner import Learner
from matai.data.alignment import align_to_schema
from matai.data.dataset import Dataset
from matai.data.roles import Roles
from matai.registry import get_default_registry

_WRAPPER_PARAMETERS = ("learner", "random_state")


class _LearnerEstimator(BaseEstimator):  # type: ignore[misc]
    """Exposes the parameters of `learner` as its own. The fitted matai model is `model_`."""

    # The estimator's repr when it was fitted, and the result of `_get_tag_inputs` for that repr.
    _cached_tag_inputs: tuple[str, tuple[Capabilities, bool]]

    def __init__(self, learner: Any = "cart", *, random_state: Any = 1, **parameters: Any) -> None:
        self.learner = learner
        self.random_state = random_state
        self._parameters = parameters

    def _get_default_parameters(self) -> dict[str, Any]:
        use = self.learner.get("use") if isinstance(self.learner, Mapping) else self.learner
        with suppress(MataiError):
            if isinstance(use, Learner):
                return {name: value for name, value in use.spec.items() if name != "use"}
            is_class = isinstance(use, type) and issubclass(use, Learner)
            cls: Any = use if is_class else get_default_registry().find("learner", use).cls
            overrides = self.learner if isinstance(self.learner, Mapping) else {}
            defaults = {}
            for name, field in cls.get_parameter_fields().items():
                default = get_field_default(field)
                defaults[name] = overrides.get(name, None if default is REQUIRED else default)
            return defaults
        return {}

    def _get_wrapper_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _WRAPPER_PARAMETERS}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return `learner`, `random_state` and the learner's parameters. `deep` has no effect."""
        return self._get_wrapper_parameters() | self._get_default_parameters() | self._parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set `parameters`, and return self. `base__max_depth` sets one of a nested learner."""
        for name in _WRAPPER_PARAMETERS:
            if name in parameters:
                setattr(self, name, parameters.pop(name))
        defaults = self._get_default_parameters()
        for name in parameters:
            if defaults and name.partition("__")[0] not in (*defaults, "filters"):
                valid_names = [*_WRAPPER_PARAMETERS, *defaults]
                raise ValueError(f"Invalid parameter {name!r}. Valid parameters are {valid_names}.")
        self._parameters = self._parameters | parameters
        return self

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and not name.endswith("_") and "_parameters" in vars(self):
            with suppress(KeyError):
                return self.get_params()[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_clone__(self) -> Self:
        # Defaults are not copied, so that a search can then replace `learner` itself.
        parameters = copy.deepcopy(self._get_wrapper_parameters() | self._parameters)
        clone = type(self)(**parameters)
        if hasattr(self, "_metadata_request"):
            clone._metadata_request = copy.deepcopy(self._metadata_request)
        return clone

    def __repr__(self) -> str:
        settings = [
            repr(self.learner),
            *(f"{name}={value!r}" for name, value in self._parameters.items()),
        ]
        return f"{type(self).__name__}({', '.join(settings)})"

    def _build_learner(self) -> Learner:
        top_level = {name: value for name, value in self._parameters.items() if "__" not in name}
        learner = api.learner(self.learner, **top_level)
        for name in sorted(self._parameters.keys() - top_level.keys()):
            spec = with_parameter(
                learner.to_config(), name.replace("__", "."), self._parameters[name]
            )
            learner = api.learner(spec)
        return learner

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._get_tag_inputs()[0].missing
        return tags

    def _get_tag_inputs(self) -> tuple[Capabilities, bool]:
        """Return the learner's capabilities, and whether it is a baseline with a poor score."""
        if "_cached_tag_inputs" in vars(self):
            fitted_repr, tag_inputs = self._cached_tag_inputs
            if fitted_repr == repr(self):
                return tag_inputs
        with suppress(SpecError):
            learner = self._build_learner()
            return learner.overall_capabilities(), learner.is_baseline
        return ANY_DATA, False

    def _convert_features(self, X: Any, is_fitting: bool) -> Table:
        is_dataframe = hasattr(X, "dtypes") and hasattr(X, "columns")
        if not is_dataframe:
            try:
                finite_policy = "allow-nan" if self._allows_nan else True
                float_dtypes = np.float64, np.float32
                values = validate_data(
                    self, X, reset=is_fitting, dtype=float_dtypes, ensure_all_finite=finite_policy
                )
                attributes = self._make_numeric_features(values.shape[1], is_fitting)
                return Table.from_rows(attributes, widen_float32(values))
            except ValueError as error:
                if "could not convert string" not in str(error):
                    raise
        import pandas as pd

        from matai.columns.frames import as_pandas, read_frame, select_model_columns

        frame = as_pandas(X) if is_dataframe else pd.DataFrame(np.asarray(X, object))
        has_string_names = all(isinstance(name, str) for name in frame.columns)
        if is_fitting or not (has_string_names and hasattr(self, "feature_names_in_")):
            validate_data(self, frame, reset=is_fitting, skip_check_array=True)
            if not (is_fitting and has_string_names):
                features = self._make_numeric_features(frame.shape[1], is_fitting)
                frame = frame.set_axis([feature.name for feature in features], axis=1)
        if is_fitting:
            return read_frame(frame, {}, ())
        return select_model_columns(frame, self.model_.schema, "X")

    def _make_numeric_features(self, feature_count: int, is_fitting: bool) -> list[Attribute]:
        names = (
            [f"x{index}" for index in range(feature_count)] if is_fitting else self._feature_names
        )
        return [Attribute(name) for name in names]

    def _encode_target(self, y: Array, name: str) -> tuple[Attribute, Floats]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the learner to `X` and `y`, and return self.

        Integer values of `sample_weight` are row counts. Any other weights are relative.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        try:
            learner = self._build_learner()
            capabilities = learner.overall_capabilities()
            # scikit-learn asks for tags in every call, which must not build the learner again.
            self._allows_nan = capabilities.missing
            self._cached_tag_inputs = repr(self), (capabilities, learner.is_baseline)
            table = self._convert_features(X, is_fitting=True)
            self._feature_names = [attribute.name for attribute in table.attributes]
            name = str(getattr(y, "name", None) or "y")
            if name in self._feature_names:
                # A name that is longer than every feature's cannot collide.
                name += "_" * (1 + max(map(len, self._feature_names)))
            target, values = self._encode_target(column_or_1d(y, warn=True), name)
            check_consistent_length(np.empty((table.row_count, 0)), values)
            table = Table([*table.columns, Column(target, values.copy())])
            data = Dataset.from_table(table, "X", Roles(target=name, detects_identifiers=False))
            if len(data.classes) > 2 and not capabilities.multiclass:
                raise ValueError("Only binary classification is supported.")
            if sample_weight is not None:
                sample_weight = check_array(
                    sample_weight, ensure_2d=False, input_name="sample_weight"
                )
                are_integers = bool((sample_weight == np.floor(sample_weight)).all())
                data = data.with_weights(sample_weight, relative=not are_integers)
            seed = self.random_state
            if not isinstance(seed, int | np.integer):
                seed = check_random_state(seed).randint(2**31 - 1)
            self.model_ = learner.fit(data, int(seed))
        except (DataError, SpecError) as error:
            raise ValueError(str(error)) from error
        return self

    def _build_prediction_data(self, X: Any) -> Dataset:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = self._convert_features(X, is_fitting=False)
        schema = self.model_.schema
        return align_to_schema(Dataset.from_features(table, schema.target, "X"), schema)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    @property
    def feature_importances_(self) -> Floats:
        """The model's importance for each feature, in the column order of `X`."""
        importances = self.model_.importances()
        if not importances:
            raise AttributeError("This learner has no feature importances.")
        return np.array([importances.get(name, 0.0) for name in self._feature_names])


class Classifier(ClassifierMixin, _LearnerEstimator):  # type: ignore[misc]
    """A matai learner as a classifier: `Classifier("adtree", iterations=20)`."""

    def _encode_target(self, y: Array, name: str) -> tuple[Attribute, Floats]:
        check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return Attribute(name, "nominal", tuple(map(str, self.classes_))), codes.astype(np.float64)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities for `X`, with one column for each of `classes_`."""
        data = self._build_prediction_data(X)
        return self.model_.scores(data)

    def predict(self, X: Any) -> Array:
        """Return the predicted class of each row of `X`."""
        data = self._build_prediction_data(X)
        labels: Array = self.classes_[self.model_.predict_codes(data)]
        return labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        capabilities, is_baseline = self._get_tag_inputs()
        tags.classifier_tags.poor_score = is_baseline
        tags.classifier_tags.multi_class = capabilities.multiclass
        return tags


class Regressor(RegressorMixin, _LearnerEstimator):  # type: ignore[misc]
    """A matai learner as a regressor: `Regressor("cart", max_depth=4)`."""

    def _encode_target(self, y: Array, name: str) -> tuple[Attribute, Floats]:
        return Attribute(name), check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def predict(self, X: Any) -> Array:
        """Return the predicted target of each row of `X`."""
        data = self._build_prediction_data(X)
        return self.model_.predict(data)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self._get_tag_inputs()[1]
        return tags
