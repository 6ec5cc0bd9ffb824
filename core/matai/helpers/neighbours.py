"""Nearest-neighbour search. It imports numba, so import it when a fit or a prediction begins."""

from matai.neighbours.dataset_index import NeighbourIndex
from matai.neighbours.dense_index import allocate_dense_index, build_dense_index, build_index
from matai.neighbours.dense_search import allocate_dense_search, search_in_parallel
from matai.neighbours.layout import DenseSearch
from matai.neighbours.sparse_search import (
    SparseSearch,
    allocate_sparse_search,
    build_sparse_index,
    find_sparse_neighbours,
)

__all__ = [
    "DenseSearch",
    "NeighbourIndex",
    "SparseSearch",
    "allocate_dense_index",
    "allocate_dense_search",
    "allocate_sparse_search",
    "build_dense_index",
    "build_index",
    "build_sparse_index",
    "find_sparse_neighbours",
    "search_in_parallel",
]
