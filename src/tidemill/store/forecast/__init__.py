"""Brings the stored state and history to the forecast, and keeps its answers at hand."""
