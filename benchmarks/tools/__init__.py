"""One module for each tool, which runs a trial in its own process: python -m MODULE TRIAL."""
