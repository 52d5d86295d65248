"""How work is described and run: stages, their steps, and the runner that reuses stored results."""
