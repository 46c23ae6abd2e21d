"""What each command does: it checks, and then calls on the owners of the state."""
