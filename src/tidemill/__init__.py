"""Tidemill: a self-hosted scheduler and monitor for data pipelines."""

# Before Arrow can bring in the system's C++ library: the SQLite of conda's Python needs its own, newer one.
import sqlite3  # noqa: F401
