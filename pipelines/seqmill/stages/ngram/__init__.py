"""The ngram stage: counts n-grams."""
