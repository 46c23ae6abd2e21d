"""Readers of job lists, one for each format. Each takes text and gives a `JobList`."""
