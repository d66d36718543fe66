"""Why a connection failed, in plain words."""

import os
import ssl

import aiohttp

from helmrunner.kube import sessions
from helmrunner.kube.errors import KubeError

UNTRUSTED_CERTIFICATE = "the server's certificate is not trusted"


def describe(error: BaseException) -> str:
    """The cause of a failed request. aiohttp's own message would leak the URL and the proxy's."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    if isinstance(error, ssl.CertificateError):
        return f"{UNTRUSTED_CERTIFICATE}: {getattr(error, 'verify_message', '')}"
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    for candidate in (cause, cause.__cause__):
        if isinstance(candidate, KubeError):  # aiohttp wraps what is raised while it sends a body.
            return str(candidate)
        if isinstance(candidate, ssl.SSLError) and getattr(candidate, "reason", None):
            return f"TLS failed: {candidate.reason.lower().replace('_', ' ')}"
    if isinstance(cause, OSError) and cause.errno:
        return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, sessions.SocksError):
        return f"the SOCKS proxy failed: {error}"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ServerDisconnectedError | ConnectionResetError):
        return "the server closed the connection"
    if isinstance(error, aiohttp.ClientPayloadError):
        return "the response was cut short or badly encoded"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the response is not valid HTTP"
    return f"the request failed ({type(error).__name__})"
