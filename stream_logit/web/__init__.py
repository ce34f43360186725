"""Prometheus metrics, HTTP routes and the live page."""
