"""Errors that every layer may raise."""


class ExpectedError(Exception):
    """An error whose message names the cause, so a command prints it without a traceback."""


class InputError(ExpectedError):
    """A file or an option is unusable. The message has the file and line, and no secret."""


class SandboxError(ExpectedError):
    """A pinned program or a sandbox could not be fetched, started or found."""
