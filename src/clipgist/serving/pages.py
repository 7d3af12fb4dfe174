"""Serves the web page, and the API reference at /docs. Neither loads anything from another address."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Response

from clipgist.serving.reference import render_reference

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_pages(app: FastAPI) -> None:
    """Add a route for each file of the page, and /docs, which describes every route of `app`."""

    def add(path: str, media_type: str, read: Callable[[], bytes]) -> None:
        @app.get(path, include_in_schema=False)
        def page() -> Response:
            return Response(read(), headers=_HEADERS, media_type=media_type)

    for file in (files("clipgist.serving") / "page").iterdir():
        if media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix):
            add("/" + file.name.removesuffix("index.html"), media_type, file.read_bytes)
    add("/docs", "text/html", lambda: render_reference(app.openapi()).encode())
