"""Removes the credentials of URLs from messages, since Flux's source-controller leaves them in.

What only a source needs is imported on use, so that `helmrunner get` does not load it.
"""

import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlsplit

from helmrunner.api import reasons
from helmrunner.api.helmrelease import HelmRelease
from helmrunner.api.sources.helmchart import HelmChart
from helmrunner.release import conditions
from helmrunner.sources import urls

if TYPE_CHECKING:  # It would import every kind of source.
    from helmrunner.api.sources import Source

RELAYING_REASONS = (
    reasons.SOURCE_NOT_READY,
    reasons.ARTIFACT_FAILED,
    conditions.PROGRESSING_WITH_RETRY,
)
"""The reasons with which a release's conditions and events repeat the message of a source."""

_AFTER_SCHEME = re.compile(r"(?<=://)\S*[^\s\"'`:,.;)]")
_DIGEST = re.compile(r"@sha\d+:[0-9a-f]{40,}$")


def in_text(message: str) -> str:
    """The message without the login and the query of each URL in it."""
    return _AFTER_SCHEME.sub(_redacted, message)


def of_source(source: "Source", message: str) -> str:
    """A message from the source's status, which may also quote its login apart from a URL."""
    from helmrunner.masking.masker import Masker

    if message and (secrets := _secrets_in(url_of(source))):
        message = Masker.given(secrets).message(message)
    return in_text(message)


def of_release(release: HelmRelease) -> HelmRelease:
    """Redacts a status that another controller, such as Flux's helm-controller, has written."""
    said = release.status.conditions
    shown = [
        each.replace(message=in_text(each.message))
        if each.reason in RELAYING_REASONS and "://" in each.message
        else each
        for each in said
    ]
    if shown == list(said):
        return release
    return release.replace(status=release.status.replace(conditions=shown))


def url_of(source: "Source") -> str:
    """Its URL, which is not redacted. A HelmChart has none."""
    from helmrunner.release.projects.sources import ChartOrigin

    if isinstance(source, HelmChart):
        return ""
    return getattr(source.spec, "url", "") or ChartOrigin.of(source).urls[0]


def _redacted(found: re.Match[str]) -> str:
    # The "@" before an image's digest does not end a login.
    digest = "" if "?" in found[0] else "".join(_DIGEST.findall(found[0]))
    return urls.redact(found[0].removesuffix(digest)) + digest


def _secrets_in(url: str) -> list[str]:
    from helmrunner.masking.search import MIN_VALUE_LENGTH

    try:
        user, password = urls.login(url) or ("", "")
        others = [user, *(value for _, value in parse_qsl(urlsplit(url).query))]
    except ValueError:
        return []
    return [*filter(None, [password]), *(text for text in others if len(text) >= MIN_VALUE_LENGTH)]
