"""Exact n-gram counts."""
