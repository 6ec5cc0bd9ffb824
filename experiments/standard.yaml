# The usual ten learners on eight UCI datasets, by ten repeats of ten-fold cross-validation.
name: standard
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
  - c45
  - naive_bayes
  - logistic
  - knn
  - svm
  - mlp
  - ripper
  - part
  - adaboost
  - random_forest
evaluators: [accuracy, auc]
