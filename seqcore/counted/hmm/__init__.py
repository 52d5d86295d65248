"""A hidden Markov model that tags words: counts, estimation and inference."""
