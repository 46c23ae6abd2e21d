"""What is said: resources, messages and their spellings. No sockets."""

from apportion.proto.errors import Refusal
from apportion.proto.resources import Resources

__all__ = ["Refusal", "Resources"]
