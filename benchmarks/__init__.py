"""Benchmarks beside the peers. Run each from the repository root as `python -m benchmarks.NAME`."""
