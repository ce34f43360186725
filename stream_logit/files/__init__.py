"""Rows from CSV, TSV, JSON, Parquet and spreadsheet files."""
