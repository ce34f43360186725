"""HTTP routes and the live page."""
