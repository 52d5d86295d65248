"""Speed and memory beside other tools. docs/benchmarks.md gives the commands and the results."""
