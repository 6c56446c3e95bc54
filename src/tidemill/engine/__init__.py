"""The scheduler's loop, its lease and its workers."""
