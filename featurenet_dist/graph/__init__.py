"""The K-τ graph: from rows to correlations to links."""
