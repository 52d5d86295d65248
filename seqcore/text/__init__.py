"""Text before it is tokenized: cleaning, filters, languages, sentences, codes and glossaries."""
