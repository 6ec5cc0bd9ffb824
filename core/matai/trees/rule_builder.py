"""Fitting the rule lists of a batch of folds without the GIL. A single fit is a batch of one."""

from collections.abc import Sequence

import numpy as np

from matai.base.arrays import Floats, Ints
from matai.base.timing import get_active_seconds
from matai.components.fold_batch import BatchResult, PackedRows
from matai.jit import Callback
from matai.trees.kernels.layout import FeatureView
from matai.trees.kernels.rule_folds import RuleFoldState, fit_rule_folds
from matai.trees.kernels.rules import RuleMatchState, match_rules
from matai.trees.rules import RuleList, compute_rule_probabilities
from matai.trees.structure import CONDITION_WIDTH

INITIAL_CONDITIONS_PER_RULE = 4


class RuleListBuilder:
    """Allocates the memory in which a kernel stores rules, and converts or scores the result.

    The rules predict `class_count` classes, and the buffers initially hold `rule_capacity` of them.
    The kernel reads its fold from `folds`, a `RuleFoldState`.
    """

    def __init__(self, class_count: int, rule_capacity: int) -> None:
        self.folds = RuleFoldState(
            class_count=class_count,
            conditions=np.empty((0, CONDITION_WIDTH)),
            end_offsets=np.empty(0, np.int32),
            class_weights=np.empty((0, class_count)),
        )
        self._resize_buffers(rule_capacity)

    def _resize_buffers(self, rule_capacity: int) -> None:
        folds = self.folds
        folds.rule_capacity = rule_capacity
        folds.condition_capacity = INITIAL_CONDITIONS_PER_RULE * rule_capacity
        for name, capacity, used_length in (
            ("conditions", folds.condition_capacity, folds.condition_count),
            ("end_offsets", rule_capacity, folds.rule_count),
            ("class_weights", rule_capacity, folds.rule_count),
        ):
            previous = getattr(folds, name)
            resized = np.empty((capacity, *previous.shape[1:]), previous.dtype)
            resized[:used_length] = previous[:used_length]
            setattr(folds, name, resized)

    def load_folds(self, training: PackedRows, weights: Floats, seeds: Sequence[int]) -> None:
        """Discard all rules, and set each fold's ascending `training` rows of the table and seed.

        `weights` is indexed by a row's position in its fold.
        """
        folds = self.folds
        folds.packed_rows, folds.offsets = training
        folds.weights = weights
        folds.seeds = np.array(seeds, np.int64)
        folds.rule_offsets = np.zeros(len(seeds) + 1, np.int64)
        folds.fold_count = len(seeds)
        folds.fold = folds.rule_count = folds.condition_count = 0

    def load_single_fold(self, rows: Ints, weights: Floats, seed: int) -> None:
        """Do the same as `load_folds` for one fold, with table `rows`, `weights` and `seed`."""
        self.load_folds(PackedRows(rows, np.array([0, len(rows)], np.int64)), weights, [seed])

    def try_fit_folds(self, callback: Callback) -> int:
        """Call `callback` for each remaining fold, and return its last status.

        If a fold's rules do not fit in the buffers, those are doubled and the fold is repeated.
        """
        folds = self.folds
        while True:
            folds.is_full = False
            status = fit_rule_folds(folds, callback.address, callback.state.address)
            if not folds.is_full:
                return status
            self._resize_buffers(2 * folds.rule_capacity)

    def to_rule_list(self) -> RuleList:
        """Return the rules of a single fold as a model."""
        folds = self.folds
        return RuleList(
            conditions=folds.conditions[: folds.condition_count].copy(),
            end_offsets=folds.end_offsets[: folds.rule_count].copy(),
            class_weights=folds.class_weights[: folds.rule_count].copy(),
        )

    def score_folds(self, feature_view: FeatureView, test: PackedRows) -> BatchResult:
        """Return the scores of each fold's rules on its `test` table rows of `feature_view`."""
        start_time = get_active_seconds()
        folds = self.folds
        class_weights = folds.class_weights[: folds.rule_count]
        state = RuleMatchState(
            feature_view=feature_view,
            packed_rows=test.indices,
            row_offsets=test.offsets,
            rule_offsets=folds.rule_offsets,
            list_count=folds.fold_count,
            conditions=folds.conditions,
            end_offsets=folds.end_offsets,
            values=compute_rule_probabilities(class_weights, folds.rule_offsets),
            output_count=folds.class_count,
            scores=np.zeros((len(test.indices), folds.class_count)),
            last_rule_indices=np.empty(len(test.indices), np.int32),
        )
        match_rules(state)
        rule_counts = np.diff(folds.rule_offsets).tolist()
        return BatchResult(state.scores, get_active_seconds() - start_time, rule_counts)
