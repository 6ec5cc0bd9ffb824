"""The data that a learner or a filter accepts."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from matai.base.errors import quote_text
from matai.data.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a learner or a filter accepts. The defaults are a classifier of complete numbers."""

    classification: bool = True
    multiclass: bool = True
    regression: bool = False
    numeric: bool = True
    nominal: bool = False
    missing: bool = False
    text: bool = False
    weights: bool = False
    releases_gil: bool = False
    saveable: bool = True

    @classmethod
    def intersect(cls, members: Iterable[Capabilities]) -> Capabilities:
        """Return the capabilities that all of `members` have."""
        members = list(members)
        names = (field.name for field in fields(cls))
        return cls(**{name: all(getattr(member, name) for member in members) for name in names})

    @property
    def supports_all_features(self) -> bool:
        return self.numeric and self.nominal and self.missing

    def list_enabled(self) -> list[str]:
        """Return the names of the flags that are true."""
        return [field.name for field in fields(self) if getattr(self, field.name)]

    def find_unsupported_reason(self, data: Dataset) -> str | None:
        """Return why `data` is not accepted, or None if it is."""
        if not getattr(self, data.task):
            return f"does not do {data.task}"
        if not self.multiclass and len(data.classes) > 2:
            return f"takes two classes, not {len(data.classes)}"
        return self.find_feature_unsupported_reason(data)

    def find_feature_unsupported_reason(self, data: Dataset) -> str | None:
        """Return why the features of `data` are not accepted, or None if they are."""
        if not (self.nominal and self.numeric):
            for feature in data.features:
                kind = "nominal" if feature.has_labels else "numeric"
                if not getattr(self, kind) and feature.kind != "string":
                    return f"takes no {kind} attributes, such as {quote_text(feature.name)}"
        if not self.missing and (incomplete := data.find_features_with_missing()):
            return f"takes no missing values, and {quote_text(incomplete[0].name)} has some"
        return None


ANY_CLASSIFICATION = Capabilities(nominal=True, missing=True, weights=True, releases_gil=True)
ANY_DATA = Capabilities(
    regression=True, nominal=True, missing=True, weights=True, releases_gil=True
)
