"""Mesos' JSON spelling of our messages: calls in, and events and responses out."""
