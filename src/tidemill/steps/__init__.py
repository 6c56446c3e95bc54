"""What each kind of step does: a work order in, events and a result out."""
