# Lending to a bad risk costs five times as much as refusing a good one. Which remedy helps?
datasets:
  - path: data/credit-g.arff
    positive: bad
    costs: {bad: {good: 5}}
learners:
  - {use: random_forest, trees: 50}
  - {use: random_forest, trees: 50, filters: {each: [[smote], [undersample], [balance]]}}
  - {use: cost_sensitive, base: {use: random_forest, trees: 50}}
  - {use: threshold, base: {use: random_forest, trees: 50}, metric: cost}
splitter: {use: cv, repeats: 3}
evaluators: [cost, recall, specificity, g_mean, auc]
