"""The published format, what a record means, and the scorer. Needs neither Numba nor Kafka."""
