"""N-gram language models: counts, smoothing, queries and ARPA files."""
