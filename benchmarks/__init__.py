"""Speed, memory and accuracy, each measured beside its peer. See docs/benchmarks.md."""
