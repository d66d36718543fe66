"""Why a cloud provider gave no credentials."""

from typing import Self

from helmrunner.errors import ExpectedError


class CloudError(ExpectedError):
    """Names the cause, and never a token."""

    def __init__(self, message: str, *, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable
        """False if only a change of the object or of the flags can help."""

    def within(self, action: str) -> Self:
        return type(self)(f"{action}: {self}", retryable=self.retryable)


class MissingExtra(CloudError):
    """The provider's SDK is not installed."""
