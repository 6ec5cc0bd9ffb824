# The Experimenter's own numbers: on vote, C4.5 gives 96.57 ± 2.56, as J48 does.
name: weka
datasets: [data/vote.arff, data/credit-g.arff, data/ionosphere.arff, data/labor.arff]
learners:
  - c45
  - adtree
  - {use: adaboost, algorithm: m1, iterations: 10}
splitter: weka_cv
