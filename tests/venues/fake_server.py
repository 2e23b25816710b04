"""The loopback HTTP and WebSocket server of the fake venues, with fault injection."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta
from email.utils import formatdate

import orjson
from aiohttp import web

from streams.venues.core.timestamps import SECOND, read_clock
from tests.venues.clock import wait_until


def format_iso(ts):
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=ts)).strftime(
        "%Y-%m-%dT%H:%M:%S.%fZ"
    )


def build_response(body, status=200):
    return web.Response(body=orjson.dumps(body), status=status, content_type="application/json")


class FakeServer:
    """Serves `routes` on an ephemeral port, from its own thread."""

    def __init__(self, routes):
        self.frozen_time = None
        """If set, the server's clock returns this timestamp."""
        self.requests = []
        self.stubs = []
        """The pending (path suffix, status, body, headers) of `stub_response`."""
        self.sockets = []
        """The subscribed WebSockets that are open and not muted."""
        self.connection_count = 0
        self.received_frames = []
        self._transports = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        app = web.Application(middlewares=[self._intercept_request])
        app.add_routes(routes)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self.address = self._run_in_loop(self._start())

    def get_time(self):
        return self.frozen_time or read_clock()

    def close(self):
        self._run_in_loop(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def stub_response(self, path_suffix, status, body="", count=1, headers=None):
        """Override the next `count` responses for a path. Status 0 aborts the connection."""
        self.stubs += [(path_suffix, status, body, headers)] * count

    def count_requests(self, path_suffix):
        return sum(url.path.endswith(path_suffix) for url in self.requests)

    def wait_for_subscription(self):
        wait_until(lambda: self.sockets, "a subscription")

    def mute_sockets(self):
        """Stop sending to the WebSockets, which stay open and still answer pings."""
        self.sockets = []

    def abort_sockets(self):
        """Close the WebSockets' connections without a closing handshake."""
        sockets, self.sockets = self.sockets, []
        for socket in sockets:
            self._loop.call_soon_threadsafe(self._transports[id(socket)].abort)

    async def serve_socket(self, request, handle_message):
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        self.connection_count += 1
        self._transports[id(socket)] = request.transport
        async for frame in socket:
            self.received_frames.append(frame.data)
            await handle_message(socket, frame.data)
        self.sockets = [other for other in self.sockets if other is not socket]
        return socket

    def broadcast_frames(self, build_frames):
        """Send `build_frames(socket)` to each subscribed socket."""

        async def send():
            for socket in self.sockets.copy():
                try:
                    for frame in build_frames(socket):
                        await socket.send_str(orjson.dumps(frame).decode())
                except ConnectionError:
                    continue

        self._run_in_loop(send())

    def _run_in_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def _start(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return "{}:{}".format(*self._runner.addresses[0])

    @web.middleware
    async def _intercept_request(self, request, handler):
        self.requests.append(request.rel_url)
        date = formatdate(self.get_time() // SECOND, usegmt=True)
        if stub := next((stub for stub in self.stubs if request.path.endswith(stub[0])), None):
            self.stubs.remove(stub)
            _, status, body, headers = stub
            if not status:
                request.transport.abort()
            response = web.Response(status=status or 200, text=body, headers=headers)
        else:
            response = await handler(request)
        if not response.prepared:
            response.headers["Date"] = date
        return response
