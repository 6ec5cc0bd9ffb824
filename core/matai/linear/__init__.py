"""Models that add up a term for each attribute, and the matrix that they are fitted on."""
