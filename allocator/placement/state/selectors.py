"""Moved to `proto.selectors`."""

from apportion.proto.selectors import untolerated as untolerated
