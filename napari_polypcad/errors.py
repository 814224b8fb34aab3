"""The exceptions that callers are expected to handle."""


class InputError(Exception):
    """Input that cannot be used. The message is one sentence for the user and names the cause."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
