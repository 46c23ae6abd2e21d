"""The refusals that Mesos' protocol answers in a way of their own."""

from apportion.proto.errors import Refusal


class NotServed(Refusal):
    """Mesos knows this, and Apportion does not serve it."""

    def __init__(self, what: str) -> None:
        super().__init__(f"Apportion does not serve {what}")


class InvalidFramework(Refusal):
    """A well-formed FrameworkInfo that breaks a rule. A subscriber hears of it as an ERROR event."""
