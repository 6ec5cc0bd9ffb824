"""Any scikit-learn transformer, or imbalanced-learn sampler, as a filter."""

import math
from typing import Any, ClassVar

import matai
from matai.helpers.arrays import Array
from matai.helpers.formatting import format_count
from matai.helpers.preprocessing import make_unique_names
from matai_sklearn.column_references import ColumnReferences, find_column_parameters
from matai_sklearn.encoding import Encoding, fit_encoding
from matai_sklearn.estimators import EstimatorComponent
from matai_sklearn.inspection import (
    accepts_missing,
    configure_estimator,
    is_text_vectorizer,
    starts_with_encoder,
)
from matai_sklearn.matrices import call_checked, stack_rows
from matai_sklearn.sampling import resample_rows


def _join_texts(data: matai.Dataset) -> list[str]:
    """Return each row's non-missing text values, joined by spaces."""
    features = [feature for feature in data.features if feature.kind == "string"]
    documents = []
    for row in zip(*(data.column(feature.name).tolist() for feature in features), strict=True):
        entries = zip(features, row, strict=True)
        texts = (feature.format_value(code) for feature, code in entries if not math.isnan(code))
        documents.append(" ".join(texts))
    return documents


class EstimatorTransform(matai.Transform):
    stored_name = "Transformed"

    estimator: Any
    # None for a text vectorizer.
    encoding: Encoding | None
    names: tuple[str, ...]

    def apply(self, data: matai.Dataset) -> matai.Dataset:
        if not self.names:
            return self.replace_features(data, None)
        batches = self.encoding.iterate_batches(data) if self.encoding else [_join_texts(data)]
        outputs = [call_checked(self.estimator.transform, batch) for batch in batches]
        return self.replace_features(data, stack_rows(outputs))

    def replace_features(self, data: matai.Dataset, output: Any) -> matai.Dataset:
        """Replace the estimator's input features by the columns of `output`."""
        inputs = (feature for feature in data.features if self.encoding or feature.kind == "string")
        remaining = data.ignoring(feature.name for feature in inputs)
        return remaining.with_matrix(self.names, output) if self.names else remaining

    def describe(self) -> str:
        return f"{format_count(len(self.names), 'column')} from {type(self.estimator).__name__}"


class SklearnFilter(EstimatorComponent, matai.Filter):
    """Any scikit-learn transformer, or imbalanced-learn sampler.

    It gets `impute` and `one_hot` first where it needs them, and a text vectorizer gets the text
    columns. Training rows go through `fit_transform`, as in a Pipeline. Parameters such as
    `categorical_features` refer to the dataset's features, before `one_hot`. Row weights do not
    reach it. Models that have such a transformer cannot be saved.
    """

    name = "sklearn"
    example: ClassVar = {"estimator": "sklearn.preprocessing.RobustScaler"}

    def effective_capabilities(self) -> matai.Capabilities:
        is_sampler = hasattr(self.prototype, "fit_resample")
        takes_text = is_text_vectorizer(self.prototype)
        if not (is_sampler or hasattr(self.prototype, "transform")):
            message = f"{self.estimator} is neither a transformer nor a sampler."
            raise matai.SpecError(message, ("estimator",))
        refers_to_columns = any(find_column_parameters(self.prototype))
        return matai.Capabilities(
            regression=not is_sampler,
            nominal=takes_text or refers_to_columns or starts_with_encoder(self.prototype),
            missing=takes_text or accepts_missing(self.prototype),
            text=takes_text,
            saveable=is_sampler,
        )

    def find_unsupported_reason(self, data: matai.Dataset) -> str | None:
        lacks_text = is_text_vectorizer(self.prototype) and not data.schema.has_text
        return "finds no free text" if lacks_text else super().find_unsupported_reason(data)

    def is_supervised(self) -> bool:
        """Any estimator except a text vectorizer may use the target."""
        return not is_text_vectorizer(self.prototype)

    def preserves_order(self, feature: matai.Attribute) -> bool:
        return hasattr(self.prototype, "fit_resample") or is_text_vectorizer(self.prototype)

    def _create_configured_estimator(self, data: matai.Dataset, seed: int) -> Any:
        estimator = self.create_estimator()
        configure_estimator(estimator, seed, data.target, range(len(data.classes)))
        return estimator

    def resample(self, data: matai.Dataset, seed: int) -> matai.Dataset:
        if not hasattr(self.prototype, "fit_resample"):
            return data
        return resample_rows(self._create_configured_estimator(data, seed), data)

    def train(self, data: matai.Dataset, seed: int) -> matai.Transform | None:
        return self.train_and_apply(data, seed)[0]

    def train_and_apply(
        self, data: matai.Dataset, seed: int
    ) -> tuple[matai.Transform | None, matai.Dataset | None]:
        if hasattr(self.prototype, "fit_resample"):
            return None, None
        estimator = self._create_configured_estimator(data, seed)
        encoding = None
        if is_text_vectorizer(estimator):
            inputs = _join_texts(data)
        else:
            references = ColumnReferences(estimator, data)
            encoding, inputs = fit_encoding(estimator, references, self.one_hot, data, seed)
        try:
            output = _fit_transform(estimator, inputs, data.y.copy())
        except ValueError as error:
            if not str(error).startswith(("No feature in X meets", "empty vocabulary")):
                raise
            return EstimatorTransform(estimator=estimator, encoding=encoding, names=()), None
        prefix = type(estimator).__name__.lower()
        names = make_unique_names(
            (f"{prefix}{index + 1}" for index in range(output.shape[1])), data
        )
        transform = EstimatorTransform(estimator=estimator, encoding=encoding, names=names)
        return transform, transform.replace_features(data, output)


def _fit_transform(estimator: Any, inputs: Any, y: Array) -> Any:
    if hasattr(estimator, "fit_transform"):
        return call_checked(estimator.fit_transform, inputs, y)
    call_checked(estimator.fit, inputs, y)
    return call_checked(estimator.transform, inputs)
