"""Reports: rendering them, and sending them."""
