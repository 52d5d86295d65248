"""Inline codes: the placeholders, tags and addresses that a translation must keep."""
