"""The base classes of filters, and of their fitted transforms."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from matai.columns.schema import Attribute
from matai.components.capabilities import ANY_DATA
from matai.components.estimator import Estimator
from matai.components.record import Record
from matai.data.dataset import Dataset

if TYPE_CHECKING:
    from matai.export.query import Query


class Transform(Record):
    """A fitted filter. Subclasses annotate their fields and implement `apply`."""

    # False for a transform that only drops columns, so that new rows need not have them.
    computes_columns: ClassVar[bool] = True

    def apply(self, data: Dataset) -> Dataset:
        """Return `data` with transformed features. It is the training rows, or has no target."""
        raise NotImplementedError(f"{type(self).__name__} needs an `apply(self, data)` method.")

    def apply_sql(self, query: Query, cells: dict[str, str]) -> dict[str, str]:
        """Return `apply` as expressions in `query`, of the values `cells` by name and in order."""
        raise NotImplementedError

    def describe(self) -> str:
        """Return a summary of the transform, which the printed model includes."""
        return ""

    def get_column_note(self) -> str:
        """Return a note on the meaning of the output columns, which every drawing shows."""
        return ""

    def details(self) -> dict[str, Any]:
        """Return choices to store with an experiment. The report counts the names under `kept`."""
        return {}


class Filter(Estimator):
    """A step before a learner. Subclasses override `train` for columns, or `resample` for rows."""

    kind = "filter"
    plural_kind = "filters"
    capabilities = ANY_DATA
    # True if it reads the target, so that scores measured on its output are optimistically biased.
    supervised: ClassVar[bool] = True
    # False if its output stands for the data as collected, as simulated noise does. Inner folds
    # then validate on that output, and never see the rows from before it.
    refit_in_inner_folds: ClassVar[bool] = True

    def train(self, data: Dataset, seed: int) -> Transform | None:
        """Return the transform fitted to `data` with `seed`, or None to keep the columns."""
        return None

    def train_and_apply(self, data: Dataset, seed: int) -> tuple[Transform | None, Dataset | None]:
        """Return `train`'s result, and the transformed training rows if `apply` would not do.

        Override this where training rows are cross-fitted, as in target encoding.
        """
        return self.train(data, seed), None

    def resample(self, data: Dataset, seed: int) -> Dataset:
        """Return `data` with rows added, dropped or reweighted. Only training rows are passed."""
        return data

    def is_supervised(self) -> bool:
        """Return `supervised`. Override this if it depends on parameters."""
        return self.supervised

    def preserves_order(self, feature: Attribute) -> bool:
        """Return whether the numeric `feature` keeps its name and order, and feeds no other column.

        Dropping it counts as preserving it. Monotone constraints need this of every filter.
        """
        return type(self).train is Filter.train

    def rank_features(self, data: Dataset) -> tuple[str, dict[str, float]]:
        """Return a measure's name and the features' scores, best first, for `matai data --rank`."""
        raise NotImplementedError


def make_unique_names(names: Iterable[str], data: Dataset) -> tuple[str, ...]:
    """Return `names`, with primes appended until each is unique among them and in `data`."""
    used_names = {attribute.name for attribute in (*data.attributes, data.target)}
    unique_names = []
    for name in names:
        while name in used_names:
            name += "'"
        used_names.add(name)
        unique_names.append(name)
    return tuple(unique_names)
