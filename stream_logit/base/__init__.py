"""Errors, logs, saved state and atomic files."""
