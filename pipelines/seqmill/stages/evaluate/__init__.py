"""The evaluate stage: scores the model on the valid and test sets, and describes the corpus."""
