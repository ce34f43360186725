"""The daemon's own topics: state, weights and rejected records."""
