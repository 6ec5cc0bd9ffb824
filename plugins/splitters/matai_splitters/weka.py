"""The folds of Weka's Experimenter."""

import numpy as np

import matai
from matai.helpers.formatting import quote_text
from matai.helpers.resampling import assign_folds
from matai_splitters.random import FOLDS_HELP, REPEATS_HELP, Splits, iter_fold_splits

_MULTIPLIER = 0x5DEECE66D
_MASK = (1 << 48) - 1


class JavaRandom:
    """The generator that the Java platform's documentation specifies for java.util.Random."""

    def __init__(self, seed: int) -> None:
        self._state = (seed ^ _MULTIPLIER) & _MASK

    def next_int(self, bound: int) -> int:
        """Return a uniform integer from 0 to `bound` - 1, as `nextInt(bound)` does."""
        while True:
            self._state = (_MULTIPLIER * self._state + 11) & _MASK
            value = self._state >> 17
            if bound & (bound - 1) == 0:
                return (bound * value) >> 31
            if value - value % bound + bound - 1 < 1 << 31:
                return value % bound


def _group_by_class(order: list[int], classes: list[int]) -> None:
    """Group `order` by class in place. Weka swaps rows, so a stable sort would not match it."""
    grouped_count = 1
    while grouped_count < len(order):
        current_class = classes[order[grouped_count - 1]]
        for index in range(grouped_count, len(order)):
            if classes[order[index]] == current_class:
                order[grouped_count], order[index] = order[index], order[grouped_count]
                grouped_count += 1
        grouped_count += 1


class WekaCv(matai.Splitter):
    """The same folds as Weka's Experimenter.

    Its repeats are seeded consecutively from `first_seed`, as Weka's runs are, regardless of the
    experiment's seed. Weka has no groups, so a dataset that has them gets folds like those of cv,
    with a warning.
    """

    name = "weka_cv"
    default_for = ("training",)
    untestable = None

    folds: int = matai.param(10, FOLDS_HELP, ge=2)
    repeats: int = matai.param(10, REPEATS_HELP, ge=1)
    first_seed: int = matai.param(1, "The number of Weka's first run, or the Explorer's seed.")

    @classmethod
    def get_single_run_parameters(cls, seed: int) -> dict[str, object]:
        return {"repeats": 1, "first_seed": seed}

    def derive_repeat_seed(self, seed: int, repeat: int) -> int:
        return self.first_seed + repeat - 1

    def get_warnings(self, data: matai.Dataset) -> list[str]:
        if data.group is None:
            return []
        return [
            "the folds of weka_cv are not Weka's, because rows with the same "
            f"{quote_text(data.group.name)} stay in one fold. For Weka's folds, set no `group`, "
            "and give any inferred group column a type with `types`."
        ]

    def split(self, data: matai.Dataset, seed: int) -> Splits:
        if data.groups is not None:
            yield from iter_fold_splits(assign_folds(data, self.folds, matai.derive_seed(seed)))
            return
        generator = JavaRandom(seed)
        order = list(range(len(data)))
        fold_count = min(self.folds, len(data))
        for index in range(len(order) - 1, 0, -1):
            swap_index = generator.next_int(index + 1)
            order[index], order[swap_index] = order[swap_index], order[index]
        if data.classes:
            _group_by_class(order, data.y.tolist())
            order = [row for start in range(fold_count) for row in order[start::fold_count]]
        for test_indices in np.array_split(order, fold_count):
            yield None, test_indices
