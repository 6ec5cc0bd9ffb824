"""For a learner that fits a whole batch of folds in one call."""

from matai.base.timing import get_active_seconds
from matai.components.filter_batches import BatchFilter
from matai.components.fold_batch import BatchResult, FoldBatch, PackedRows

__all__ = ["BatchFilter", "BatchResult", "FoldBatch", "PackedRows", "get_active_seconds"]
