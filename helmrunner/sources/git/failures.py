"""The errors of Git sources, with Flux's reasons."""

from helmrunner.sources import errors

GIT_OPERATION_FAILED = "GitOperationFailed"


class IncludeError(errors.SourceError):
    """A GitRepository of `spec.include` has nothing to give."""


class VerificationError(errors.SourceError):
    revision = ""
    """The revision that is not trusted, once a signature has been looked at."""


def failed(message: str, *, retryable: bool = True) -> errors.SourceError:
    return errors.SourceError(GIT_OPERATION_FAILED, message, retryable=retryable)
