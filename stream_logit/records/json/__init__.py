"""The compiled reader of JSON."""
