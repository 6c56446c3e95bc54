"""Full-text indexes: building them, and searching them."""
