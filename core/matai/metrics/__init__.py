"""Aggregating scores over folds; ROC and other curves; confidence intervals."""
