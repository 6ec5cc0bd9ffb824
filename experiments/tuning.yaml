# Tuning without cheating: each fold picks a depth from its own training rows.
name: tuning
datasets: [data/credit-g.arff, data/glass.arff, data/segment.arff]
learners:
  - {use: cart, prune: none, label: unpruned}
  - {use: tune, base: {use: cart, prune: none}, grid: {max_depth: [2, 4, 8, 16]}}
