"""The dataset, its column roles, and its preparation for training and prediction."""
