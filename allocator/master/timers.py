"""The former home of `Timer`, until `pods` has moved."""

from apportion.proto.timers import Timer as Timer
