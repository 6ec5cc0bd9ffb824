# Accuracy hides overconfidence. Log loss and the report's calibration curves show it.
name: calibration
datasets: [data/credit-g.arff, data/ionosphere.arff, data/vote.arff]
learners:
  - naive_bayes
  - {use: calibrate, base: naive_bayes}
evaluators: [log_loss, accuracy]
