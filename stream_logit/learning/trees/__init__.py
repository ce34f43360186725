"""Boosted trees beside the linear model: grown from recent records, and walked in a kernel."""
