"""The state database: its models, its queries and the scheduler's wake-up."""
