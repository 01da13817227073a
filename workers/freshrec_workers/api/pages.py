"""The pages that hold no data, and so need no key: the web page's files, and the API's documents."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Any

from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from freshrec_workers.api.problems import RequestError

FOLDER = Path(__file__).with_name("page")

_NO_LIBRARIES = (
    "The page's libraries could not be fetched when freshrec was installed; install it again where the "
    "npm registry answers, or with NPM_CONFIG_REGISTRY naming your mirror"
)


def page_routes(openapi: dict[str, Any]) -> list[BaseRoute]:
    return [
        Route("/openapi.json", JSONResponse(openapi), methods=["GET"]),
        Route("/", _page("index.html"), methods=["GET"]),
        Route("/docs", _page("docs.html"), methods=["GET"]),
        Mount("/static", _Files(directory=FOLDER)),
    ]


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_headers(""))
        return response


def _page(name: str) -> Response:
    if not (FOLDER / "vendor/swagger-ui-dist/integrity").exists():  # The last one to be fetched.
        return RequestError(501, _NO_LIBRARIES).response()
    html = (FOLDER / name).read_text()
    return HTMLResponse(html, headers=_headers(html))


def _headers(html: str) -> dict[str, str]:
    """Only items' pictures may come from elsewhere, and the only inline script is the page's import map."""
    maps = re.findall(r'<script type="importmap">(.*?)</script>', html, re.DOTALL)
    hashes = [f" 'sha256-{base64.b64encode(hashlib.sha256(one.encode()).digest()).decode()}'" for one in maps]
    policy = [
        f"script-src 'self'{''.join(hashes)}",
        "style-src 'self'",
        "connect-src 'self'",
        "img-src * data:",
    ]
    policy += [f"{name} 'none'" for name in ("default-src", "base-uri", "form-action", "frame-ancestors")]
    return {
        "Content-Security-Policy": "; ".join(policy),
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",  # Or an upgrade would mix old and new files.
    }
