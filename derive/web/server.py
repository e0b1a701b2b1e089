"""The playground's HTTP server, which accepts requests only from its own page on this machine."""

import json
import socket
import webbrowser
from importlib.resources import files
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from derive.expr import DeriveError
from derive.problems import PROBLEM_DIRECTORY, list_builtin_names
from derive.web.actions import ACTIONS, Request
from derive.web.workers import WorkerPool

HOST = "127.0.0.1"
MAX_BODY_BYTES = 64 * 1024
_CONTENT_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


def _make_error(message: str, status: int) -> Response:
    return JSONResponse({"error": message}, status)


def _list_examples(_: HttpRequest) -> Response:
    """Return each built-in's title, goal line and remaining lines."""
    examples = []
    for name in list_builtin_names():
        title, *given, goal = (PROBLEM_DIRECTORY / f"{name}.loss").read_text("utf-8").splitlines()
        examples.append({"title": title.lstrip("# "), "formula": goal, "given": "\n".join(given)})
    return JSONResponse(examples)


def _get_document_style(_: HttpRequest) -> Response:
    style = files("derive.documents.writers").joinpath("page.css").read_text("utf-8")
    return Response(style, media_type="text/css")


def create_app(pool: WorkerPool, port: int) -> Starlette:
    hosts = {f"{name}:{port}" for name in (HOST, "localhost")}

    async def check_origin(request: HttpRequest, call_next: RequestResponseEndpoint) -> Response:
        # Host stops DNS rebinding, and Origin stops requests from other sites' pages.
        host = request.headers.get("host")
        if host not in hosts or request.headers.get("origin") not in (None, f"http://{host}"):
            return _make_error(f"Only the page at http://{HOST}:{port} may use this server.", 403)
        response = await call_next(request)
        response.headers["Content-Security-Policy"] = _CONTENT_POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    async def run_action(http_request: HttpRequest) -> Response:
        body = b""
        async for chunk in http_request.stream():
            if len(body := body + chunk) > MAX_BODY_BYTES:
                return _make_error(f"The input is over {MAX_BODY_BYTES:,} bytes.", 413)
        try:
            fields = dict(json.loads(body))
            key, request = fields.pop("key", ""), Request(**fields)
        except (TypeError, ValueError, RecursionError):
            return _make_error(f"The body must be JSON with the fields {Request._fields}.", 400)
        if not all(isinstance(each, str) for each in (key, *request)):
            return _make_error("Every field must be a string.", 400)
        if request.action not in ACTIONS:
            return _make_error(f"action must be one of {', '.join(ACTIONS)}.", 400)
        result = await run_in_threadpool(pool.run_request, key, request)
        # ASCII escapes, because an error may quote an unpaired surrogate from the input.
        return Response(json.dumps(result), media_type="application/json")

    routes = [
        Route("/api", run_action, methods=["POST"]),
        Route("/examples", _list_examples),
        Route("/page.css", _get_document_style),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, check_origin)])


def open_listener(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise DeriveError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from None


def run_server(port: int, open_browser: bool) -> None:
    """Serve until interrupted. Port 0 selects a free port."""
    with open_listener(port) as listener:
        port, pool = listener.getsockname()[1], WorkerPool()
        url = f"http://{HOST}:{port}/"
        print(f"The playground is at {url} (Ctrl-C stops it)", flush=True)
        if open_browser:
            webbrowser.open(url)
        config = uvicorn.Config(
            create_app(pool, port), log_level="warning", timeout_graceful_shutdown=1
        )
        try:
            uvicorn.Server(config).run([listener])
        except KeyboardInterrupt:
            pass
        finally:
            pool.stop_workers()
