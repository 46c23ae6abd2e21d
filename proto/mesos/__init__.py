"""Mesos' spelling of our messages: calls in, and events and responses out.

There is one translation, between our messages and plain dictionaries that have Mesos' field names.
`encodings.py` turns those into JSON or protobuf, and back.
"""
