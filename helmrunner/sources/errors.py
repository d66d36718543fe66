"""Why a source could not be fetched, with Flux's reasons."""

import contextlib
from collections.abc import Iterator

AUTHENTICATION_FAILED = "AuthenticationFailed"
CHART_PULL_ERROR = "ChartPullError"
FAILED = "Failed"
INDEXATION_FAILED = "IndexationFailed"
INVALID_CHART_REFERENCE = "InvalidChartReference"
NO_SOURCE_ARTIFACT = "NoSourceArtifact"
SOURCE_UNAVAILABLE = "SourceUnavailable"
STORAGE_OPERATION_FAILED = "StorageOperationFailed"
UNSUPPORTED = "Unsupported"
URL_INVALID = "URLInvalid"
VERIFICATION_ERROR = "VerificationError"


class SourceError(Exception):
    """The message names the cause and contains no credentials."""

    def __init__(
        self, reason: str, message: str, *, retryable: bool = True, absent: bool = False
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.retryable = retryable
        """False when only a change to a spec, or to the index, can help."""
        self.absent = absent
        """Whether the answer was that there is no such thing, which may yet be published."""

    def within(self, action: str, *, reason: str = FAILED) -> "SourceError":
        """The same error as a step of `action`. `reason` replaces only the general `Failed`."""
        reason = reason if self.reason == FAILED else self.reason
        message = f"{action}: {self}"
        return SourceError(reason, message, retryable=self.retryable, absent=self.absent)


class TransientError(SourceError):
    """The same request may succeed a moment later."""


class DigestMismatch(SourceError):
    def __init__(self, expected: str, found: str) -> None:
        super().__init__(FAILED, f"digest mismatch: expected {expected}, {found}")


class VerificationError(SourceError):
    def __init__(self, message: str, *, revision: str = "", retryable: bool = True) -> None:
        super().__init__(VERIFICATION_ERROR, message, retryable=retryable)
        self.revision = revision
        """The revision that failed verification. Empty if no check could be made."""

    def within(self, action: str, *, reason: str = FAILED) -> "VerificationError":
        message = f"{action}: {self}"
        return VerificationError(message, revision=self.revision, retryable=self.retryable)


@contextlib.contextmanager
def step(action: str, *, reason: str = FAILED) -> Iterator[None]:
    """Applies `SourceError.within` to an error of the block."""
    try:
        yield
    except SourceError as error:
        raise error.within(action, reason=reason) from error


@contextlib.contextmanager
def wrap(
    kind: type[Exception], reason: str, action: str, *, retryable: bool = True
) -> Iterator[None]:
    """Turns an error of that kind into a SourceError whose message starts with `action`."""
    try:
        yield
    except kind as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise SourceError(reason, f"{action}: {cause}", retryable=retryable) from error


def failed(message: str, *, retryable: bool = True) -> SourceError:
    return SourceError(FAILED, message, retryable=retryable)


def invalid_url(message: str) -> SourceError:
    return SourceError(URL_INVALID, message, retryable=False)


def unsupported(feature: str) -> SourceError:
    return SourceError(UNSUPPORTED, f"helmrunner does not support {feature}", retryable=False)
