"""Join batches through their mutual nearest neighbours. See docs/batches.md."""
