"""The HTTP routes of the page, its panels and the JSON API."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from probbot.errors import ProbbotError
from probbot.report.page.templating import create_environment
from streams.config import Config
from streams.dashboard.endpoints import Endpoint, NotFoundError
from streams.dashboard.hosts import is_allowed_host

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_ASSETS = {
    "/": ("dashboard.html", "text/html"),
    "/dashboard.css": ("dashboard.css", "text/css"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
}
_PANEL_ENDPOINTS = {
    "overview": "status",
    "signals": "signals",
    "signal": "signal",
    "buckets": "buckets",
    "scores": "scores",
    "record": "record",
    "status": "status",
}
"""For each panel, the endpoint whose data the template of the same name renders."""


class Dashboard:
    """Serves `endpoints` as JSON under /api and as HTML fragments under /panels."""

    def __init__(
        self, config: Config, endpoints: Mapping[str, Endpoint], *, simulated: bool
    ) -> None:
        self._settings = config.dashboard
        self._endpoints = endpoints
        self._templates = create_environment("streams.dashboard")
        self._templates.globals.update(
            namespace=config.namespace,
            simulated=simulated,
            feature_count=len(config.model.features),
        )
        # One call at a time for each endpoint, so that one which is blocked on an unreachable
        # server cannot exhaust the thread pool.
        self._endpoint_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def create_application(self) -> web.Application:
        """Return the aiohttp application. All of its routes are read-only."""
        app = web.Application(middlewares=[self._check_host])
        app.on_response_prepare.append(_add_security_headers)
        app.add_routes(web.get(path, self._handle_asset) for path in _ASSETS)
        app.router.add_get(f"/api/{{name:{'|'.join(self._endpoints)}}}", self._handle_api)
        app.router.add_get(f"/panels/{{name:{'|'.join(_PANEL_ENDPOINTS)}}}", self._handle_panel)
        return app

    @web.middleware
    async def _check_host(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not is_allowed_host(request.headers.get("Host", ""), self._settings):
            raise web.HTTPForbidden(text="Unknown host name: add it to dashboard.allowed_hosts.\n")
        return await handler(request)

    async def _handle_asset(self, request: web.Request) -> web.Response:
        template_name, content_type = _ASSETS[request.path]
        text = self._templates.get_template(template_name).render()
        return web.Response(text=text, content_type=content_type)

    async def _handle_api(self, request: web.Request) -> web.Response:
        status, data = await self._call_endpoint(request.match_info["name"], request.query)
        body = orjson.dumps(data, option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY)
        return web.Response(status=status, body=body, content_type="application/json")

    async def _handle_panel(self, request: web.Request) -> web.Response:
        """Render an HTML fragment. An error is rendered too, with status 200, for display."""
        name = request.match_info["name"]
        status, data = await self._call_endpoint(_PANEL_ENDPOINTS[name], request.query)
        template = self._templates.get_template(f"{name if status == 200 else 'error'}.html")
        text = await asyncio.to_thread(template.render, data=data)
        return web.Response(text=text, content_type="text/html")

    async def _call_endpoint(
        self, name: str, parameters: Mapping[str, str]
    ) -> tuple[int, dict[str, Any]]:
        """Return the HTTP status and the JSON object. Empty parameters count as absent."""
        endpoint = self._endpoints[name]
        non_empty = {key: value for key, value in parameters.items() if value}
        try:
            query = endpoint.query_type.model_validate(non_empty)
        except ValidationError as error:
            first_error = error.errors(include_input=False)[0]
            return 400, {"error": f"{first_error['loc'][0]}: {first_error['msg']}"}
        try:
            async with self._endpoint_locks[name]:
                data = await asyncio.to_thread(endpoint.handler, query)
        except NotFoundError as error:
            return 404, {"error": str(error)}
        except ProbbotError as error:
            return 503, {"error": str(error)}
        return 200, data | query.model_dump(include={"limit", "offset"})


async def _add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)
