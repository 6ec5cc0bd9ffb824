"""The base class of resampling schemes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from matai.base.arrays import Array, Ints
from matai.base.errors import DataError, MataiError, quote_text
from matai.base.seeds import derive_seed
from matai.components.component import Component
from matai.data.dataset import Dataset


@dataclass(frozen=True)
class Fold:
    """Row indices of one fold. `train` is None when it is every row outside `test`."""

    repeat: int
    number: int
    test: Ints
    train: Ints | None

    def get_training_rows(self, row_count: int) -> Ints:
        """Return the indices of the fold's training rows, in a dataset of `row_count` rows."""
        if self.train is not None:
            return self.train
        is_training = np.empty(row_count, bool)
        is_training.fill(True)
        is_training.put(self.test, False)
        return is_training.nonzero()[0].astype(np.int32)

    def get_training_data(self, data: Dataset) -> Dataset:
        """Return the fold's training rows of `data`."""
        return data.take(self.get_training_rows(len(data)))


class Splitter(Component):
    """A resampling scheme. Subclasses implement `split`, which is called `repeats` times."""

    kind = "splitter"
    plural_kind = "splitters"
    # Why the corrected t-test does not suit these folds. Set it to None if it does.
    untestable: ClassVar[str | None] = (
        "the splitter does not declare that its folds suit the corrected t-test"
    )

    def split(self, data: Dataset, seed: int) -> Iterable[tuple[ArrayLike | None, ArrayLike]]:
        """Yield `(train, test)` for each fold of `data`, as indices or masks, using `seed`.

        `train` may be None, for all the rows outside `test`.
        """
        raise NotImplementedError(
            f"{type(self).__name__} needs a `split(self, data, seed)` method."
        )

    def prepare(self, data: Dataset) -> Dataset:
        """Return the dataset to split. A splitter that reads a column of `data` ignores it here."""
        return data

    def get_warnings(self, data: Dataset) -> list[str]:
        """Return what the user should know about the folds of `data`. Each is logged once."""
        return []

    @classmethod
    def get_single_run_parameters(cls, seed: int) -> dict[str, object]:
        """Return its parameters as the default splitter of `matai train` with `seed`."""
        return {}

    def derive_repeat_seed(self, seed: int, repeat: int) -> int:
        """Return the seed for `split` in `repeat`, from the experiment's `seed`."""
        return derive_seed(seed, "split", repeat)

    def make_folds(self, data: Dataset, seed: int) -> Iterator[Fold]:
        """Yield every fold of every repeat of `data` for `seed`, each checked for leaks."""
        for warning in self.get_warnings(data):
            data._warn_once(warning)
        for repeat in range(1, getattr(self, "repeats", 1) + 1):
            number = 0
            for number, (train, test) in enumerate(
                self.split(data, self.derive_repeat_seed(seed, repeat)), 1
            ):
                yield Fold(repeat, number, *self._validate_fold(data, train, test))
            if not number:
                raise DataError(f"{self.name} makes no folds of {data.name}. Give it more rows.")

    def _validate_fold(
        self, data: Dataset, train: ArrayLike | None, test: ArrayLike
    ) -> tuple[Ints, Ints | None]:
        test_indices = self._to_row_indices(data, test)
        is_mask = isinstance(test, np.ndarray) and test.dtype.kind == "b"
        if is_mask and train is None and data.group is None and 0 < len(test_indices) < len(data):
            return test_indices, None
        train_indices = None if train is None else self._to_row_indices(data, train)
        overlap = train_indices is not None and np.isin(train_indices, test_indices).any()
        train_indices = self._exclude_test_groups(data, train_indices, test_indices)
        if not len(test_indices) or (
            len(test_indices) == len(data) if train_indices is None else not len(train_indices)
        ):
            raise DataError(
                f"{self.name} leaves a fold of {data.name} with no training or no test rows. "
                "Give it more rows, or choose another splitter."
            )
        if overlap or np.count_nonzero(test_indices[1:] == test_indices[:-1]):
            raise MataiError(
                f"{self.name} tests on a row twice, or on one that it trains on. "
                "Keep each fold's training and test rows apart."
            )
        if train_indices is not None and len(train_indices) + len(test_indices) == len(data):
            return test_indices, None if np.diff(train_indices).all() else train_indices
        return test_indices, train_indices

    def _exclude_test_groups(
        self, data: Dataset, train_indices: Ints | None, test_indices: Ints
    ) -> Ints | None:
        if data.groups is None or data.group is None:
            return train_indices
        rows = (
            np.delete(np.arange(len(data), dtype=np.int32), test_indices)
            if train_indices is None
            else train_indices
        )
        shares_group = np.isin(data.groups[rows], data.groups[test_indices])
        if not shares_group.any():
            return train_indices
        group = quote_text(data.group.name)
        if shares_group.all():
            raise DataError(
                f"{self.name} tests only on groups that it trains on: every {group} of "
                f"{data.name} is on both sides. Choose cv or, if the model is for these same "
                f"groups, remove `group` and give {group} a type with `types`."
            )
        data._warn_once(
            f"{self.name} divides groups, so rows of a tested {group} are not trained on."
        )
        return rows[~shares_group]

    def _to_row_indices(self, data: Dataset, rows: ArrayLike) -> Ints:
        indices: Array = np.asarray(rows)
        if indices.dtype == bool and indices.shape == (len(data),):
            return indices.nonzero()[0].astype(np.int32)
        is_integer_vector = indices.ndim == 1 and indices.dtype.kind in "iu"
        if indices.size and not (
            is_integer_vector and indices.min() >= 0 and indices.max() < len(data)
        ):
            raise MataiError(f"{self.name} must give rows as a mask, or as positions from 0.")
        return np.sort(indices).astype(np.int32)
