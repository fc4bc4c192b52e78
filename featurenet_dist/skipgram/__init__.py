"""Skip-gram with negative sampling, trained on walks."""
