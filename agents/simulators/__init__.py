"""Simulated agents and frameworks, which run nothing and follow either clock."""
