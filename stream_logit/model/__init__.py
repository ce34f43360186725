"""The published format, what a record means, and the scorer. Needs neither Numba nor Kafka.

The modules that scorers/python/pyproject.toml lists are also shipped in `stream_logit_scorer`. So
they need only the standard library, and their imports are relative.
"""
