# Learning curves: which learner wins can depend on how many rows there are.
name: curves
datasets: [data/credit-g.arff, data/segment.arff]
learners: [naive_bayes, c45, random_forest]
splitter: {use: cv, repeats: 3}
learning_curve: [0.05, 0.1, 0.25, 0.5]
