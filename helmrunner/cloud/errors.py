"""Why a cloud provider gave no credentials."""

from helmrunner.errors import ExpectedError


class CloudError(ExpectedError):
    """Names the cause, and never a token."""

    def __init__(self, message: str, *, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable
        """False if only a change of the object or of the flags can help."""
