"""Each tool at work on a trial, in a process of its own: python -m MODULE TRIAL."""
