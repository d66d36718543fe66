"""The sandbox's one kind of failure."""


class SandboxError(Exception):
    """A program could not be fetched, started or found. The message is meant for the user."""
