"""What is said: resources, messages and their spellings. No sockets."""

from apportion.proto import build as build  # First, because it decides how the other modules are loaded.
from apportion.proto.errors import Refusal
from apportion.proto.resources import Resources

__all__ = ["Refusal", "Resources"]
