# A numeric target, beside a nominal one. Each kind gets its own table.
name: regression
datasets: [data/cpu.arff, data/glass.arff]
learners: [majority, cart, random_forest, gradient_boosting]
evaluators: [rmse, r2, accuracy]
