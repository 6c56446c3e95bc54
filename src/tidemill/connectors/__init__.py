"""What each kind of connection can do, behind small protocols."""
