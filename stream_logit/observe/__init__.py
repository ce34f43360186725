"""What an operator sees: counts, recent quality, the verdict and the metrics."""
