"""The SQL endpoint: the PostgreSQL protocol, version 3, in front of the warehouse."""
