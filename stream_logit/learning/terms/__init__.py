"""Bins and crosses: categories that are made from a record's own features."""
