"""The embedded DuckDB server, its client and the SQL guard."""
