"""Mesos' JSON spelling of the messages."""
