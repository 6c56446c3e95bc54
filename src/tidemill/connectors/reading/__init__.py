"""Turns text and JSON into typed Arrow columns. A column gets a type only if every value fits it exactly."""
