"""The stages and their steps. config/stages.py lists them, and flow.py runs them."""
