"""Column statistics, scaling and encoding, shared by the design matrix, the filters and knn."""
