"""Text before it is tokenized: cleaning, filter rules, languages, sentences and glossaries."""
