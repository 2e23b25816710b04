"""A running worker's health, and the HTTP server for health checks and metrics."""

import logging
import math
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import Metric

from probbot.errors import ProbbotError
from streams.config.worker import WorkerSettings
from streams.worker.assignment import PartitionAssignment
from streams.worker.clock import Clock
from streams.worker.metrics import collect_metrics
from streams.worker.registry import (
    WORKER_TIMEOUT,
    evict_workers,
    register_worker,
    unregister_worker,
)
from streams.worker.status import SPLIT_EVENTS_MESSAGE
from streams.worker.store import Store

log = logging.getLogger(__name__)

_STALL_TIMEOUT = 120
_REPORT_INTERVAL = 1


class Monitor:
    """Receives the loop's reports, and serves /metrics, /healthz and /readyz from a thread."""

    def __init__(self, settings: WorkerSettings, clock: Clock) -> None:
        self._name, self._clock = f"{socket.gethostname()}:{os.getpid()}", clock
        self._problem: str | None = "starting"
        self._loop_active_at, self._reported_at = math.inf, 0.0
        self._metrics: list[Metric] = []
        self._logged_split_count = 0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        try:
            self._server = ThreadingHTTPServer((settings.host, settings.port), _build_handler(self))
        except OSError as error:
            address = f"{settings.host}:{settings.port}"
            message = f"cannot serve metrics on {address} ({error}): set worker.port"
            raise ProbbotError(message) from None
        self._url = f"http://{settings.host}:{self._server.server_port}/metrics"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.2,), daemon=True).start()
        log.info("metrics at %s", self._url)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def report_waiting(self, problem: str | None = None) -> None:
        """The worker is alive but not ready, because of `problem` or else the previous one."""
        self._problem = problem or self._problem
        self._loop_active_at = self._clock.get_monotonic_time()

    def report_working(self, store: Store, assignment: PartitionAssignment) -> None:
        """The worker has just checkpointed."""
        now = self._loop_active_at = self._clock.get_monotonic_time()
        if self._problem is None and now - self._reported_at < _REPORT_INTERVAL:
            return
        self._reported_at, wall_time = now, self._clock.get_wall_time()
        response_times = (
            assignment.buffers_by_tp[tp].idleness.response_at
            for tp, request in assignment.build_fetch_requests().items()
            if request.has_capacity
        )
        is_kafka_reachable = wall_time - max(response_times, default=wall_time) < WORKER_TIMEOUT
        self._problem = None if is_kafka_reachable else "Kafka is not answering"
        self._metrics = list(collect_metrics(assignment, wall_time))
        self._log_split_events(assignment)
        register_worker(store, self._name, list(assignment.buffers), self._url, wall_time)
        if assignment.coordinator.is_leader:
            evict_workers(store, wall_time)

    def report_stopping(self, store: Store, assignment: PartitionAssignment) -> None:
        self._problem = "stopping"
        self._log_split_events(assignment)
        unregister_worker(store, self._name)

    def collect(self) -> list[Metric]:
        """Prometheus's collector interface."""
        return self._metrics

    def build_response(self, path: str) -> tuple[int, str, bytes]:
        """Return the status, content type and body for a request."""
        if path == "/metrics":
            return 200, CONTENT_TYPE_LATEST, generate_latest(self._registry)
        is_stalled = self._clock.get_monotonic_time() - self._loop_active_at > _STALL_TIMEOUT
        stall = "the loop is stuck" if is_stalled else None
        problems = {"/healthz": stall, "/readyz": stall or self._problem}
        if path not in problems:
            return 404, "text/plain", b"try /metrics, /healthz or /readyz\n"
        return 503 if problems[path] else 200, "text/plain", f"{problems[path] or 'ok'}\n".encode()

    def _log_split_events(self, assignment: PartitionAssignment) -> None:
        """Log the count each time it has doubled."""
        split_count = assignment.engine.model.get_counts()["split_events"]
        if split_count > 2 * self._logged_split_count:
            self._logged_split_count = split_count
            log.error("%d %s", split_count, SPLIT_EVENTS_MESSAGE)


def _build_handler(monitor: Monitor) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            status, content_type, body = monitor.build_response(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Do not log each scrape."""

    return Handler
