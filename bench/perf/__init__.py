"""Perf suites: scenarios played against a daemon over real sockets."""
