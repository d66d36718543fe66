"""Why the files that a user named could not be used."""

from helmrunner.errors import ExpectedError


class InputError(ExpectedError):
    """A file or an option is unusable. The message has the file and line, and no secret."""
