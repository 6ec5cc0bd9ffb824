"""A per-thread cache of a fit's buffers, for reuse by the next fold.

On a small table, allocating the buffers takes longer than growing the tree.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from matai.base.context import get_fit_context
from matai.columns.table import Table
from matai.data.dataset import Dataset
from matai.trees.recipe import Recipe

MAX_REUSABLE_TABLE_SIZE = 100_000
# A filter and its learner each have a workspace, and feature selection alternates between tables.
MAX_CACHED_WORKSPACES = 6


class Workspace(Protocol):
    """Buffers for a fit that can be reused for other rows of the same table."""

    def bind_dataset(self, data: Dataset) -> None:
        """Discard the previous fit, and use `data`, which has the same table and columns."""


def is_workspace_reusable(data: Dataset) -> bool:
    """Return whether the table of `data` is small enough for its workspace to be cached."""
    return data._features.row_count * len(data.attributes) <= MAX_REUSABLE_TABLE_SIZE


def get_row_capacity(data: Dataset) -> int:
    """Return the row count to allocate for `data`. A reusable workspace fits the whole table."""
    table_row_count = data._features.row_count
    return table_row_count if is_workspace_reusable(data) else min(table_row_count, len(data))


@contextmanager
def acquire_workspace[WorkspaceType: Workspace](
    factory: Callable[[Dataset, Recipe], WorkspaceType], data: Dataset, recipe: Recipe
) -> Iterator[WorkspaceType]:
    """Yield the buffers for one fit on `data`, reusing those of a recent fit on this thread.

    A cached workspace is reused if `factory`, the feature table, the target and `recipe` all
    match. Otherwise `factory(data, recipe)` creates one; `Grower` is such a factory. The workspace
    is not cached if the fit raises an exception. One with a `try_bind_table` method, such as a
    `FoldGrower`, may also be reused for another feature table.
    """
    key = factory, data.target, recipe
    entries = vars(get_fit_context().workspaces).setdefault("entries", [])
    workspace = _pop_workspace(entries, key, data)
    if workspace is None:
        workspace = factory(data, recipe)
    else:
        workspace.bind_dataset(data)
    yield workspace
    if is_workspace_reusable(data):
        entries.insert(0, (key, data._features, workspace))
        del entries[MAX_CACHED_WORKSPACES:]


def _pop_workspace(entries: list[tuple[object, Table, Any]], key: object, data: Dataset) -> Any:
    """Remove from `entries` and return a workspace with `key` that suits `data`, or return None."""
    for index, (cached_key, table, workspace) in enumerate(entries):
        is_same_table = table is data._features
        if not (is_same_table or hasattr(workspace, "try_bind_table")) or key != cached_key:
            continue
        if is_same_table or (is_workspace_reusable(data) and workspace.try_bind_table(data)):
            del entries[index]
            return workspace
    return None
