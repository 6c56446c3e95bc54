"""Questions about the state, answered as plain values that every door can show."""
