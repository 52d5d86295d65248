"""Errors, arrays, hashing and files. Nothing here knows about text or models."""
