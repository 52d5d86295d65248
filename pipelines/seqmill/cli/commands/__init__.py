"""The function behind each command, in one module for each group of commands."""
