"""Benchmarks: `python -m asv_benchmarks.compare` beside peers, or `asv run` across commits."""
