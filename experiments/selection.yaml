# Attributes are chosen inside each fold. The report says how often each was kept.
datasets: [data/ionosphere.arff, data/vote.arff, data/glass.arff]
learners:
  - c45
  - {use: c45, filters: [cfs]}
  - {use: c45, filters: [{use: select, keep: {each: [3, 6]}}]}
  - naive_bayes
  - {use: naive_bayes, filters: [cfs, discretize]}
splitter: {use: cv, repeats: 5}
