"""Frameworks, agents, offers and tasks: commands in, effects out. Pure, like `core`."""
