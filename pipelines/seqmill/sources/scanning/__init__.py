"""The one pass over each file, and what is decided about the file before and after it."""
