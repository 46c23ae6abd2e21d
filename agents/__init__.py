"""The far end of the socket."""
