"""The web page's files. They hold nothing about a cluster, so they need no sign-in."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

_FOLDER = Path(__file__).parent / "static"
# The system's table is not used: it may call a script text/plain, which a browser would refuse.
_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".woff2": "font/woff2",
}

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class _File:
    content: bytes
    media_type: str
    etag: str

    def response(self, request: Request) -> Response:
        # Have the browser revalidate on each load, so that it never mixes two versions' files.
        headers = {"ETag": self.etag, "Cache-Control": "no-cache"}
        if self.etag in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=headers)
        return Response(self.content, media_type=self.media_type, headers=headers)


@functools.cache
def _files() -> dict[str, _File]:
    """Reads all files once, so that no request ever names a path on disk."""
    found = {}
    for path in _FOLDER.rglob("*"):
        if media_type := _MEDIA_TYPES.get(path.suffix):
            content = path.read_bytes()
            etag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
            found[path.relative_to(_FOLDER).as_posix()] = _File(content, media_type, etag)
    return found


@router.get("/")
@router.get("/graph")
@router.get("/releases/{view:path}")
async def shell(request: Request) -> Response:
    """Serves the same document for every view. Its script routes by the URL."""
    return _files()["index.html"].response(request)


@router.get("/static/{name:path}")
async def static_file(request: Request, name: str) -> Response:
    if name not in _files():
        raise HTTPException(404, f"the page has no file '{name}'")
    return _files()[name].response(request)
