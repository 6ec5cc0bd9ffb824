# One parameter at several values: more rounds give a larger tree, but not always a better one.
name: rounds
datasets: [data/credit-g.arff, data/ionosphere.arff, data/vote.arff]
learners:
  - {use: adtree, iterations: {each: [5, 10, 50]}}
evaluators: [accuracy, auc, model_size]
