"""Calls a provider's SDK, and words its errors without secrets."""

import asyncio
import contextlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from helmrunner.cloud.errors import CloudError, MissingExtra
from helmrunner.concurrency import threads

T = TypeVar("T")

REQUEST_SECONDS = 10.0
CALL_SECONDS = 30.0

_TOKEN_LIKE = re.compile(r"eyJ[\w.-]{20,}|ya29\.[\w.-]+|[A-Za-z0-9+=_%]{64,}")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
# These parts differ each time, and would rewrite the condition at every retry.
_NOISE = re.compile(r"(Trace ID|Correlation ID|RequestId|Content):.*| at 0x[0-9a-f]+", re.DOTALL)

# The SDKs log tokens at the debug level, and their warnings quote the provider's answers.
for _name in ("azure", "botocore", "google.auth", "google.oauth2", "msal"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


async def call(provider: str, work: Callable[[], T], secrets: Iterable[str]) -> T:
    """Runs `work` on a thread of its own, so a provider that hangs delays nothing else."""
    with errors_of(provider, secrets):
        async with asyncio.timeout(CALL_SECONDS):
            return await threads.run(work)


@contextlib.contextmanager
def errors_of(provider: str, secrets: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except ImportError:
        message = f"its SDK is missing; in helmrunner's checkout, run: pip install '.[{provider}]'"
        raise MissingExtra(message, retryable=False) from None
    except TimeoutError:
        raise CloudError(f"no answer after {CALL_SECONDS:g}s") from None
    except Exception as error:  # The SDKs raise built-in errors too, for a malformed answer.
        retryable = not isinstance(error, CloudError) or error.retryable
        raise CloudError(_describe(error, secrets), retryable=retryable) from None


def _describe(error: Exception, secrets: Iterable[str]) -> str:
    text = _text_of(error)
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    text = _TOKEN_LIKE.sub("***", _LOGIN_IN_URL.sub("", _NOISE.sub("", text)))
    return " ".join(text.split())[:500] or type(error).__name__


def _text_of(part: object) -> str:
    """Takes only the text among an error's arguments. google-auth adds whole answers to them."""
    if isinstance(part, LookupError | TypeError | AttributeError):
        return f"an answer or a file is malformed ({type(part).__name__})"
    if isinstance(part, str | OSError):
        return str(part)
    arguments = part.args if isinstance(part, Exception) else ()
    return ": ".join(filter(None, map(_text_of, arguments)))
