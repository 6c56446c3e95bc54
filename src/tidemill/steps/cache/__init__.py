"""Builds and checks the caches of models."""
