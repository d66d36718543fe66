"""Finds what `helm repo add` has stored for a repository."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from helmrunner.formats import yaml
from helmrunner.sources import credentials, errors, urls
from helmrunner.sources.http import Access
from helmrunner.sources.logins import files
from helmrunner.sources.logins.files import Unusable

_TLS_FIELDS = ("caFile", "certFile", "keyFile")


@dataclass(frozen=True)
class AddedRepository:
    place: str
    access: Access
    pass_credentials: bool


async def find(url: str) -> AddedRepository:
    """The first entry with this URL and a login or a certificate. Raises Unusable."""
    path = files.repository_config()
    for entry in await asyncio.to_thread(_entries, path, url):
        place = f"'{entry.get('name')}' in {path}"
        username, password = (str(entry.get(name) or "") for name in ("username", "password"))
        login = (username, password) if username or password else urls.login(entry["url"])
        pems = {name: await asyncio.to_thread(_pem, entry, name, place) for name in _TLS_FIELDS}
        try:
            secured = await credentials.tls_access(pems)
        except ValueError as error:
            raise Unusable(f"{place} {error}") from None
        if login or secured:
            access = replace(secured or Access(), login=login)
            return AddedRepository(place, access, entry.get("pass_credentials_all") is True)
    raise Unusable(f"no login for {urls.redact(url)} in {path}")


def _entries(path: Path, url: str) -> list[dict[str, Any]]:
    try:
        listed = (yaml.load(files.read(path)) or {}).get("repositories") or []
        return [each for each in listed if _address(each.get("url") or "") == _address(url)]
    except yaml.YAMLError as error:
        raise Unusable(f"{path} is malformed: {error}") from None
    except (AttributeError, TypeError, ValueError):
        raise Unusable(f"{path} is malformed") from None


def _address(url: str) -> tuple[urls.Origin, str] | None:
    try:
        return urls.origin(url), urlsplit(url).path.rstrip("/")
    except errors.SourceError:
        return None  # A plugin's scheme, such as s3://.


def _pem(entry: dict[str, Any], name: str, place: str) -> bytes:
    try:
        return Path(str(entry[name])).read_bytes() if entry.get(name) else b""
    except OSError as error:
        raise Unusable(f"cannot read the {name} of {place}: {error.strerror}") from None
