"""Benchmarks, the perf suite and trace simulation."""
