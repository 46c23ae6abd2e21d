"""The state: agents, frameworks, the role tree, and who holds what. The `*_moves` modules change it."""
