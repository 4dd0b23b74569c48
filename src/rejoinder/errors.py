"""The one exception that users are meant to see."""


class RejoinderError(Exception):
    """A problem that the user can fix. The message names the cause; the command line prints it with no traceback."""
