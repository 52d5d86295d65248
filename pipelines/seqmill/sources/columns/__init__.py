"""Deciding which of a file's columns hold the job's languages."""
