"""From an experiment's description to stored predictions and their scores."""
