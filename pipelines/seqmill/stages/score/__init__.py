"""The score stage: a number for each training row, from a lexicon, a model or a function."""
