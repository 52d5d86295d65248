"""Scores of a model's outputs, and how far they can be trusted."""

LOWER_IS_BETTER = (
    *("perplexity", "perplexity_without_oov", "ngram_perplexity", "bits_per_character"),
    *("loss", "ter", "oov_rate", "source_oov_rate", "target_oov_rate"),
)
