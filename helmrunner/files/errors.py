"""Why the files that a user named could not be used."""

from helmrunner.errors import ExpectedError


class InputError(ExpectedError):
    """The message names a file and a line where there is one, and never quotes a secret."""
