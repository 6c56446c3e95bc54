"""Tidemill: a self-hosted scheduler and monitor for data pipelines."""
