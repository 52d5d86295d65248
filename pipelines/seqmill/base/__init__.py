"""Small helpers that know nothing about jobs."""
