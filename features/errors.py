"""The two kinds of failure that are not bugs."""


class UserError(Exception):
    """A setting, input or circumstance that the user can fix. The message names the cause and the fix."""


class UnreadableError(Exception):
    """One file can never give features, however often it is tried."""
