"""All that a person can do, each with its permission check and audit entry."""
