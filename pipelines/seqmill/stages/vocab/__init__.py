"""The vocab stage: learns the tokenizers and the labels."""
