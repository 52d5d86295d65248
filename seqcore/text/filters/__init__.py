"""The rules that decide which rows of a corpus are dropped."""
