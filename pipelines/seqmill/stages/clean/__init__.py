"""The clean stage: turns each chunk of raw lines into shards of words."""
