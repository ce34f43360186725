"""The published format and its scorer. Needs neither Numba nor a broker."""
