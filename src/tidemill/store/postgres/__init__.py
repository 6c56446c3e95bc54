"""Django's PostgreSQL backend, made to keep the promises that the store relies on in SQLite."""
