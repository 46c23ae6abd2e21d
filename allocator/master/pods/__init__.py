"""A pod's life: submitting, waiting, running and ending. `core/sharing` decides when each starts."""
