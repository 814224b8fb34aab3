"""The exceptions that callers are expected to handle."""


class InputError(Exception):
    """Input that cannot be used. The message is one sentence for the user and names the cause."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


class NoColonScan(InputError):
    """Sound input that is something else. Among other scans it is passed over; damage never is."""
