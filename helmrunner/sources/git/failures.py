"""The errors of Git sources, with Flux's reasons."""

from helmrunner.sources import errors

GIT_OPERATION_FAILED = "GitOperationFailed"
INVALID_PROVIDER = "InvalidProviderConfiguration"


class UnknownRef(errors.SourceError):
    """The server has no such reference, or does not serve a commit by its hash."""


def unverified(
    reason: str, message: str, *, revision: str = "", retryable: bool = True
) -> errors.VerificationError:
    error = errors.VerificationError(message, revision=revision, retryable=retryable)
    error.reason = reason
    return error


def failed(message: str, *, retryable: bool = True) -> errors.SourceError:
    return errors.SourceError(GIT_OPERATION_FAILED, message, retryable=retryable)


def absent(message: str) -> errors.SourceError:
    return errors.SourceError(GIT_OPERATION_FAILED, message, absent=True)
