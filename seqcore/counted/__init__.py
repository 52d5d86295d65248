"""Models that are estimated from counts: n-grams and the hidden Markov tagger."""
