"""What is estimated from counts: n-grams, the hidden Markov tagger and an alignment lexicon."""
