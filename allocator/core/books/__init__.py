"""The state, in parts that each change only through their own methods. `Books` holds them together."""
