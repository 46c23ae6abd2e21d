"""The scheduler itself, from the pure core out to the command line."""

from apportion.proto import build as build  # First, because it decides how the other modules are loaded.
