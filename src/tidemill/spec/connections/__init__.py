"""The kinds of connection."""
