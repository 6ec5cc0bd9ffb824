# Six learners on eight UCI datasets, by ten repeats of ten-fold cross-validation.
name: uci
datasets:
  - data/credit-g.arff
  - data/glass.arff
  - data/ionosphere.arff
  - data/iris.arff
  - data/labor.arff
  - data/segment.arff
  - data/soybean.arff
  - data/vote.arff
learners:
  - cart
  - id3
  - potential_tree
  - adtree
  - adaboost
  - random_forest
