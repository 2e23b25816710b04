"""The dashboard's HTTP server, and the background thread that supplies its signals."""

import asyncio
import signal
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future

from aiohttp import web

from probbot.errors import ProbbotError
from streams.config.dashboard import DashboardSettings
from streams.dashboard.app import Dashboard
from streams.dashboard.hosts import is_loopback

BackgroundTask = Callable[[threading.Event], None]
"""A function that blocks until it is complete or the event is set."""

_SHUTDOWN_TIMEOUT_SECONDS = 2


def open_listener(settings: DashboardSettings, *, allow_other_port: bool = False) -> socket.socket:
    """Bind the configured address, and warn if it is not loopback.

    With `allow_other_port`, fall back to an ephemeral port if that fails.
    """
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except (OSError, TypeError) as error:
        if allow_other_port:
            return open_listener(settings.override_address(port=0))
        raise ProbbotError(
            f"cannot listen on {settings.host!r}, port {settings.port} ({error}): "
            "choose another --port or dashboard.host"
        ) from None
    if not is_loopback(listener.getsockname()[0]):
        print(
            f"warning: the dashboard has no authentication, and {settings.host!r} is not loopback",
            file=sys.stderr,
        )
    return listener


def get_url(listener: socket.socket) -> str:
    """Return the URL of the page that is served on `listener`."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def run_server(dashboard: Dashboard, listener: socket.socket, task: BackgroundTask) -> None:
    """Serve until `task` ends or SIGINT or SIGTERM arrives. An exception in `task` propagates."""
    asyncio.run(_serve_until_shutdown(dashboard, listener, task))


async def _serve_until_shutdown(
    dashboard: Dashboard, listener: socket.socket, task: BackgroundTask
) -> None:
    loop = asyncio.get_running_loop()
    shutdown_event = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, shutdown_event.set)
    runner = web.AppRunner(
        dashboard.create_application(), access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS
    )
    await runner.setup()
    await web.SockSite(runner, listener).start()
    stop_event = threading.Event()
    task_future = asyncio.wrap_future(_start_daemon_thread(task, stop_event))
    task_future.add_done_callback(lambda _: shutdown_event.set())
    await shutdown_event.wait()
    stop_event.set()
    await runner.cleanup()
    finished, _ = await asyncio.wait([task_future], timeout=_SHUTDOWN_TIMEOUT_SECONDS)
    if finished:
        task_future.result()


def _start_daemon_thread(task: BackgroundTask, stop_event: threading.Event) -> Future[None]:
    """Run `task` in a daemon thread: an executor's would block exit during a Kafka outage."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            task(stop_event)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    return future
