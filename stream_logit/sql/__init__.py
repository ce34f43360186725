"""A published model as one SQL query, for DuckDB or PostgreSQL."""
