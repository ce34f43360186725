"""Real services and independent oracles, for tests and benchmarks."""
