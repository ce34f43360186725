"""Bytes or rows in, a batch of features out."""
