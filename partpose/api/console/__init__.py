"""The web console and the OpenAPI page. Both are served whole from here, since a plant's network has no internet."""

import json
from pathlib import Path
from typing import get_args

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from partpose.api.replies import Kind, Status

STATIC = Path(__file__).parent / "static"
# The page loads only its own files, runs no inline script, and may not be framed by another site.
POLICY = "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
# A browser asks whether its copy still holds, or after an upgrade it would mix two releases' scripts.
CHECKED = {"Cache-Control": "no-cache"}
JOB_LISTS = {"KINDS": get_args(Kind), "STATUSES": get_args(Status)}


class _Checked(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(CHECKED)
        return response


def mount(app: FastAPI) -> None:
    """Add pages that hold no data, and so need no key. Their links are relative, so a proxy may add a prefix."""

    @app.get("/console/job-lists.js", include_in_schema=False)  # before the folder, which would answer 404
    async def job_lists() -> Response:
        lines = (f"export const {name} = {json.dumps(values)};\n" for name, values in JOB_LISTS.items())
        return Response("".join(lines), media_type="text/javascript", headers=CHECKED)

    app.mount("/console", _Checked(directory=STATIC))
    app.mount("/docs-assets", StaticFiles(packages=[("fastapi_offline", "static")]))

    @app.get("/", include_in_schema=False)
    async def console() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers={"Content-Security-Policy": POLICY} | CHECKED)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="partpose API",
            swagger_js_url="docs-assets/swagger-ui-bundle.js",
            swagger_css_url="docs-assets/swagger-ui.css",
            swagger_favicon_url="console/icon.svg",
            swagger_ui_parameters={"validatorUrl": None},
        )
