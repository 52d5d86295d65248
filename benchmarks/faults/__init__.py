"""The fault benchmark: kills a job at random moments, and checks the result of its rerun."""
