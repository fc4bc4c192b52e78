"""Runs, models and matrices in zarr, in folders or on S3. docs/runs.md describes what is stored."""
