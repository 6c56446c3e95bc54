"""The pages for building jobs."""
