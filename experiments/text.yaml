# Is a news story about grain? Each fold's vocabulary comes from its training stories.
datasets: [data/reuters-grain.arff.gz]
filters: [words]
learners:
  - multinomial_nb
  - {use: multinomial_nb, filters: [{use: select, keep: 100}]}
  - c45
  - {use: random_forest, trees: 50}
splitter: {use: cv, repeats: 2}
evaluators: [accuracy, f1, auc]
