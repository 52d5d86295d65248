"""Cleaning, filtering and tokenizing, on whole columns of text."""
