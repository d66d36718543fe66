"""The web page's files. They hold nothing about a cluster, so they need no sign-in."""

import functools
import hashlib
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


@functools.cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Each file's content and ETag. They are read once, so no request names a path on disk."""
    found = {}
    for path in _FOLDER.rglob("*"):
        if path.suffix in _MEDIA_TYPES:
            content = path.read_bytes()
            etag = f'"{hashlib.sha256(content).hexdigest()[:16]}"'
            found[path.relative_to(_FOLDER).as_posix()] = content, etag
    return found


@router.get("/")
@router.get("/graph")
@router.get("/rollouts")
@router.get("/sources")
@router.get("/releases/{view:path}")
async def shell(request: Request) -> Response:
    """Serves the same document for every view. Its script routes by the URL."""
    return await static_file(request, "index.html")


@router.get("/static/{name:path}")
async def static_file(request: Request, name: str) -> Response:
    if name not in _files():
        raise HTTPException(404, f"the page has no file '{name}'")
    content, etag = _files()[name]
    # Have the browser revalidate on each load, so that it never mixes two versions' files.
    headers = {"ETag": etag, "Cache-Control": "no-cache"}
    if etag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=_MEDIA_TYPES[Path(name).suffix], headers=headers)
