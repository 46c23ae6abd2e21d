"""The Python client: a connection, and handles for frameworks, operators and pods."""
