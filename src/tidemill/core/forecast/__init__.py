"""When each delivery will arrive: the scheduler's own rules, played forward with durations drawn from history."""
